# Targets that compile with another target's flags. One kind builds a header that several targets
# reuse. The other is never built: it gives each source its plain entry in compile_commands.json.

# Creates such a target. Call it in the root folder, whose flags the target cannot do without.
function(_ctview_add_stand_in name language)
  if(TARGET "${name}")  # two copies of one result are included
    return()
  endif()
  set(empty "${_ctview_build}/ctview/empty.c")
  if(language STREQUAL "CXX")
    string(APPEND empty "pp")
  endif()
  _ctview_write("${empty}" "typedef int ctview_empty;\n")
  add_library("${name}" OBJECT EXCLUDE_FROM_ALL "${empty}")
  foreach(property COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_LIBRARIES INTERFACE_LINK_LIBRARIES
      C_STANDARD CXX_STANDARD C_EXTENSIONS CXX_EXTENSIONS C_VISIBILITY_PRESET CXX_VISIBILITY_PRESET
      VISIBILITY_INLINES_HIDDEN POSITION_INDEPENDENT_CODE INTERPROCEDURAL_OPTIMIZATION UNITY_BUILD
      AUTOMOC AUTORCC AUTOUIC C_CLANG_TIDY CXX_CLANG_TIDY EXPORT_COMPILE_COMMANDS)
    set_property(TARGET "${name}" PROPERTY ${property})
  endforeach()
  set_property(TARGET "${name}" PROPERTY CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Gives a stand-in the flags of a model. C_FLAGS and CXX_FLAGS are those that CMake does not tell,
# SYSTEM matches the ends of system include folders, and WITHOUT names macros to leave out.
function(_ctview_copy_flags name model)
  cmake_parse_arguments(PARSE_ARGV 2 given "" "" "C_FLAGS;CXX_FLAGS;SYSTEM;WITHOUT")
  list(JOIN given_WITHOUT "|" unwanted)
  if(NOT unwanted)
    set(unwanted "-")  # no macro has this name
  endif()
  get_property(folder TARGET "${model}" PROPERTY SOURCE_DIR)
  get_property(macros DIRECTORY "${folder}" PROPERTY COMPILE_DEFINITIONS)
  list(FILTER macros EXCLUDE REGEX "^(${unwanted})(=|$)")
  set_property(TARGET "${name}" PROPERTY COMPILE_DEFINITIONS ${macros}
    "$<FILTER:$<TARGET_PROPERTY:${model},COMPILE_DEFINITIONS>,EXCLUDE,^(-D)?(${unwanted})(=|$)>")

  set(folders "$<TARGET_PROPERTY:${model},INCLUDE_DIRECTORIES>")
  set_property(TARGET "${name}" PROPERTY INCLUDE_DIRECTORIES "${folders}")
  foreach(ending IN LISTS given_SYSTEM)
    target_include_directories("${name}" SYSTEM PRIVATE "$<FILTER:${folders},INCLUDE,/${ending}/?$>")
  endforeach()

  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  set(options "")
  foreach(language C CXX)
    list(JOIN given_${language}_FLAGS " " flags)
    foreach(variable CMAKE_${language}_FLAGS CMAKE_${language}_FLAGS_${type})
      get_directory_property(inherited DIRECTORY "${_ctview_root}" DEFINITION ${variable})
      get_directory_property(own DIRECTORY "${folder}" DEFINITION ${variable})
      string(FIND "${own} " "${inherited} " position)
      if(position EQUAL 0)
        string(LENGTH "${inherited}" length)
        string(SUBSTRING "${own}" ${length} -1 own)
      endif()
      string(APPEND flags " ${own}")
    endforeach()
    string(REGEX REPLACE " -D(${unwanted})(=[^ ]*)?( |$)" " " flags " ${flags}")
    list(APPEND options "$<$<COMPILE_LANGUAGE:${language}>:SHELL:${flags}>")
  endforeach()
  set_property(TARGET "${name}" PROPERTY COMPILE_OPTIONS ${options}
    "$<FILTER:$<TARGET_PROPERTY:${model},COMPILE_OPTIONS>,EXCLUDE,^-D(${unwanted})(=|$)>")
  get_property(flags TARGET "${model}" PROPERTY COMPILE_FLAGS)
  string(REGEX REPLACE " -D(${unwanted})(=[^ ]*)?( |$)" " " flags " ${flags}")
  set_property(TARGET "${name}" PROPERTY COMPILE_FLAGS "${flags}")
endfunction()

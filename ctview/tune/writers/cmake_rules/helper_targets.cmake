# Helper targets, which copy another target's flags. One kind builds a precompiled header that
# several targets reuse. The other is never built, and only gives each source its untuned entry in
# compile_commands.json.

# Creates a helper target. Call it in the root folder, since a target inherits its folder's flags.
function(_ctview_add_helper_target name language)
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

# Copies the flags of the target `model` to a helper target. C_FLAGS and CXX_FLAGS are flags that
# CMake does not expose, SYSTEM matches the ends of system include folders, and WITHOUT names
# macros to leave out.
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
  get_directory_property(includes_itself DIRECTORY "${folder}" DEFINITION CMAKE_INCLUDE_CURRENT_DIR)
  if(includes_itself)
    get_property(binary_folder TARGET "${model}" PROPERTY BINARY_DIR)
    set_property(TARGET "${name}" PROPERTY INCLUDE_DIRECTORIES "${binary_folder}" "${folder}")
  endif()
  set_property(TARGET "${name}" APPEND PROPERTY INCLUDE_DIRECTORIES "${folders}")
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

# Copies a source's own flags from a target's folder to the root folder. Returns whether it could.
function(_ctview_copy_source_flags result target path)
  set(${result} TRUE PARENT_SCOPE)
  set(properties COMPILE_FLAGS COMPILE_OPTIONS COMPILE_DEFINITIONS INCLUDE_DIRECTORIES)
  get_property(folder TARGET "${target}" PROPERTY SOURCE_DIR)
  _ctview_source_setting(special "${target}" "${path}" GENERATED HEADER_FILE_ONLY)
  _ctview_source_setting(own "${target}" "${path}" ${properties})
  if(folder STREQUAL _ctview_root OR NOT (special OR own))
    return()
  endif()
  # The properties would also reach a target of the root folder that compiles this source.
  get_filename_component(name "${path}" NAME)
  get_directory_property(neighbours DIRECTORY "${_ctview_root}" BUILDSYSTEM_TARGETS)
  list(FILTER neighbours EXCLUDE REGEX "^ctview-")
  foreach(neighbour IN LISTS neighbours)
    get_property(sources TARGET "${neighbour}" PROPERTY SOURCES)
    string(FIND "${sources}" "${name}" position)
    if(NOT position EQUAL -1)
      set(special TRUE)
    endif()
  endforeach()
  if(special)
    set(${result} FALSE PARENT_SCOPE)
    return()
  endif()
  foreach(property IN LISTS properties)
    get_property(value SOURCE "${path}" TARGET_DIRECTORY "${target}" PROPERTY ${property})
    set_property(SOURCE "${path}" DIRECTORY "${_ctview_root}" PROPERTY ${property} "${value}")
  endforeach()
endfunction()

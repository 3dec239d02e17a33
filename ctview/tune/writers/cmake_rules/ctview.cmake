# Written by ctview tune. include() this file after project(), or name it in CMAKE_PROJECT_INCLUDE.
# -DCTVIEW_TUNED=OFF turns it off. A result applies only to the configuration that it was verified
# for. rules.cmake and check-includes.sh, beside this file, are the same in every project.
#
# Each line in SOURCES has a source file, and then:
#   its unity group, or 0, with "h" if that group uses the precompiled header;
#   the target whose object file it reuses, after "=" if the flags are the same, or "~" if the
#     flags differ but the objects were identical;
#   a digest of its text, and a checksum of its text up to the last #include.
foreach(_ctview_file IN LISTS CTVIEW_ALSO_INCLUDE)
  include("${_ctview_file}")
endforeach()
option(CTVIEW_TUNED "Use the result of ctview tune" ON)
if(NOT CTVIEW_TUNED)
  return()
elseif(CMAKE_VERSION VERSION_LESS 3.19)
  message(WARNING "ctview.cmake needs CMake 3.19, and does nothing")
  return()
endif()
include("${CMAKE_CURRENT_LIST_DIR}/rules.cmake")
_ctview_defer()
include_guard(GLOBAL)

# How the sources are gathered into translation units.
#
# Most of the time to compile a source goes into the headers and templates that it shares with its
# neighbours. So each folder is one unit (a unity build), and the names in its anonymous namespaces
# must differ from file to file. With CORPUSCAT_UNITY off, as in the `dev` preset, each source is
# compiled alone, after a precompiled header, and a change recompiles only that source.

# Sets `variable` to the sources of the folders, except those listed after EXCEPT.
function(corpuscat_sources variable)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" EXCEPT)
  list(TRANSFORM arg_EXCEPT PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
  set(sources)
  foreach(folder ${arg_UNPARSED_ARGUMENTS})
    cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    file(GLOB found CONFIGURE_DEPENDS ${folder}/*.cpp)
    list(REMOVE_ITEM found "" ${arg_EXCEPT})
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE group)
    string(MAKE_C_IDENTIFIER ${group} group)
    set_source_files_properties(${found} PROPERTIES UNITY_GROUP ${group})
    list(APPEND sources ${found})
  endforeach()
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

# Sets up a target whose sources came from corpuscat_sources. Any others are compiled alone.
function(corpuscat_compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${CORPUSCAT_UNITY} UNITY_BUILD_MODE GROUP
    UNITY_BUILD_CODE_BEFORE_INCLUDE "// NOLINTNEXTLINE(bugprone-suspicious-include)")
  if(NOT CORPUSCAT_UNITY)
    target_precompile_headers(${target} PRIVATE
      "$<$<COMPILE_LANGUAGE:CXX>:${PROJECT_SOURCE_DIR}/cmake/precompiled.hpp>")
  endif()
endfunction()

# Defines corpuscat::parquet, from an installed Apache Arrow or else from a pyarrow wheel.

set(CORPUSCAT_PYARROW "" CACHE PATH "The folder of the Python package pyarrow")

find_package(Parquet CONFIG QUIET)
file(GLOB wheel_libraries ${CORPUSCAT_PYARROW}/libparquet.so.[0-9]* ${CORPUSCAT_PYARROW}/libarrow.so.[0-9]*)
if(TARGET Parquet::parquet_shared)
  add_library(corpuscat::parquet INTERFACE IMPORTED)
  target_link_libraries(corpuscat::parquet INTERFACE Parquet::parquet_shared)
elseif(CORPUSCAT_PYARROW AND wheel_libraries)
  add_library(corpuscat::parquet INTERFACE IMPORTED)
  target_include_directories(corpuscat::parquet INTERFACE ${CORPUSCAT_PYARROW}/include)
  target_link_libraries(corpuscat::parquet INTERFACE ${wheel_libraries})
else()
  message(STATUS "corpuscat: no Apache Arrow, so no Parquet; see CORPUSCAT_PYARROW")
endif()

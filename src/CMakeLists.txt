function(corpuscat_sources variable)
  set(patterns ${ARGN})
  file(GLOB found CONFIGURE_DEPENDS ${patterns})
  set(${variable} ${found} PARENT_SCOPE)
endfunction()

# The reader: what a trainer links.
corpuscat_sources(reader_sources base/*.cpp storage/*.cpp catalog/*.cpp)
set(writer_sources catalog/block_writer.cpp catalog/hdf5_layout.cpp catalog/stripe_writer.cpp catalog/writer.cpp)
list(TRANSFORM writer_sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)
list(REMOVE_ITEM reader_sources ${writer_sources})
add_library(corpuscat_reader STATIC ${reader_sources})
add_library(corpuscat::reader ALIAS corpuscat_reader)
target_compile_features(corpuscat_reader PUBLIC cxx_std_20)
target_include_directories(corpuscat_reader PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> PRIVATE .)
target_include_directories(corpuscat_reader SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_link_libraries(corpuscat_reader PRIVATE $<BUILD_INTERFACE:nlohmann_json::nlohmann_json> ZLIB::ZLIB Threads::Threads)
set_target_properties(corpuscat_reader PROPERTIES EXPORT_NAME reader)
install(TARGETS corpuscat_reader EXPORT corpuscat INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(CORPUSCAT_READER_ONLY)
  return()
endif()

# index/kernels.cpp is compiled once for each back end, into that back end's namespace.
function(corpuscat_kernels backend source)
  add_library(corpuscat_kernels_${backend} OBJECT ${source})
  target_include_directories(corpuscat_kernels_${backend} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(corpuscat_kernels_${backend} SYSTEM PRIVATE ${THRUST_INCLUDE_DIR})
  target_compile_definitions(corpuscat_kernels_${backend} PRIVATE CORPUSCAT_BACKEND=${backend} ${ARGN})
  if(CORPUSCAT_SANITIZE) # Thrust binds references to null tags of its own.
    target_compile_options(corpuscat_kernels_${backend} PRIVATE $<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=null>)
  endif()
endfunction()

corpuscat_kernels(cpu index/kernels.cpp CORPUSCAT_SIMD THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_TBB)
target_link_libraries(corpuscat_kernels_cpu PRIVATE TBB::tbb)

corpuscat_sources(core_sources cluster/*.cpp export/*.cpp formats/*.cpp formats/detail/*.cpp mosaic/*.cpp index/*.cpp pipeline/*.cpp plan/*.cpp
                  inspect/*.cpp lineage/*.cpp report/*.cpp recipe/*.cpp scan/*.cpp)
list(FILTER core_sources EXCLUDE REGEX "/(kernels|cuda_device|nccl)\\.cpp$")
add_library(corpuscat_core STATIC ${core_sources} ${writer_sources} $<TARGET_OBJECTS:corpuscat_kernels_cpu>)
target_include_directories(corpuscat_core PUBLIC .)
target_include_directories(corpuscat_core SYSTEM PRIVATE ${UTF8CPP_INCLUDE_DIR})
target_link_libraries(corpuscat_core
  PUBLIC corpuscat_reader nlohmann_json::nlohmann_json Threads::Threads
  PRIVATE MPI::MPI_CXX HDF5::HDF5 TBB::tbb hwy::hwy yaml-cpp::yaml-cpp OpenSSL::Crypto
          LibArchive::LibArchive BZip2::BZip2 PkgConfig::CODECS ZLIB::ZLIB ${CMAKE_DL_LIBS})

if(CORPUSCAT_HAS_S3)
  corpuscat_sources(s3_sources s3/*.cpp)
  add_library(corpuscat_s3 STATIC ${s3_sources})
  target_include_directories(corpuscat_s3 PRIVATE .)
  target_compile_definitions(corpuscat_s3 INTERFACE CORPUSCAT_S3)
  target_link_libraries(corpuscat_s3 PRIVATE corpuscat_reader AWS::aws-c-auth CURL::libcurl pugixml::pugixml OpenSSL::Crypto)
endif()

if(TARGET corpuscat::parquet)
  add_library(corpuscat_parquet MODULE formats/module/parquet.cpp formats/module/encoded_arrow.cpp
              formats/detail/bytes.cpp formats/detail/columns.cpp formats/content_sample.cpp formats/detail/extents.cpp)
  target_include_directories(corpuscat_parquet PRIVATE .)
  target_link_libraries(corpuscat_parquet PRIVATE corpuscat_reader corpuscat::parquet)
  set_target_properties(corpuscat_parquet PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}
                                                     INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS corpuscat_parquet DESTINATION lib/corpuscat)
endif()

if(CORPUSCAT_HAS_CUDA)
  corpuscat_kernels(gpu index/kernels.cu)
  target_sources(corpuscat_core PRIVATE index/cuda_device.cpp cluster/nccl.cpp $<TARGET_OBJECTS:corpuscat_kernels_gpu>)
  target_compile_definitions(corpuscat_core PUBLIC CORPUSCAT_CUDA)
  target_link_libraries(corpuscat_core PUBLIC CUDA::cudart_static ${CMAKE_DL_LIBS})
endif()

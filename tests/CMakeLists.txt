find_package(GTest REQUIRED)
include(GoogleTest)

# Its own namespace keeps its templates apart from those of the TBB back end.
corpuscat_kernels(plain ${PROJECT_SOURCE_DIR}/src/index/kernels.cpp THRUST_DEVICE_SYSTEM=THRUST_DEVICE_SYSTEM_CPP
                  THRUST_WRAPPED_NAMESPACE=plain_backend)
add_library(test_support STATIC support/scenario.cpp support/simulated_card.cpp $<TARGET_OBJECTS:corpuscat_kernels_plain>)
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC corpuscat_core)

corpuscat_sources(unit_sources unit/*.cpp)
add_executable(unit_tests ${unit_sources})
target_link_libraries(unit_tests PRIVATE test_support GTest::gtest_main)
gtest_discover_tests(unit_tests DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300)

# Programs that the Python tests and the benchmarks drive.
add_executable(read_samples support/read_samples.cpp)
target_link_libraries(read_samples PRIVATE corpuscat::reader)
add_executable(check_collectives support/check_collectives.cpp ${PROJECT_SOURCE_DIR}/jobs/support/failure.cpp)
target_include_directories(check_collectives PRIVATE ${PROJECT_SOURCE_DIR}/jobs)
target_link_libraries(check_collectives PRIVATE corpuscat_core)
add_executable(time_blend bench/time_blend.cpp)
target_link_libraries(time_blend PRIVATE test_support)
add_executable(time_reader bench/time_reader.cpp)
target_link_libraries(time_reader PRIVATE corpuscat_core)
add_executable(time_walk bench/time_walk.cpp)
target_link_libraries(time_walk PRIVATE corpuscat_core)
foreach(preload watch_calls odd_mount)
  add_library(${preload} MODULE support/${preload}.cpp)
  target_link_libraries(${preload} PRIVATE ${CMAKE_DL_LIBS})
  set_target_properties(${preload} PROPERTIES PREFIX "" LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endforeach()

# The program with simulated cards. The linker takes simulated_cuda.cpp in place of the library's CUDA code.
add_executable(corpuscat_simulated support/simulated_cuda.cpp support/host_only_mpi.cpp $<TARGET_OBJECTS:corpuscat>)
get_target_property(program_libraries corpuscat LINK_LIBRARIES)
target_link_libraries(corpuscat_simulated PRIVATE test_support MPI::MPI_CXX ${program_libraries})
add_dependencies(corpuscat_simulated corpuscat)

if(CORPUSCAT_HAS_CUDA)
  add_executable(gpu_check gpu/check.cpp)
  target_link_libraries(gpu_check PRIVATE test_support)
  add_executable(gpu_check_processes gpu/check_processes.cpp)
  target_link_libraries(gpu_check_processes PRIVATE test_support)
endif()

if(CORPUSCAT_HAS_S3)
  add_executable(s3_route support/s3_route.cpp)
  target_link_libraries(s3_route PRIVATE corpuscat_s3 corpuscat_core)
endif()

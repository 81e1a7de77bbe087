# Run without the launcher, the same program tests the collectives on a real GPU.
gpupeer_test_program(collective SOURCES failures_test.cpp properties_test.cpp script.cpp LIBS gpupeer_collective)
target_include_directories(collective_test PRIVATE ${PROJECT_SOURCE_DIR})
# The reference does as much arithmetic as the kernels.
set_source_files_properties(script.cpp PROPERTIES COMPILE_OPTIONS -O1 SKIP_UNITY_BUILD_INCLUSION ON)
gpupeer_test(collective MACHINE tests/collective/machines/four-gpus.json)
gpupeer_test(collective.threads PROGRAM collective MACHINE tests/collective/machines/four-gpus.json
  FILTER CollectiveFailure.*:CollectiveOrder.* THREADED)

# tests/e2e/test_fences.py reads this.
gpupeer_kernels(collective_test writing_rank.cu)

# The programs that tests/e2e/test_collectives.py and test_fast_nccl.py start.
add_executable(collective-rank rank.cpp)
target_include_directories(collective-rank PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(collective-rank PRIVATE gpupeer::gpupeer gpupeer_driver)

add_library(stand-in-nccl SHARED stand_in_nccl.cpp)
target_link_libraries(stand-in-nccl PRIVATE gpupeer::gpupeer gpupeer_driver)
set_target_properties(stand-in-nccl PROPERTIES
  OUTPUT_NAME nccl SOVERSION 2 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/stand-in)
foreach(program nccl-user nccl-user-linked)
  add_executable(${program} nccl_user.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  target_link_libraries(${program} PRIVATE gpupeer_driver)
endforeach()
target_compile_definitions(nccl-user-linked PRIVATE LINKED)
target_link_libraries(nccl-user-linked PRIVATE stand-in-nccl)

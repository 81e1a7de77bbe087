# The ranks that tests/e2e/test_mpi_*.py start. They know nothing of the layer, and run on whichever driver they find.
foreach(abi openmpi mpich)
  if(TARGET mpi::${abi})
    add_executable(mpi-messages-${abi} main.cpp bursts.cpp busy_gpu.cpp ordering.cpp random_programs.cpp
                                       requests.cpp rules.cpp standby.cpp)
    target_include_directories(mpi-messages-${abi} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
    target_compile_options(mpi-messages-${abi} PRIVATE -O0)
    target_link_libraries(mpi-messages-${abi} PRIVATE gpupeer_driver mpi::${abi} GTest::gtest)
    set_target_properties(mpi-messages-${abi} PROPERTIES SKIP_BUILD_RPATH ON)

    # tests/e2e/test_mpi_loading.py compiles these itself, for each MPI that it tries. This target shows them to the linter.
    add_library(mpi-loading-${abi} OBJECT loading/profiler.c loading/solver.c)
    target_link_libraries(mpi-loading-${abi} PRIVATE nvidia_headers mpi::${abi})

    add_executable(mpi-linked-${abi} linked.c)
    target_link_libraries(mpi-linked-${abi} PRIVATE gpupeer-mpi-${abi} mpi::${abi} ${CMAKE_DL_LIBS})
    set_target_properties(mpi-linked-${abi} PROPERTIES LINKER_LANGUAGE CXX)
  endif()
endforeach()

gpupeer_test_program(agreement SOURCES agreement_test.cpp ${PROJECT_SOURCE_DIR}/src/mpi/collectives/agreement.cpp
                     LIBS gpupeer_base)
gpupeer_test(agreement THREADED)

gpupeer_test_program(marker_log SOURCES marker_log_test.cpp ${PROJECT_SOURCE_DIR}/src/mpi/messages/marker_log.cpp
                     LIBS gpupeer_driver)
gpupeer_test(marker_log)

add_library(claims-cuda SHARED claims_cuda.c)
set_target_properties(claims-cuda PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(folder ${folders})
  get_filename_component(folder ${folder} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

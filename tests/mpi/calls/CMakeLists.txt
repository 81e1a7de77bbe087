# Programs that tests/e2e/test_mpi_calls.py starts under each MPI.
foreach(abi openmpi mpich)
  if(NOT TARGET mpi::${abi})
    continue()
  endif()
  set(program mpi-calls-${abi})
  add_executable(${program} carried.cpp collectives.cpp datatypes.cpp failures.cpp loads.cpp main.cpp progress.cpp refusals.cpp
                            round_trips.cpp trial.cpp)
  target_include_directories(${program} PRIVATE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
  target_compile_options(${program} PRIVATE -O0)
  target_link_libraries(${program} PRIVATE gpupeer_driver mpi::${abi})
  set_target_properties(${program} PROPERTIES SKIP_BUILD_RPATH ON)
  if(abi STREQUAL "openmpi" AND mpi_openmpi_VERSION VERSION_LESS 5)
    add_library(later-release SHARED later_release.c)
    target_link_libraries(later-release PRIVATE mpi::openmpi)
    set_target_properties(later-release PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
    add_dependencies(${program} later-release)
  endif()

  find_program(GPUPEER_FORTRAN_${abi} mpifort.${abi})
  if(NOT GPUPEER_FORTRAN_${abi} OR CMAKE_CROSSCOMPILING)
    continue()
  endif()
  # The same code as a program, and as a library that is loaded once MPI has started.
  set(output ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/mpi-fortran-${abi})
  set(source ${CMAKE_CURRENT_SOURCE_DIR}/bindings.F90)
  file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${abi})
  add_custom_command(OUTPUT ${output} ${output}.so DEPENDS ${source} exchange.inc sim_cuda_r580
    WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${abi}
    COMMAND ${GPUPEER_FORTRAN_${abi}} -w -O2 -fPIC -fallow-argument-mismatch -c ${source} -o bindings.o
    COMMAND ${GPUPEER_FORTRAN_${abi}} bindings.o $<TARGET_FILE:sim_cuda_r580> -Wl,--allow-shlib-undefined -o ${output}
    COMMAND ${GPUPEER_FORTRAN_${abi}} -shared bindings.o $<TARGET_FILE:sim_cuda_r580> -o ${output}.so
    VERBATIM)
  add_custom_target(mpi_fortran_${abi}_files DEPENDS ${output})
  add_dependencies(${program} mpi_fortran_${abi}_files)
endforeach()

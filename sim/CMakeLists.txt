function(sim_objects name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(sim_${name} OBJECT ${sources})
  target_include_directories(sim_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(sim_${name} PUBLIC gpupeer_base nvidia_headers ${ARGN})
  set_target_properties(sim_${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
endfunction()

sim_objects(state)
sim_objects(cuda)
sim_objects(nvml)
sim_objects(launcher nlohmann_json::nlohmann_json)

add_library(sim_ptx OBJECT translator/ptx.cpp)
target_include_directories(sim_ptx PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(sim_ptx PUBLIC gpupeer_base)
add_executable(gpupeer-sim-translate translator/main.cpp translator/translate.cpp)
target_link_libraries(gpupeer-sim-translate PRIVATE sim_ptx)
set_target_properties(gpupeer-sim-translate PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The kernels that the simulator can run. Each is compiled to PTX as for a GPU, and from there for the host.
set(all_ptx)
foreach(source src/measure/bench/worker/bench_kernels.cu src/measure/worker/probe_kernels.cu src/transfer/batch/copy_kernel.cu
               src/collective/kernels/collective_kernels.cu examples/jacobi/jacobi.cu tests/conformance/rig/rig_kernels.cu)
  gpupeer_ptx(ptx ${PROJECT_SOURCE_DIR}/${source})
  list(APPEND all_ptx ${ptx})
endforeach()
set(translated ${CMAKE_CURRENT_BINARY_DIR}/translated_kernels.cpp)
add_custom_command(OUTPUT ${translated} COMMAND gpupeer-sim-translate ${translated} ${all_ptx}
  DEPENDS gpupeer-sim-translate ${all_ptx} VERBATIM)
add_library(sim_kernels OBJECT ${translated})
target_include_directories(sim_kernels PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(sim_kernels PRIVATE gpupeer_base nvidia_headers)
# The linter reads every source that is exported, and this one may not exist yet.
set_target_properties(sim_kernels PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
# Every word that a kernel moves passes through these files.
set_source_files_properties(${translated} cuda/links/interconnect.cpp cuda/kernels/kernel_memory.cpp PROPERTIES
  COMPILE_OPTIONS "-O2;-ffp-contract=off" SKIP_UNITY_BUILD_INCLUSION ON)
if(GPUPEER_SANITIZE MATCHES thread)
  # Kernels run under the driver's lock, so only their accesses to host memory can race. The Interconnect makes those.
  set_property(SOURCE ${translated} cuda/kernels/kernel_memory.cpp APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=thread)
  set_property(SOURCE cuda/kernels/kernel_memory.cpp PROPERTY COMPILE_DEFINITIONS GPUPEER_SIM_THREAD_SANITIZER)
endif()

add_executable(gpupeer-sim)
target_link_libraries(gpupeer-sim PRIVATE sim_launcher sim_state)

# sim_library(DRIVER NAME OBJECTS target... EXPORTS pattern... [LACKS symbol...])
# Links sim/lib/DRIVER/libNAME.so.1, in a folder that only the launcher puts on the library path.
function(sim_library driver name)
  cmake_parse_arguments(arg "" "" "OBJECTS;EXPORTS;LACKS" ${ARGN})
  set(target sim_${name}_${driver})
  set(script ${CMAKE_CURRENT_BINARY_DIR}/${target}.map)
  list(APPEND arg_LACKS *)
  file(CONFIGURE OUTPUT ${script} CONTENT "{ global: ${arg_EXPORTS}; local: ${arg_LACKS}; };\n")
  add_library(${target} SHARED)
  target_link_libraries(${target} PRIVATE ${arg_OBJECTS} sim_state)
  target_link_options(${target} PRIVATE LINKER:--version-script=${script} LINKER:-z,nodelete LINKER:-Bsymbolic)
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name} SOVERSION 1 LINK_DEPENDS ${script}
                                             LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/lib/${driver})
  add_dependencies(gpupeer-sim ${target})
endfunction()

sim_library(r580 cuda OBJECTS sim_cuda sim_kernels sim_ptx EXPORTS cu* gpupeer_sim)
sim_library(r470 cuda OBJECTS sim_cuda sim_kernels sim_ptx EXPORTS cu* gpupeer_sim
  LACKS cuCtxCreate_v4 cuCtxGetDevice_v2 cuCtxGetId cuCtxRecordEvent cuCtxSynchronize_v2 cuEventElapsedTime_v2
        cuGetProcAddress_v2
        cuStreamGetId cuStreamGetId_ptsz cuStreamWaitValue32_v2 cuStreamWaitValue64_v2 cuStreamWriteValue32_v2 cuStreamWriteValue64_v2
        cuStreamWaitValue32_v2_ptsz cuStreamWaitValue64_v2_ptsz cuStreamWriteValue32_v2_ptsz cuStreamWriteValue64_v2_ptsz)
sim_library(r580 nvidia-ml OBJECTS sim_nvml EXPORTS nvml*)
sim_library(r470 nvidia-ml OBJECTS sim_nvml EXPORTS nvml*
  LACKS nvmlDeviceGetComputeRunningProcesses_v3 nvmlDeviceGetGraphicsRunningProcesses_v3 nvmlDeviceGetGpuFabricInfo
        nvmlDeviceGetMemoryInfo_v2)

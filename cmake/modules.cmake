# gpupeer_module(NAME [USES module...] [LIBS target...])
# A static library of the calling folder's sources, main.cpp apart.
function(gpupeer_module name)
  cmake_parse_arguments(arg "" "" "USES;LIBS" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.hpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  list(TRANSFORM arg_USES PREPEND gpupeer_)
  add_library(gpupeer_${name} STATIC ${sources})
  set_target_properties(gpupeer_${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(gpupeer_${name} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(gpupeer_${name} PUBLIC ${arg_USES} ${arg_LIBS})
endfunction()

add_custom_target(embedded_files)

# gpupeer_embed(TARGET FILE)
# Lets TARGET's sources write `#include "<file name>.inc"`, which expands to FILE's text as a string literal.
function(gpupeer_embed target file)
  get_filename_component(path ${file} ABSOLUTE)
  get_filename_component(name ${file} NAME)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/embedded/${name}.inc)
  add_custom_command(OUTPUT ${output} DEPENDS ${path} ${PROJECT_SOURCE_DIR}/cmake/embed.cmake
    COMMAND ${CMAKE_COMMAND} -DINPUT=${path} -DOUTPUT=${output} -P ${PROJECT_SOURCE_DIR}/cmake/embed.cmake VERBATIM)
  add_custom_target(embed_${name} DEPENDS ${output})
  add_dependencies(${target} embed_${name})
  add_dependencies(embedded_files embed_${name})
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/embedded)
endfunction()

# gpupeer_ptx(VARIABLE NAME.cu)
# Compiles to PTX for Kepler, which any later driver compiles for its own GPU. Sets VARIABLE to the path of NAME.ptx.
function(gpupeer_ptx variable file)
  get_filename_component(path ${file} ABSOLUTE)
  get_filename_component(name ${file} NAME_WE)
  set(ptx ${CMAKE_CURRENT_BINARY_DIR}/${name}.ptx)
  # PTX 6.0 is the oldest version with a barrier for one warp. Every driver from R384 on can read it.
  # Everything is inlined, because a real call would make a kernel copy its arguments to local memory.
  add_custom_command(OUTPUT ${ptx} DEPENDS ${path} DEPFILE ${ptx}.d
    COMMAND ${GPUPEER_PTX_COMPILER} -x cuda -std=c++20 --cuda-device-only --cuda-gpu-arch=sm_35 -nocudainc -nocudalib
            --cuda-path=/nonexistent -Xclang -target-feature -Xclang +ptx60 -O3 -mllvm -inline-threshold=100000
            -Wall -Wextra -I${PROJECT_SOURCE_DIR}/src -MD -MF ${ptx}.d -S ${path} -o ${ptx}
    VERBATIM)
  set(${variable} ${ptx} PARENT_SCOPE)
endfunction()

# gpupeer_kernels(TARGET NAME.cu)
# Embeds the file's PTX as NAME.ptx.inc.
function(gpupeer_kernels target file)
  gpupeer_ptx(ptx ${file})
  gpupeer_embed(${target} ${ptx})
endfunction()

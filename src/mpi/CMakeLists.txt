# The layer is compiled for each ABI that is installed. It moves data through libgpupeer.so, which it loads at run time.
file(GLOB_RECURSE layer_sources CONFIGURE_DEPENDS *.cpp)
# Every call asks what memory its buffers are in, which must not need that library.
list(APPEND layer_sources ${PROJECT_SOURCE_DIR}/src/transfer/region.cpp)
foreach(source ${layer_sources})
  get_filename_component(folder ${source} DIRECTORY)
  get_filename_component(folder ${folder} NAME)
  if(NOT folder MATCHES "^(calls|collectives|messages)$")
    set(folder support)
  endif()
  set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${folder})
endforeach()

add_custom_target(gpupeer-mpi)
include(calls/wrappers.cmake)

# mpi_layer(ABI PACKAGE DEFINITION...)
# If pkg-config knows PACKAGE: builds libgpupeer-mpi-ABI.so, and defines mpi::ABI for programs that use that MPI.
function(mpi_layer abi package)
  pkg_check_modules(mpi_${abi} QUIET IMPORTED_TARGET GLOBAL ${package})
  if(NOT mpi_${abi}_FOUND)
    message(STATUS "No MPI layer for ${abi}: pkg-config does not know ${package}")
    return()
  endif()
  add_library(mpi_${abi} INTERFACE)
  add_library(mpi::${abi} ALIAS mpi_${abi})
  target_link_libraries(mpi_${abi} INTERFACE PkgConfig::mpi_${abi})
  target_compile_definitions(mpi_${abi} INTERFACE ${ARGN})

  set(layer gpupeer-mpi-${abi})
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  add_library(${layer} SHARED ${layer_sources})
  set_target_properties(${layer} PROPERTIES UNITY_BUILD_MODE GROUP LINK_DEPENDS ${exports} SKIP_BUILD_RPATH ON)
  # It takes only the headers, and binds at run time to whichever build of that MPI the program loads.
  target_link_libraries(${layer} PRIVATE gpupeer_driver)
  target_include_directories(${layer} SYSTEM PRIVATE ${mpi_${abi}_INCLUDE_DIRS})
  target_compile_definitions(${layer} PRIVATE ${ARGN} GPUPEER_VERSION="${PROJECT_VERSION}"
                                              GPUPEER_LIBRARY_NAME="libgpupeer.so.${PROJECT_VERSION_MAJOR}")
  target_link_options(${layer} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:--as-needed)
  mpi_wrappers(${layer} ${abi})
  add_dependencies(${layer} gpupeer_library)
  add_dependencies(gpupeer-mpi ${layer})
  gpupeer_install_companion(${layer})
endfunction()

mpi_layer(openmpi ompi-c OMPI_SKIP_MPICXX)
# HAVE_VISIBILITY makes MPICH's header export what it declares, as Open MPI's always does.
mpi_layer(mpich mpich MPICH_SKIP_MPICXX HAVE_VISIBILITY)

gpupeer_module(channel USES transfer)
# Without this, a prefetch for writing fetches the line only for reading. Processors that lack the instruction skip it.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(gpupeer_channel PRIVATE -mprfchw)
endif()

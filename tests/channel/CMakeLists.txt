gpupeer_test_program(channel SOURCES failures_test.cpp fork_test.cpp messages_test.cpp stalls_test.cpp
                     standby_test.cpp streaming_race_test.cpp unmapper_test.cpp LIBS gpupeer_channel gpu_rig)
target_include_directories(channel_test PRIVATE ${PROJECT_SOURCE_DIR})

gpupeer_test(channel MACHINE sim/machines/pcie-pair.json FILTER -ChannelStandby*)
gpupeer_test(channel.standby PROGRAM channel MACHINE sim/machines/pcie-pair.json FILTER ChannelStandby*
  THREADED ENVIRONMENT GPUPEER_SIM_EAGER=1)
gpupeer_test(channel.threads PROGRAM channel MACHINE sim/machines/pcie-pair.json
  FILTER *Threads*:*WaitsForTheStreams*:*KeepsOrder*:Unmapping.* THREADED)
gpupeer_test(channel.old_driver PROGRAM channel MACHINE sim/machines/k80-two-sockets.json FILTER *EveryKind*)

# Each suite of this program needs a machine with its own fault.
gpupeer_test_program(channel_hangs SOURCES hangs_test.cpp late_sender_test.cpp LIBS gpupeer_channel gpu_rig)
target_include_directories(channel_hangs_test PRIVATE ${PROJECT_SOURCE_DIR})

gpupeer_test(channel.hanging_link PROGRAM channel_hangs MACHINE tests/channel/machines/hanging-link.json
  FILTER HangingLink.*)
gpupeer_test(channel.wedging_link PROGRAM channel_hangs MACHINE tests/channel/machines/wedging-link.json
  FILTER WedgingLink.*)
gpupeer_test(channel.hanging_staging PROGRAM channel_hangs MACHINE tests/channel/machines/hanging-staging.json
  FILTER HangingStaging.*)
gpupeer_test(channel.slow_mapping PROGRAM channel_hangs MACHINE tests/channel/machines/slow-mapping.json
  FILTER LateSender.*)
gpupeer_test(channel.slow_start PROGRAM channel_hangs MACHINE tests/channel/machines/slow-start.json
  FILTER LateSender.*)

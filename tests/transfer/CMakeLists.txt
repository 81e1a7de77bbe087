gpupeer_test_program(transfer LIBS gpupeer_transfer)
target_include_directories(transfer_test PRIVATE ${PROJECT_SOURCE_DIR})

gpupeer_test(transfer MACHINE sim/machines/pcie-pair.json FILTER -EngineHuge.*:EnginePeerLimit.*:Standby.*)
gpupeer_test(transfer.standby PROGRAM transfer MACHINE sim/machines/single-gpu.json FILTER Standby.*
  THREADED ENVIRONMENT GPUPEER_SIM_EAGER=1)
gpupeer_test(transfer.threads PROGRAM transfer MACHINE sim/machines/pcie-pair.json FILTER EngineThreads.*:EngineStall.*:EngineIdle.* THREADED)
gpupeer_test(transfer.huge PROGRAM transfer MACHINE sim/machines/single-gpu.json FILTER EngineHuge.*)
gpupeer_test(transfer.old_driver PROGRAM transfer MACHINE sim/machines/k80-two-sockets.json
  FILTER EngineContract.*:EngineStall.*:EngineCapture.*:EnginePinning.*)
gpupeer_test(transfer.peer_limit PROGRAM transfer MACHINE tests/transfer/ten-gpus.json FILTER EnginePeerLimit.*)

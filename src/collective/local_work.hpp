// The copies and reductions that a rank makes by itself within a group::Schedule. Each runs on the engine's own stream
// of the GPU that holds `gpu_address`. If that is 0, the processor does the work and CUDA is left alone.
#pragma once

#include <vector>

#include "channel/copies/ring.hpp"
#include "collective/kernels/arguments.hpp"
#include "group/schedule.hpp"

namespace gpupeer::collective {

/// Combines one input from each rank, in rank order. It takes neither half types nor averages.
struct LocalReduction {
  std::uintptr_t output = 0;  ///< It may be this rank's own input.
  std::size_t bytes = 0;      ///< Less than 2 GiB.
  /// Those of the other ranks must be aligned to `vector_bytes`, and have room up to the next multiple of that.
  std::vector<std::uintptr_t> inputs;
  unsigned rank = 0;
  Arithmetic arithmetic{};
};

/// Copies all of `from` to the start of `to`.
[[nodiscard]] group::LocalWork make_local_copy(const channel::EngineSource& engine, const channel::Operation& to,
                                               const channel::Operation& from);

/// Loads the kernel on first use. False if the driver cannot load it.
[[nodiscard]] bool can_reduce_on_gpu(transfer::Engine& engine, std::uintptr_t gpu_address);

/// All of its memory must be in the place where it runs.
[[nodiscard]] group::LocalWork make_local_reduction(const channel::EngineSource& engine, LocalReduction reduction,
                                                    std::uintptr_t gpu_address);

}  // namespace gpupeer::collective

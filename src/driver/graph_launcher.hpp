// Launches a kernel as a graph with one node, whose arguments are replaced each time. The kernel then starts about 2 µs
// sooner than after cuLaunchKernel, which matters only where a caller waits for one short kernel.
#pragma once

#include <array>
#include <map>
#include <mutex>
#include <utility>

#include "driver/handles.hpp"

namespace gpupeer::driver {

/// It serves one context, which must be current. Thread-safe.
class GraphLauncher {
 public:
  /// Does what `driver::launch` does. The stream must not be being captured.
  template <class... Args>
  void launch(CUfunction kernel, unsigned blocks, unsigned threads, CUstream stream, Args... args) {
    std::array<void*, sizeof...(Args)> parameters{static_cast<void*>(&args)...};
    if (!launch_in_graph({kernel, blocks, 1, 1, threads, 1, 1, 0, parameters.data(), nullptr}, stream))
      driver::launch(kernel, blocks, threads, stream, args...);
  }

  /// Forgets the graphs without destroying them. Call this once their context has been destroyed.
  void disown() noexcept;

 private:
  struct Graph {
    base::Owner<CUgraph, ReleaseWith<&Cuda::graph_destroy>> definition;
    CUgraphNode node = nullptr;
    base::Owner<CUgraphExec, ReleaseWith<&Cuda::graph_exec_destroy>> executable;  ///< Null if it could not be made.
  };

  static Graph make_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call);
  /// Returns false if nothing was launched.
  bool launch_in_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call, CUstream stream);

  std::mutex mutex_;
  /// A graph's launches wait for each other, so each stream has its own, for each kernel.
  std::map<std::pair<CUstream, CUfunction>, Graph> graphs_;
};

}  // namespace gpupeer::driver

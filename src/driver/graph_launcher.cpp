#include "driver/graph_launcher.hpp"

namespace gpupeer::driver {

void GraphLauncher::disown() noexcept {
  for (auto& [use, graph] : graphs_) {
    graph.definition.disown();
    graph.executable.disown();
  }
}

GraphLauncher::Graph GraphLauncher::make_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call) try {
  // The gain has been measured only from CUDA 13 on.
  constexpr int first_version = 13000;
  int version = 0;
  cuda().driver_get_version(&version);
  if (version < first_version) return {};
  Graph graph;
  CUgraph definition = nullptr;
  cuda().graph_create(&definition, 0);
  graph.definition = decltype(graph.definition)(definition);
  cuda().graph_add_kernel_node(&graph.node, definition, nullptr, 0, &call);
  CUgraphExec executable = nullptr;
  cuda().graph_instantiate_with_flags(&executable, definition, 0);
  graph.executable = decltype(graph.executable)(executable);
  return graph;
} catch (const CudaError&) {
  return {};  // A graph needs GPU memory, of which there may be none left.
}

bool GraphLauncher::launch_in_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call, CUstream stream) {
  // Nobody says when a stream is destroyed, so the number of graphs is bounded instead.
  constexpr std::size_t most_graphs = 64;
  const std::lock_guard lock(mutex_);
  const std::pair use(stream, call.func);
  auto found = graphs_.find(use);
  if (found == graphs_.end() && graphs_.size() < most_graphs) found = graphs_.emplace(use, make_graph(call)).first;
  if (found == graphs_.end() || !found->second.executable) return false;
  CUgraphExec executable = found->second.executable.get();
  return cuda().graph_exec_kernel_node_set_params.attempt(executable, found->second.node, &call) == CUDA_SUCCESS &&
         cuda().graph_launch.attempt(executable, stream) == CUDA_SUCCESS;
}

}  // namespace gpupeer::driver

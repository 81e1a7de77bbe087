#include "driver/graph_launcher.hpp"

namespace gpupeer::driver {

void GraphLauncher::disown() noexcept {
  for (auto& [stream, graph] : graphs_) {
    graph.definition.disown();
    graph.executable.disown();
  }
}

GraphLauncher::Graph GraphLauncher::make_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call) {
  Graph graph;
  CUgraph definition = nullptr;
  cuda().graph_create(&definition, 0);
  graph.definition = decltype(graph.definition)(definition);
  cuda().graph_add_kernel_node(&graph.node, definition, nullptr, 0, &call);
  // This needs GPU memory, of which there may be none left.
  CUgraphExec executable = nullptr;
  if (cuda().graph_instantiate_with_flags.attempt(&executable, definition, 0) == CUDA_SUCCESS)
    graph.executable = decltype(graph.executable)(executable);
  return graph;
}

bool GraphLauncher::launch_in_graph(const CUDA_KERNEL_NODE_PARAMS_v1& call, CUstream stream) {
  // Nobody says when a stream is destroyed, so the number of graphs is bounded instead.
  constexpr std::size_t most_graphs = 64;
  const std::lock_guard lock(mutex_);
  auto found = graphs_.find(stream);
  if (found == graphs_.end() && graphs_.size() < most_graphs) found = graphs_.emplace(stream, make_graph(call)).first;
  if (found == graphs_.end() || !found->second.executable) return false;
  const Graph& graph = found->second;
  cuda().graph_exec_kernel_node_set_params(graph.executable.get(), graph.node, &call);
  cuda().graph_launch(graph.executable.get(), stream);
  return true;
}

}  // namespace gpupeer::driver

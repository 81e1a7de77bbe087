// This file implements the CUDA calls that capture streams, and that build and launch graphs.

#include "sim/cuda/kernels/launch.hpp"

namespace gpupeer::sim {
namespace {

/// The first branch runs on `stream` and every other branch on a new stream, so only the graph's edges order them.
void launch_graph(Driver& driver, ExecutableGraph& executable, const std::shared_ptr<Stream>& stream) {
  const auto start =
      driver.submit(stream, {}, executable.last_launch ? Completions{executable.last_launch} : Completions{});
  std::map<std::size_t, std::shared_ptr<Stream>> branches{{0, stream}};
  Completions ends;
  for (const GraphNode& node : executable.graph) {
    auto& branch = branches[node.branch];
    if (!branch) branch = std::make_shared<Stream>(driver.make_stream(*stream->context, CU_STREAM_NON_BLOCKING));
    Completions after{start};
    for (const auto& [other, earlier] : node.after) after.push_back(ends[earlier]);
    if (const auto outside = node.awaited ? node.awaited() : nullptr) after.push_back(outside);
    ends.push_back(driver.submit(branch, node.work, std::move(after)));
    if (node.on_queued) node.on_queued(ends.back());
  }
  executable.last_launch = driver.submit(stream, {}, std::move(ends));
}

Work work_of(Driver& driver, const CUDA_KERNEL_NODE_PARAMS_v1* call) {
  require(call != nullptr);
  require(call->extra == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  return launch_work(driver, *driver.functions.at(call->func), {call->gridDimX, call->gridDimY, call->gridDimZ},
                     {call->blockDimX, call->blockDimY, call->blockDimZ}, call->kernelParams);
}

}  // namespace

SIM_EXPORT(CUresult, cuGraphCreate, CUgraph* graph, unsigned flags) {
  return run_call(__func__, [&](Driver& driver) {
    require(graph != nullptr && flags == 0);
    *graph = driver.graphs.add(Graph());
  });
}

// A node's handle is its place in the graph, counted from 1.
SIM_EXPORT(CUresult, cuGraphAddKernelNode, CUgraphNode* node, CUgraph handle, const CUgraphNode* /*dependencies*/,
           std::size_t dependency_count, const CUDA_KERNEL_NODE_PARAMS_v1* call) {
  return run_call(__func__, [&](Driver& driver) {
    require(dependency_count == 0, CUDA_ERROR_NOT_SUPPORTED);
    const auto graph = driver.graphs.at(handle);
    graph->push_back({work_of(driver, call), graph->size()});
    set_output(node, reinterpret_cast<CUgraphNode>(graph->size()));
  });
}

SIM_EXPORT(CUresult, cuGraphExecKernelNodeSetParams, CUgraphExec executable, CUgraphNode node,
           const CUDA_KERNEL_NODE_PARAMS_v1* call) {
  return run_call(__func__, [&](Driver& driver) {
    Graph& graph = driver.executables.at(executable)->graph;
    const std::size_t index = reinterpret_cast<std::size_t>(node) - 1;
    require(index < graph.size());
    graph[index].work = work_of(driver, call);
  });
}

SIM_EXPORT(CUresult, cuStreamBeginCapture_v2, CUstream stream, CUstreamCaptureMode mode) {
  return run_call(__func__, [&](Driver& driver) { driver.captures.begin(driver.stream_of(stream), mode); });
}

SIM_EXPORT(CUresult, cuStreamEndCapture, CUstream stream, CUgraph* graph) {
  return run_call(__func__, [&](Driver& driver) {
    set_output(graph, nullptr);
    *graph = driver.graphs.add(driver.captures.end(*driver.stream_of(stream)));
  });
}

SIM_EXPORT(CUresult, cuStreamIsCapturing, CUstream handle, CUstreamCaptureStatus* status) {
  return run_call(__func__, [&](Driver& driver) {
    const auto stream = driver.stream_of(handle);
    require(stream != stream->context->legacy_stream || !driver.captures.blocking_legacy_stream(*stream->context),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
    set_output(status, stream->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
    if (stream->capture && stream->capture->invalidated) *status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
  });
}

SIM_EXPORT(CUresult, cuStreamGetCaptureInfo, CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id) {
  const CUresult result = export_cuStreamIsCapturing(handle, status);
  if (result != CUDA_SUCCESS || *status == CU_STREAM_CAPTURE_STATUS_NONE) return result;
  return run_call(__func__, [&](Driver& driver) { set_output(id, driver.stream_of(handle)->capture->id); });
}

SIM_EXPORT(CUresult, cuThreadExchangeStreamCaptureMode, CUstreamCaptureMode* mode) {
  return run_call(__func__, [&](Driver& /*driver*/) {
    require(mode != nullptr);
    std::swap(*mode, CaptureTracker::thread_mode());
  });
}

SIM_EXPORT(CUresult, cuGraphInstantiateWithFlags, CUgraphExec* executable, CUgraph graph,
           unsigned long long /*flags*/) {
  return run_call(__func__, [&](Driver& driver) {
    require(executable != nullptr);
    Driver::current();
    *executable = driver.executables.add({*driver.graphs.at(graph)});
  });
}

SIM_EXPORT(CUresult, cuGraphLaunch, CUgraphExec executable, CUstream handle) {
  return run_call(__func__, [&](Driver& driver) {
    const auto stream = driver.stream_of(handle);
    if (stream->capture) stream->capture->invalidate(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    launch_graph(driver, *driver.executables.at(executable), stream);
    driver.scheduler.run_if_eager();
  });
}

SIM_EXPORT(CUresult, cuGraphExecDestroy, CUgraphExec executable) {
  return run_call(__func__, [&](Driver& driver) { driver.executables.remove(executable); });
}

SIM_EXPORT(CUresult, cuGraphDestroy, CUgraph graph) {
  return run_call(__func__, [&](Driver& driver) { driver.graphs.remove(graph); });
}

}  // namespace gpupeer::sim

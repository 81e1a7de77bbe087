#include "sim/simulated.hpp"
#include "support/test_cuda.hpp"

namespace gpupeer::test {
namespace {

/// Each test starts with a capture on the site's stream, which `other` has joined.
class Graphs : public Simulated {
 protected:
  Graphs() {
    site.upload(site.buffer, counting_from(0));
    test_cuda().stream_begin_capture(site.stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
    order(site.stream.get(), other.get());
  }

  void order(CUstream first, CUstream second) const {
    cuda().event_record(event.get(), first);
    cuda().stream_wait_event(second, event.get(), 0);
  }

  void join_and_launch(int launches) const {
    order(other.get(), site.stream.get());
    CUgraph graph = nullptr;
    CUgraphExec executable = nullptr;
    test_cuda().stream_end_capture(site.stream.get(), &graph);
    driver::cuda().graph_instantiate_with_flags(&executable, graph, 0);
    for (int i = 0; i < launches; ++i) driver::cuda().graph_launch(executable, site.stream.get());
    site.finish();
    driver::cuda().graph_exec_destroy(executable);
    driver::cuda().graph_destroy(graph);
  }

  Site site;
  driver::DeviceMemory scratch = driver::allocate_device(buffer_bytes);
  driver::Stream other = driver::make_stream();
  driver::Event event = driver::make_event();
};

TEST_F(Graphs, BranchesWithNoEdgeBetweenThemRunAtOnce) {
  // In a line, the first kernel would give up before the second had raised its flag.
  site.await(site.buffer, 7, scratch.get(), 10'000);
  driver::launch(site.signal_kernel, 1, 1, other.get(), site.buffer, 7U);
  join_and_launch(1);
  EXPECT_EQ(site.download(scratch.get(), 1), Words{1});
}

TEST_F(Graphs, EdgesOrderTheBranchesAndEachLaunchFollowsTheLast) {
  site.add(scratch.get(), site.buffer, 10);
  order(site.stream.get(), other.get());
  cuda().memcpy_async(site.buffer, scratch.get(), buffer_bytes, other.get());
  join_and_launch(3);
  EXPECT_TRUE(site.holds(site.buffer, 30));
}

}  // namespace
}  // namespace gpupeer::test

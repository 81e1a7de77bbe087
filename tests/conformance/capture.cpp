#include <thread>

#include "conformance/rig/rig.hpp"
#include "driver/graph_launcher.hpp"

namespace gpupeer::test {
namespace {

class Capture : public testing::Test {
 protected:
  void begin(CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL) const {
    test_cuda().stream_begin_capture(site.stream.get(), mode);
  }

  [[nodiscard]] CUstreamCaptureStatus status() const {
    CUstreamCaptureStatus answer{};
    cuda().stream_is_capturing(site.stream.get(), &answer);
    return answer;
  }

  /// Ends the capture and, if that works, runs its graph.
  [[nodiscard]] CUresult end(int launches = 0) const {
    CUgraph graph = nullptr;
    const CUresult result = test_cuda().stream_end_capture.attempt(site.stream.get(), &graph);
    if (result != CUDA_SUCCESS) return result;
    CUgraphExec executable = nullptr;
    driver::cuda().graph_instantiate_with_flags(&executable, graph, 0);
    driver::cuda().graph_destroy(graph);
    for (int i = 0; i < launches; ++i) driver::cuda().graph_launch(executable, site.stream.get());
    site.finish();
    driver::cuda().graph_exec_destroy(executable);
    return result;
  }

  /// What is allocated goes with the context, since freeing is forbidden too.
  [[nodiscard]] CUresult try_to_allocate() const {
    const driver::ContextScope scope(site.context.get());
    CUdeviceptr address = 0;
    return cuda().mem_alloc.attempt(&address, buffer_bytes);
  }

  void fork_to_other() const {
    cuda().event_record(event.get(), site.stream.get());
    cuda().stream_wait_event(other.get(), event.get(), 0);
  }

  Site site;
  driver::DeviceMemory scratch = driver::allocate_device(buffer_bytes);
  driver::Stream other = driver::make_stream();
  driver::Event event = driver::make_event();
};

TEST_F(Capture, WorkRunsOnceForEachLaunch) {
  site.upload(site.buffer, counting_from(0));
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_NONE);
  begin();
  site.add(scratch.get(), site.buffer, 10);
  site.copy(site.buffer, scratch.get());
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_ACTIVE);
  ASSERT_EQ(end(3), CUDA_SUCCESS);
  EXPECT_TRUE(site.holds(site.buffer, 30));
}

TEST_F(Capture, EventsCarryItToOtherStreams) {
  site.upload(scratch.get(), counting_from(4));
  begin();
  fork_to_other();
  cuda().memcpy_async(site.buffer, scratch.get(), buffer_bytes, other.get());
  cuda().event_record(event.get(), other.get());
  cuda().stream_wait_event(site.stream.get(), event.get(), 0);
  ASSERT_EQ(end(1), CUDA_SUCCESS);
  EXPECT_TRUE(site.holds(site.buffer, 4));
}

TEST_F(Capture, OtherStreamsMustBeJoined) {
  begin();
  fork_to_other();
  cuda().memcpy_async(site.buffer, scratch.get(), buffer_bytes, other.get());
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

TEST_F(Capture, SynchronisingInvalidatesIt) {
  begin();
  EXPECT_EQ(cuda().stream_synchronize.attempt(site.stream.get()), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_INVALIDATED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  EXPECT_EQ(status(), CU_STREAM_CAPTURE_STATUS_NONE);
}

TEST_F(Capture, AllocatingInvalidatesIt) {
  begin();
  EXPECT_EQ(try_to_allocate(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Capture, ARelaxedThreadMayAllocateAndWaitForOtherWork) {
  begin();
  CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuda().thread_exchange_stream_capture_mode(&mode);
  EXPECT_EQ(mode, CU_STREAM_CAPTURE_MODE_GLOBAL);
  EXPECT_EQ(try_to_allocate(), CUDA_SUCCESS);
  EXPECT_EQ(cuda().stream_synchronize.attempt(other.get()), CUDA_SUCCESS);
  cuda().thread_exchange_stream_capture_mode(&mode);
  EXPECT_EQ(end(), CUDA_SUCCESS);
}

TEST_F(Capture, OnlyAGlobalOneRestrictsOtherThreads) {
  begin(CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  std::thread([&] { EXPECT_EQ(try_to_allocate(), CUDA_SUCCESS); }).join();
  EXPECT_EQ(end(), CUDA_SUCCESS);
  begin(CU_STREAM_CAPTURE_MODE_GLOBAL);
  std::thread([&] { EXPECT_EQ(try_to_allocate(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED); }).join();
  EXPECT_EQ(end(), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
}

TEST_F(Capture, AskingAboutPointersAndStreamsLeavesItValid) {
  begin();
  CUcontext context = nullptr;
  cuda().stream_get_ctx(site.stream.get(), &context);
  EXPECT_EQ(attribute<CUcontext>(site.buffer, CU_POINTER_ATTRIBUTE_CONTEXT), context);
  EXPECT_EQ(end(), CUDA_SUCCESS);
}

TEST(Graphs, LaunchesThatAreStillQueuedKeepTheirOwnArgumentsAndGrids) {
  const Site site;
  driver::GraphLauncher launcher;
  site.upload(site.buffer, Words(4));
  // Each block has one thread, which adds to one word.
  const auto add = [&](unsigned blocks, unsigned amount) {
    launcher.launch(site.add_kernel, blocks, 1, site.stream.get(), site.buffer, site.buffer, 4U, amount);
  };
  add(1, 1);
  {
    const Stall stall(site.stream.get());
    add(4, 10);
    add(2, 100);
    add(3, 1000);
    EXPECT_EQ(cuda().stream_query.attempt(site.stream.get()), CUDA_ERROR_NOT_READY);
  }
  EXPECT_EQ(site.download(site.buffer, 4), (Words{1111, 1110, 1010, 10}));
}

TEST(Graphs, MakingOneDoesNotWaitForOtherStreams) {
  const Site site;
  const driver::Stream stalled = driver::make_stream();
  const driver::Stream launching = driver::make_stream();
  driver::GraphLauncher launcher;
  site.upload(site.buffer, Words(2));
  const Stall stall(stalled.get());
  site.await(site.buffer, 1, site.buffer + sizeof(unsigned), 5000);
  launcher.launch(site.signal_kernel, 1, 1, launching.get(), site.buffer, 1U);
  EXPECT_EQ(site.download(site.buffer, 2), (Words{1, 1}));
  EXPECT_EQ(cuda().stream_query.attempt(stalled.get()), CUDA_ERROR_NOT_READY);
  cuda().stream_synchronize(launching.get());
}

}  // namespace
}  // namespace gpupeer::test

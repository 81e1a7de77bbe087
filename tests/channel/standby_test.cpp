// Staged messages whose copies a kernel is waiting for. These tests need the simulator with GPUPEER_SIM_EAGER=1.
#include "channel/duo.hpp"

namespace gpupeer::channel {
namespace {

class ChannelStandby : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "it needs two simulated GPUs";
  }

  /// Makes this many round trips of staged messages, and calls `check` with the copies that the driver made for them.
  static void ping_pong(bool two_gpus, unsigned rounds, const std::function<void(std::uint64_t)>& check) {
    const auto body = [&](End& end) {
      end.engine.preload(end.context.get());
      const driver::ContextScope scope(end.context.get());
      const Buffer buffer = end.buffer(64 * kib);
      std::uint64_t copies = 0;
      for (unsigned message = 0; message < 2 * rounds; ++message) {
        const std::size_t bytes = 1 + message * 737;
        const bool sends = end.first == (message % 2 == 0);
        if (sends) buffer.write(noise(bytes, message), 4);
        test_cuda().ctx_synchronize();  // A simulated kernel is slow to notice its dismissal.
        end.meet();
        simulator()->reset();
        end.finish(sends ? end.start_send(buffer, bytes, 4) : end.start_receive(buffer, bytes, 4));
        copies += simulator()->calls("cuMemcpyAsync");
        EXPECT_TRUE(buffer.read(4, bytes) == noise(bytes, message)) << bytes;
      }
      check(copies);
    };
    EXPECT_EQ(in_two_processes({.two_gpus = two_gpus, .force = transfer::Force::staged}, body), 0);
  }
};

TEST_F(ChannelStandby, MakesTheCopiesOfBothEnds) {
  // A busy machine may make a few kernels give up. Either end alone would leave 20 copies to the driver.
  ping_pong(true, 20, [](std::uint64_t copies) { EXPECT_LT(copies, 20U); });
}

TEST_F(ChannelStandby, IsNotUsedByProcessesThatTakeTurnsOnOneGpu) {
  ping_pong(false, 5, [](std::uint64_t copies) { EXPECT_EQ(copies, 10U); });
}

TEST_F(ChannelStandby, IsNotUsedIfTheOtherEndIsInHostMemory) {
  const auto body = [](End& end) {
    end.engine.preload(end.context.get());
    const Buffer buffer = end.buffer(kib, end.first ? Kind::device : Kind::pageable);
    simulator()->reset();
    for (unsigned message = 0; message < 6; ++message) end.pass(end.first == (message % 2 == 0), buffer, kib, message);
    EXPECT_EQ(simulator()->calls("cuGraphLaunch"), 0U);
  };
  EXPECT_EQ(in_two_processes({.two_gpus = true}, body), 0);
}

/// How one end makes its calls.
struct CallOptions {
  bool is_blocking = true;
  std::size_t offset = 0;
  bool is_gpu_full = false;
};

/// Sends messages that are too long for a kernel unless they are streamed, until `wanted` have needed no copy by the
/// driver at either end. Returns how many did, of at most `most`.
unsigned count_streamed(End& end, CallOptions options, unsigned wanted, unsigned most) {
  unsigned streamed = 0;
  const driver::ContextScope scope(end.context.get());
  const Buffer buffer = end.buffer(3 * mib);
  for (unsigned message = 0; message < most && streamed < wanted; ++message) {
    const std::size_t bytes = 5 * mib / 2 + std::size_t{message} * 37;
    if (end.first) buffer.write(noise(bytes, message), options.offset);
    test_cuda().ctx_synchronize();
    end.meet();
    simulator()->reset();
    // On a full GPU the kernel would not start in time.
    for (const char* call : {"cuGraphLaunch", "cuLaunchKernel"}) {
      if (options.is_gpu_full) simulator()->inject_error(call, 0, CUDA_ERROR_OUT_OF_MEMORY);
    }
    end.finish(end.first
                   ? end.channel.start_send(buffer.at(options.offset), bytes, std::nullopt, options.is_blocking)
                   : end.channel.start_receive(buffer.at(options.offset), bytes, std::nullopt, options.is_blocking));
    const int copies = static_cast<int>(simulator()->calls("cuMemcpyAsync"));
    EXPECT_TRUE(buffer.read(options.offset, bytes) == noise(bytes, message)) << bytes;
    end.partner.send(copies);
    streamed += copies + end.partner.receive<int>() == 0 ? 1 : 0;
  }
  simulator()->reset();
  return streamed;
}

/// While one end calls with these options, nothing is streamed. Afterwards messages are.
void expect_no_streaming_with(bool at_sender, CallOptions options) {
  const auto body = [&](End& end) {
    end.engine.preload(end.context.get());
    EXPECT_EQ(count_streamed(end, end.first == at_sender ? options : CallOptions{}, 1, StreamingRace::tries + 4), 0U);
    EXPECT_EQ(count_streamed(end, {}, 2, 100), 2U);
  };
  EXPECT_EQ(in_two_processes({.two_gpus = true, .force = transfer::Force::staged}, body), 0);
}

TEST_F(ChannelStandby, ASendThatDoesNotBlockIsNotStreamed) { expect_no_streaming_with(true, {.is_blocking = false}); }
TEST_F(ChannelStandby, AReceiveThatDoesNotBlockIsNotStreamed) {
  expect_no_streaming_with(false, {.is_blocking = false});
}
TEST_F(ChannelStandby, AMisalignedSendIsNotStreamed) { expect_no_streaming_with(true, {.offset = 4}); }
TEST_F(ChannelStandby, AMisalignedReceiveIsNotStreamed) { expect_no_streaming_with(false, {.offset = 4}); }
TEST_F(ChannelStandby, LongMessagesLeaveAFullGpu) { expect_no_streaming_with(true, {.is_gpu_full = true}); }
TEST_F(ChannelStandby, LongMessagesReachAFullGpu) { expect_no_streaming_with(false, {.is_gpu_full = true}); }

/// A queue of uploads, for which the test plays the sender's part.
class ChannelStandbyQueue : public ChannelStandby {
 protected:
  static constexpr std::size_t bytes = 400 * kib;

  ChannelStandbyQueue() {
    engine.preload(context);
    counts.write(Bytes(counts.size()));
    receive->bytes = bytes;
  }

  void add_streamed() {
    simulator()->reset();
    queue.add({.operation = receive, .copy = copy, .counts = counts.at(), .awaits_source = true});
  }
  bool collect() {
    return queue.collect([&](std::span<const QueuedCopy> batch) { made_by_standby = batch.back().made_by_standby; });
  }
  /// Expects that the upload waits for its source, and then arrives.
  void complete_source() {
    const driver::ContextScope scope(context);
    test_cuda().ctx_synchronize();
    EXPECT_FALSE(collect());
    EXPECT_TRUE(queue.note_complete_source(receive));
    EXPECT_FALSE(queue.note_complete_source(receive));
    EXPECT_EQ(simulator()->calls("cuMemcpyAsync"), 0U);
    EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return collect(); }));
    EXPECT_EQ(simulator()->calls("cuMemcpyAsync"), made_by_standby ? 0U : 1U);
    EXPECT_TRUE(upload.arrived());
  }

  CUcontext context = transfer::contexts()[0];
  transfer::Engine engine{{}};
  transfer::Transfer upload{context, context, bytes, Kind::device, Kind::pinned};
  Buffer counts{context, Kind::pinned, transfer::StandbyKernel::counts_bytes};
  transfer::Copy copy{upload.dst.at(), upload.src.at(), bytes};
  OperationRef receive = make_operation(upload.dst.at(), bytes, &engine);
  bool made_by_standby = false;
  CopyQueue queue{[this]() -> auto& { return engine; }, transfer::Direction::upload, 60s};
};

TEST_F(ChannelStandbyQueue, AStreamedUploadEndsOnlyOnceTheSenderHasFinishedWithTheCounts) {
  counts.write(Bytes(counts.size(), 0xff));
  queue.expect(receive, true);
  queue.launch_standby();
  add_streamed();
  complete_source();
}

TEST_F(ChannelStandbyQueue, AStreamedUploadWithoutAKernelWaitsForAllOfItsSource) {
  add_streamed();
  complete_source();
  EXPECT_FALSE(made_by_standby);
}

TEST_F(ChannelStandbyQueue, AStreamedUploadWhoseCountsStopIsMadeByTheDriver) {
  queue.expect(receive, true);
  queue.launch_standby();
  add_streamed();
  complete_source();
  EXPECT_FALSE(made_by_standby);
}

TEST_F(ChannelStandbyQueue, ClosingDoesNotWaitForASourceAndCopiesNothingFromIt) {
  const Bytes before = upload.dst.read();
  queue.expect(receive, true);
  queue.launch_standby();
  add_streamed();
  EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return queue.drain(false); }));
  EXPECT_FALSE(queue.busy());
  EXPECT_TRUE(upload.dst.read() == before);
}

TEST_F(ChannelStandbyQueue, ACopyWhoseOrderWasMissedIsMadeByTheDriver) {
  // The test plays the kernel's part too.
  simulator()->ignore("cuGraphLaunch", 1);
  queue.expect(receive);
  queue.launch_standby();
  const transfer::StandbyKernel* const kernel = queue.idle_kernel_for(receive);
  ASSERT_NE(kernel, nullptr);
  const driver::BoundStream kernels_stream{context, kernel->stream()};
  auto& states = kernel->words().states;
  std::ranges::fill(states, transfer::StandbyWords::running);
  simulator()->reset();
  queue.add({receive, copy, nullptr, 0, true});
  queue.launch();
  EXPECT_FALSE(collect());
  EXPECT_EQ(simulator()->calls("cuMemcpyAsync"), 0U);
  // Blocks that have found no room on the GPU would hold up the kernel's stream like this.
  transfer::Gate gate;
  gate.hold(kernels_stream);
  std::ranges::fill(states, 0);
  EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return collect(); }));
  EXPECT_FALSE(gate.is_open());
  EXPECT_TRUE(upload.arrived());
}

}  // namespace
}  // namespace gpupeer::channel

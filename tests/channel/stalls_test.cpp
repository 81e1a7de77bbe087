#include <sys/wait.h>

#include <csignal>

#include "channel/duo.hpp"

// Copies that take long but do not hang.
namespace gpupeer::channel {
namespace {

TEST(StallTimer, CountsOnlyWhileTheCopyRunsWithoutABreak) {
  StallTimer timer;
  const Clock::time_point start = Clock::now();
  EXPECT_FALSE(timer.is_due(start));
  EXPECT_TRUE(timer.is_due(start + 20ms));
  EXPECT_EQ(timer.check(start + 20ms, false), 0ms);
  EXPECT_EQ(timer.check(start + 40ms, true), 0ms);
  EXPECT_EQ(timer.check(start + 60ms, true), 20ms);
  EXPECT_EQ(timer.check(start + 80ms, true), 40ms);
  EXPECT_EQ(timer.check(start + 100ms, false), 0ms);
  EXPECT_EQ(timer.check(start + 120ms, true), 0ms);
}

TEST(StallTimer, StillCountsWhileSlowedDown) {
  StallTimer timer;
  const Clock::time_point start = Clock::now();
  timer.check(start, true);
  EXPECT_EQ(timer.check(start + 20ms, true, 10), 2ms);
  EXPECT_EQ(timer.check(start + 40ms, true), 22ms);
  EXPECT_EQ(timer.elapsed(), 22ms);
}

TEST(StallTimer, DoesNotCountAPauseOfTheProcess) {
  StallTimer timer;
  const Clock::time_point start = Clock::now();
  timer.check(start, true);
  EXPECT_LT(timer.check(start + 1h, true), 100ms);
}

/// The second process pushes a message to the first. Its driver can be made to say that work has not finished.
class SlowCopy : public testing::Test {
 protected:
  static constexpr auto hang_limit = 1s;

  void SetUp() override {
    if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "it needs two simulated GPUs";
  }
  static void both(const std::function<void(End&)>& body, bool two_gpus = true) {
    const auto adjust = [](ChannelOptions& options) {
      options.hang_limit = hang_limit;
      options.on_hang = [](const std::string&, const std::string&) { ADD_FAILURE() << "a hang was reported"; };
    };
    const auto set_up_and_run = [&](End& end) {
      // By the second message, the sender has its own streams and its kernels.
      const Buffer buffer = end.buffer(mib);
      for (const std::uint64_t seed : {1, 2}) end.pass(end.first != two_gpus, buffer, mib, seed);
      simulator()->reset();
      body(end);
    };
    EXPECT_EQ(in_two_processes({.two_gpus = two_gpus, .adjust = adjust}, set_up_and_run), 0);
  }
  /// Makes copies look unfinished to that query, and keeps the GPU from reporting their end by itself.
  static void hold(const char* query) {
    simulator()->inject_error(query, 0, CUDA_ERROR_NOT_READY);
    simulator()->inject_error("cuStreamWriteValue32", 0, CUDA_ERROR_NOT_SUPPORTED);
  }
  static void wait_for_calls(const char* call, std::uint64_t count) {
    EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return simulator()->calls(call) >= count; }));
  }
  /// Holding cuStreamQuery also makes the default stream look busy, and the limit for a hang would then outlast the
  /// test. That stream is not asked while it seems to be captured.
  static void keep_the_short_limit() {
    simulator()->inject_error("cuStreamIsCapturing", 0, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  /// Sends the buffer. Its copy stays held up for twice the limit after the driver has had `call`, and then arrives.
  static void send_slowly(End& end, const Buffer& buffer, const char* call) {
    const OperationRef send = end.start_send(buffer, mib);
    wait_for_calls(call, 1);
    EXPECT_FALSE(end.channel.wait(*send, Clock::now() + 2 * hang_limit));
    simulator()->reset();
    end.finish(send);
  }
  /// The second process sends slowly to the first, which checks the data.
  static void expect_not_lost(const std::function<void()>& hold_up) {
    both([&](End& end) {
      const Buffer buffer = end.buffer(mib);
      if (end.first) {
        end.pass(false, buffer, mib, 1);
        return;
      }
      buffer.write(noise(mib, 1));
      hold_up();
      send_slowly(end, buffer, "cuEventQuery");
    });
  }
};

TEST_F(SlowCopy, ThatHasNotStartedIsNotLost) {
  expect_not_lost([] {
    hold("cuEventQuery");
    hold("cuStreamQuery");
    keep_the_short_limit();
  });
}

TEST_F(SlowCopy, ByAKernelWithinAGpuThatHasNotStartedIsNotLost) {
  // On one GPU without MPS, the first process makes the copy.
  both(
      [](End& end) {
        const Buffer buffer = end.buffer(mib);
        if (!end.first) {
          end.finish(end.start_receive(buffer, mib));
          return;
        }
        for (const char* const launch : {"cuGraphLaunch", "cuLaunchKernel"}) simulator()->ignore(launch, 1);
        hold("cuStreamQuery");
        keep_the_short_limit();
        send_slowly(end, buffer, "cuGraphLaunch");
      },
      false);
}

TEST_F(SlowCopy, ThatMayBeWaitingForABusyDefaultStreamIsNotLost) {
  // The event before the copy happens, but both its stream and the default one look busy.
  expect_not_lost([] { hold("cuStreamQuery"); });
}

TEST_F(SlowCopy, BehindTheApplicationsStreamIsNotLost) {
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    if (end.first) {
      end.pass(false, buffer, mib, 1);
      return;
    }
    buffer.write(noise(mib, 1));
    const transfer::TestStream stream(end.context.get());
    transfer::Gate gate;
    gate.hold(stream);
    const OperationRef send = end.channel.start_send(buffer.at(), mib, stream.get());
    EXPECT_FALSE(end.channel.wait(*send, Clock::now() + 2 * hang_limit));
    gate.open();
    end.finish(send);
  });
}

TEST_F(SlowCopy, InASuspendedProcessIsNotLost) {
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    if (end.first) {
      const OperationRef receive = end.start_receive(buffer, mib);
      ASSERT_EQ(::waitpid(end.partner.pid(), nullptr, WUNTRACED), end.partner.pid());
      EXPECT_FALSE(end.channel.wait(*receive, Clock::now() + 2 * hang_limit));
      ::kill(end.partner.pid(), SIGCONT);
      end.finish(receive);
      return;
    }
    // Each check for a hang asks about one event. Some find the copy running before the pause, and some after it.
    hold("cuStreamQuery");
    keep_the_short_limit();
    const OperationRef send = end.start_send(buffer, mib);
    wait_for_calls("cuEventQuery", 3);
    std::raise(SIGSTOP);
    wait_for_calls("cuEventQuery", simulator()->calls("cuEventQuery") + 2);
    simulator()->reset();
    end.finish(send);
  });
}

TEST_F(SlowCopy, OfALongMessageGoesInPiecesThatShowProgress) {
  both([](End& end) {
    constexpr std::size_t bytes = 64 * mib + 5;
    const Buffer buffer = end.buffer(bytes);
    for (const Kind kind : {Kind::device, Kind::pool}) {
      // The sender pushes into memory that it can map, and otherwise the receiver pulls.
      const Buffer into = end.buffer(bytes, kind);
      if (!end.first) buffer.write(noise(bytes, 1));
      simulator()->reset();
      end.finish(end.first ? end.start_receive(into, bytes) : end.start_send(buffer, bytes));
      EXPECT_EQ(simulator()->calls("cuMemcpyAsync"), end.first == (kind == Kind::pool) ? 3U : 0U);
      EXPECT_TRUE(!end.first || into.read() == noise(bytes, 1));
    }
  });
}

TEST_F(SlowCopy, KeepsLaterOnesOutOfTheDriversQueueUntilThereIsRoom) {
  constexpr std::size_t count = 300;
  const driver::Context context = driver::retain_primary_context(0);
  transfer::Engine engine({});
  const transfer::Transfer bytes(context.get(), context.get(), count);
  const auto operation = std::make_shared<Operation>();
  operation->context = context.get();
  CopyQueue queue([&]() -> auto& { return engine; }, transfer::Direction::upload, hang_limit);
  simulator()->reset();
  for (std::size_t at = 0; at < count; ++at) {
    queue.add({operation, {bytes.dst.at(at), bytes.src.at(at), 1}, nullptr, at});
    queue.launch();
  }
  EXPECT_LT(simulator()->calls("cuMemcpyAsync"), count);
  std::size_t finished = 0;
  EXPECT_TRUE(base::Deadline(60s).wait_for([&] {
    queue.collect([&](std::span<const QueuedCopy> batch) {
      for (const QueuedCopy& copy : batch) EXPECT_EQ(copy.position, finished++);
    });
    queue.launch();
    return !queue.busy();
  }));
  EXPECT_TRUE(bytes.arrived());
}

}  // namespace
}  // namespace gpupeer::channel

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

TEST_F(ChannelStandby, ACopyWhoseOrderWasMissedIsMadeByTheDriver) {
  CUcontext context = transfer::contexts()[0];
  transfer::Engine engine({});
  engine.preload(context);
  const transfer::Transfer upload(context, context, kib, Kind::device, Kind::pinned);
  const OperationRef receive = make_operation(upload.dst.at(), kib, &engine);
  receive->bytes = kib;
  // The test plays the kernel's part. The first kernel shows where its words are, and takes an order so that the next
  // is launched without a pause.
  simulator()->ignore("cuGraphLaunch", 1);
  const transfer::Copy copy{upload.dst.at(), upload.src.at(), kib};
  auto first = engine.launch_standby(context, transfer::Direction::upload, kib);
  unsigned& state = first->words().states[0];
  state = transfer::StandbyWords::running;
  ASSERT_TRUE(first->start({&copy, 1}));
  const driver::BoundStream kernels_stream{context, first->stream()};
  first.reset();
  state = 1;

  CopyQueue queue([&]() -> auto& { return engine; }, transfer::Direction::upload, 60s);
  queue.expect(receive);
  queue.launch_standby();
  ASSERT_EQ(state, transfer::StandbyWords::queued);
  state = transfer::StandbyWords::running;
  simulator()->reset();
  queue.add({receive, copy, nullptr, 0, true});
  queue.launch();
  const auto collect = [&] { return queue.collect([](const QueuedCopy&) {}); };
  EXPECT_FALSE(collect());
  EXPECT_EQ(simulator()->calls("cuMemcpyAsync"), 0U);
  // Blocks that have found no room on the GPU would hold up the kernel's stream like this.
  transfer::Gate gate;
  gate.hold(kernels_stream);
  state = 0;
  EXPECT_TRUE(base::Deadline(60s).wait_for(collect));
  EXPECT_FALSE(gate.is_open());
  EXPECT_TRUE(upload.arrived());
}

}  // namespace
}  // namespace gpupeer::channel

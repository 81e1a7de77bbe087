#include <deque>
#include <random>
#include <thread>

#include "channel/duo.hpp"
#include "support/test_cuda.hpp"

namespace gpupeer::channel {
namespace {

constexpr std::array way_names{"OneGpu", "TwoGpus", "Staged"};
INSTANTIATE_TEST_SUITE_P(Channel, EveryWay,
                         testing::Values(Arrangement{}, Arrangement{.two_gpus = true},
                                         Arrangement{.two_gpus = true, .force = transfer::Force::staged}),
                         [](const auto& way) { return way_names.at(way.index); });

TEST_P(EveryWay, CarriesEveryKindOfMemoryAtAnySizeAndOffset) {
  both([](End& end) {
    std::mt19937 random(1);  // NOLINT(*-msc51-cpp,*-random-generator-seed): both processes must draw alike.
    for (const Kind first_kind : support::all_kinds) {
      for (const Kind second_kind : support::all_kinds) {
        const Kind kind = end.first ? first_kind : second_kind;
        const Buffer buffer = end.buffer(mib + 64, support::supports(0, kind) ? kind : Kind::device);
        buffer.write(noise(buffer.size(), 0));
        for (const bool first_sends : {true, false}) {
          const std::size_t bits = random() % 21;
          const std::size_t bytes = random() % (std::size_t{1} << bits);
          const std::array offsets{random() % 64, random() % 64};
          end.pass(end.first == first_sends, buffer, bytes, random(), offsets.at(end.first ? 0 : 1));
        }
      }
    }
  });
}

TEST_P(EveryWay, CarriesMessagesLongerThanTheRing) {
  both([](End& end) {
    const Buffer gpu = end.buffer(2 * ring_bytes + 77);
    const Buffer host = end.buffer(gpu.size(), Kind::pageable);
    end.pass(end.first, gpu, gpu.size(), 1);
    end.engine.preload(end.context.get());
    end.pass(end.first, gpu, gpu.size() - 77 + 16, 3, 32);  // Within a GPU, an aligned one has a kernel of its own.
    end.pass(!end.first, end.first ? gpu : host, gpu.size(), 2);
  });
}

TEST_P(EveryWay, WorksWhereMemoryCannotBePinned) {
  if (simulator() == nullptr) GTEST_SKIP() << "faults are injected only in the simulator";
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    const Buffer arrived = end.buffer(mib);
    for (const char* call : {"cuMemHostRegister", "cuMemCreate"})
      simulator()->inject_error(call, 0, CUDA_ERROR_OUT_OF_MEMORY);
    end.pass(end.first, buffer, mib, 1);
    std::vector<OperationRef> operations;
    for (std::size_t at = 0; at < mib; at += 64 * kib)
      operations.push_back(end.first ? end.start_send(buffer, 64 * kib, at) : end.start_receive(arrived, 64 * kib, at));
    for (const OperationRef& operation : operations) end.finish(operation);
    EXPECT_TRUE(end.first || arrived.read() == noise(mib, 1));
    simulator()->reset();
  });
}

TEST_P(EveryWay, KeepsOrderWithMoreInFlightThanTicketsInBothDirections) {
  both([](End& end) {
    constexpr std::size_t count = max_offers + 300;
    constexpr std::size_t stride = 512;
    const Buffer out = end.buffer(count * stride);
    const Buffer in = end.buffer(count * stride);
    out.write(noise(out.size(), end.first ? 1 : 2));
    std::vector<OperationRef> operations;
    operations.reserve(2 * count);
    for (std::size_t i = 0; i < count; ++i) operations.push_back(end.start_send(out, stride, i * stride));
    for (std::size_t i = 0; i < count; ++i) operations.push_back(end.start_receive(in, stride, i * stride));
    for (const OperationRef& operation : operations) end.finish(operation);
    EXPECT_TRUE(in.read() == noise(in.size(), end.first ? 2 : 1));
  });
}

/// The first process sends `bytes` from every `stride` of its buffer, and starts all sends before the second starts a
/// receive. The simulator's counts of calls begin here.
void pass_all_at_once(End& end, const Buffer& buffer, std::size_t bytes, std::size_t stride) {
  std::vector<OperationRef> operations;
  if (simulator() != nullptr) simulator()->reset();
  for (std::size_t at = 0; end.first && at < buffer.size(); at += stride)
    operations.push_back(end.start_send(buffer, bytes, at));
  end.meet();
  for (std::size_t at = 0; !end.first && at < buffer.size(); at += stride)
    operations.push_back(end.start_receive(buffer, stride, at));
  for (const OperationRef& operation : operations) end.finish(operation);
}

TEST_P(EveryWay, MessagesInFlightTogetherMoveInFewCalls) {
  if (simulator() == nullptr) GTEST_SKIP() << "counts the simulator's calls";
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    end.engine.preload(end.context.get());  // The background thread may make the first copies, and loads no kernels.
    pass_all_at_once(end, buffer, 4 * kib, 4 * kib);
    EXPECT_LT(simulator()->calls("cuLaunchKernel") + simulator()->calls("cuMemcpyAsync"), 128U);
    simulator()->reset();
  });
}

/// Has so many staged messages in flight at once, and checks how often their sender calls cuMemcpyAsync.
void expect_downloads(std::size_t count, std::size_t bytes, std::uint64_t downloads) {
  const auto body = [&](End& end) {
    const Buffer buffer = end.buffer(count * bytes);
    if (end.first) buffer.write(noise(buffer.size(), 1));
    pass_all_at_once(end, buffer, bytes, bytes);
    EXPECT_TRUE(!end.first || simulator()->calls("cuMemcpyAsync") == downloads);
    EXPECT_TRUE(buffer.read() == noise(buffer.size(), 1));
  };
  EXPECT_EQ(in_two_processes({.force = transfer::Force::staged}, body), 0);
}

TEST(ChannelBatch, AFewStagedMessagesAreDownloadedOneByOne) {
  if (simulator() == nullptr) GTEST_SKIP() << "counts the simulator's calls";
  expect_downloads(8, 64 * kib, 8);
}

TEST(ChannelBatch, LongerStagedMessagesAreDownloadedOneByOneHoweverMany) {
  if (simulator() == nullptr) GTEST_SKIP() << "counts the simulator's calls";
  expect_downloads(20, 256 * kib, 20);
}

TEST(ChannelBatch, LongerMessagesWithinAGpuShareAKernelAndKeepTheirBounds) {
  constexpr std::size_t count = 12;
  constexpr std::size_t bytes = mib + 5;
  constexpr std::size_t stride = bytes + 2;
  const auto body = [&](End& end) {
    const Buffer buffer = end.buffer(count * stride);
    const Bytes sent = noise(buffer.size(), 1);
    Bytes expected = noise(buffer.size(), 2);
    buffer.write(end.first ? sent : expected);
    pass_all_at_once(end, buffer, bytes, stride);
    EXPECT_LT(simulator() != nullptr ? simulator()->calls("cuMemcpyAsync") : 0, count);
    for (std::size_t at = 0; at < buffer.size(); at += stride) std::copy_n(&sent[at], bytes, &expected[at]);
    EXPECT_TRUE(buffer.read() == (end.first ? sent : expected));
  };
  EXPECT_EQ(in_two_processes({}, body), 0);
}

TEST_P(EveryWay, WaitsForTheStreamsAndGoesOnWithoutBeingCalled) {
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    const Buffer earlier = end.buffer(mib, Kind::pinned);
    const transfer::TestStream stream(end.context.get());
    end.pass(end.first, buffer, mib, 0);
    for (const bool first_is_held : {true, false}) {
      // Work queued before the operation writes the buffer: the message must follow it on either side.
      earlier.write(noise(mib, (end.first ? 10 : 20) + (first_is_held ? 1 : 0)));
      transfer::Gate gate;
      gate.hold(stream);
      end.engine.copy(buffer.at(), earlier.at(), mib, stream.get());
      const OperationRef operation = end.first ? end.channel.start_send(buffer.at(), mib, stream.get())
                                               : end.channel.start_receive(buffer.at(), mib, stream.get());
      if (end.first != first_is_held) gate.open();
      EXPECT_FALSE(end.channel.wait(*operation, Clock::now() + 50ms));
      end.meet();
      gate.open();
      EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return operation->done.load(); }));
      EXPECT_TRUE(buffer.read() == noise(mib, 10 + (first_is_held ? 1 : 0)));
    }
  });
}

TEST_P(EveryWay, ReusedAddressNeverDeliversOldData) {
  both([](End& end) {
    for (std::uint64_t round = 0; round < 12; ++round)
      end.pass(end.first == (round % 4 < 2), end.buffer(4 * mib), mib, round);
  });
}

TEST_P(EveryWay, TooLongAMessageFailsBothEndsAndNoMore) {
  both([](End& end) {
    const Buffer buffer = end.buffer(100);
    buffer.write(noise(100, end.first ? 1 : 2));
    EXPECT_TRUE(fails_with(ErrorKind::bad_input, "100 bytes was dropped, as its receiver had room for 99", [&] {
      end.finish(end.first ? end.start_send(buffer, 100) : end.start_receive(buffer, 99));
    }));
    EXPECT_EQ(buffer.read(), noise(100, end.first ? 1 : 2));
    end.pass(end.first, buffer, 100, 3);
  });
}

TEST_P(EveryWay, ThreadsShareAChannel) {
  both([](End& end) {
    const auto direction = [&](bool sending) {
      const Buffer buffer = end.buffer(300 * kib);
      for (std::size_t round = 0; round < 20; ++round) end.pass(sending, buffer, round * 15 * kib, round);
    };
    const std::jthread other(direction, true);
    direction(false);
  });
}

TEST(ChannelMemory, AStagedSendFailsIfItsBufferHasBeenReplacedByAnother) {
  const auto body = [](End& end) {
    const OperationRef send = end.first ? end.start_send(end.buffer(mib), mib) : nullptr;
    const Buffer buffer = end.buffer(mib);
    end.meet();
    EXPECT_TRUE(fails_with(base::ErrorKind::closed, end.first ? "a buffer was freed" : "closed",
                           [&] { end.finish(end.first ? send : end.start_receive(buffer, mib)); }));
  };
  EXPECT_EQ(in_two_processes({.force = transfer::Force::staged}, body), 0);
}

TEST(ChannelMemory, AllocateSendAndFreeAGibibyteTwoHundredTimes) {
  EXPECT_EQ(in_two_processes(
                {.two_gpus = true},
                [](End& end) {
                  const auto free_bytes = [&] {
                    const driver::ContextScope scope(end.context.get());
                    std::size_t free = 0;
                    std::size_t total = 0;
                    test_cuda().mem_get_info(&free, &total);
                    return free;
                  };
                  end.meet();
                  const std::size_t at_first = free_bytes();
                  end.meet();
                  const std::size_t bytes = simulator() != nullptr ? 64 * kib : base::gib;
                  // Each side's buffer, and one freed buffer that is still mapped. A real driver takes some itself.
                  const std::size_t most = simulator() != nullptr ? 3 * base::gib + 64 * mib : 5 * base::gib;
                  for (int round = 0; round < 200; ++round) {
                    const Buffer buffer = end.buffer(base::gib);
                    if (end.first) buffer.write(noise(8, round), bytes - 8);
                    end.finish(end.first ? end.start_send(buffer, bytes) : end.start_receive(buffer, bytes));
                    ASSERT_EQ(buffer.read(bytes - 8, 8), noise(8, round));
                    ASSERT_GT(free_bytes() + most, at_first)
                        << "round " << round << "; other programs on the GPU count too";
                  }
                  EXPECT_TRUE(base::Deadline(30s).wait_for([&] { return free_bytes() + base::gib / 2 > at_first; }));
                  end.meet();
                }),
            0);
}

TEST(ChannelRing, StartsAgainOnceEmptyAndNeverHandsOutRoomInUse) {
  RingSpace space;
  const std::uint64_t first = space.reserve(mib, 0).value();
  const std::uint64_t second = space.reserve(mib, 0).value();
  const std::uint64_t third = space.reserve(mib, first).value();
  EXPECT_EQ(offset_in_ring(second, mib), mib);
  EXPECT_EQ(offset_in_ring(third, mib), 2 * mib);
  for (std::size_t offset = 0; offset < ring_bytes; offset += mib)
    EXPECT_EQ(offset_in_ring(space.reserve(mib, third).value(), mib), offset);
  EXPECT_FALSE(space.reserve(1, third));
}

TEST(ChannelMailbox, KeepsOrderLapAfterLapAndRefusesToOverflow) {
  const auto queue = std::make_unique<ControlQueue>();
  constexpr std::uint64_t room = 8 * max_offers;
  std::uint64_t written = 0;
  std::uint64_t read = 0;
  for (const std::uint64_t count : {std::uint64_t{1}, room, room - 1, std::uint64_t{3}, room}) {
    for (; written < read + count; ++written) {
      queue->put({.bytes = written, .memory = {.allocation = written}});
    }
    EXPECT_TRUE(count < room || fails_with(ErrorKind::closed, "reads nothing", [&] { queue->put({}); }));
    for (; const auto message = queue->take(); ++read) {
      ASSERT_EQ(message->bytes, read);
      ASSERT_EQ(message->memory.allocation, read);
    }
    ASSERT_EQ(read, written);
  }
}

class ChannelRoutes : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "needs two simulated GPUs";
    simulator()->reset();
  }
};

TEST_F(ChannelRoutes, ProvenLinkIsPushedOverAndNeverPulled) {
  EXPECT_EQ(in_two_processes({.two_gpus = true},
                             [](End& end) {
                               const Buffer buffer = end.buffer(mib);
                               for (const bool sending : {end.first, !end.first}) {
                                 const transfer::Route route = end.pass(sending, buffer, mib, 1);
                                 EXPECT_EQ(route.kind, RouteKind::direct);
                                 EXPECT_EQ(route.reason, "as tested");
                               }
                               const int me = end.first ? 0 : 1;
                               EXPECT_EQ(simulator()->bytes_pushed(me, 1 - me), mib);
                               EXPECT_EQ(simulator()->bytes_pulled(1 - me, me), 0U);
                               // The mapping is given back once the channel is idle, though its buffer lives.
                               EXPECT_TRUE(base::Deadline(60s).wait_for(
                                   [] { return simulator()->calls("cuIpcCloseMemHandle") == 1; }));
                               end.meet();
                             }),
            0);
}

TEST_F(ChannelRoutes, MappingsStayBoundedAndFreedOnesAreClosed) {
  EXPECT_EQ(in_two_processes({.two_gpus = true},
                             [](End& end) {
                               const auto mapped = [] {
                                 return simulator()->calls("cuIpcOpenMemHandle") -
                                        simulator()->calls("cuIpcCloseMemHandle");
                               };
                               const Buffer source = end.buffer(8);
                               const auto pass_into = [&](const Buffer& buffer) {
                                 end.finish(end.first ? end.start_send(source, 8) : end.start_receive(buffer, 8));
                               };
                               std::deque<Buffer> live;
                               for (std::size_t i = 0; i < max_mappings + 10; ++i)
                                 pass_into(live.emplace_back(end.context.get(), Kind::device, 8));
                               EXPECT_LE(mapped(), max_mappings);
                               for (int round = 0; round < 20; ++round) pass_into(end.buffer(base::gib));
                               live.clear();
                               for (int round = 0; round < 3; ++round) pass_into(end.buffer(base::gib));
                               EXPECT_LE(mapped(), 2U);
                               end.meet();
                             }),
            0);
}

TEST_F(ChannelRoutes, StalledStreamHoldsUpNoMessageThoughMappingsWaitToClose) {
  EXPECT_EQ(in_two_processes({.two_gpus = true},
                             [](End& end) {
                               const Buffer source = end.buffer(mib);
                               const transfer::TestStream stream(end.context.get());
                               transfer::Gate gate;
                               if (end.first) gate.hold(stream);
                               for (std::uint64_t round = 0; round < 4; ++round) {
                                 std::optional<Buffer> fresh;
                                 end.pass(end.first,
                                          end.first ? source : fresh.emplace(end.context.get(), Kind::device, mib), mib,
                                          round);
                               }
                               EXPECT_FALSE(gate.is_open());
                             }),
            0);
}

/// The background thread makes the first copy, and `next_call` is the first process's next use of the channel.
void expect_set_up_by(const std::function<void(End&, const Buffer&, const OperationRef&)>& next_call) {
  const auto body = [&](End& end) {
    // On one GPU without MPS, the first process makes the copies.
    const Buffer buffer = end.buffer(mib);
    if (!end.first) {
      end.meet();
      end.finish(end.start_send(buffer, mib));
      end.meet();
      return;
    }
    const OperationRef first = end.start_receive(buffer, mib);
    simulator()->reset();
    end.meet();
    EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return first->done.load(); }));
    EXPECT_EQ(simulator()->calls("cuStreamCreateWithPriority"), 0U);
    EXPECT_EQ(simulator()->calls("cuModuleLoadData"), 0U);
    next_call(end, buffer, first);
    EXPECT_GT(simulator()->calls("cuStreamCreateWithPriority"), 0U);
    EXPECT_EQ(simulator()->calls("cuModuleLoadData"), 1U);
    end.meet();
    end.channel.close();
  };
  EXPECT_EQ(in_two_processes({}, body), 0);
}

TEST_F(ChannelRoutes, TheBackgroundThreadLeavesStreamsAndKernelsToTheProgramsNextMessage) {
  expect_set_up_by([](End& end, const Buffer& buffer, const OperationRef&) { end.start_receive(buffer, mib); });
}

TEST_F(ChannelRoutes, TheBackgroundThreadLeavesStreamsAndKernelsToTheProgramsWait) {
  expect_set_up_by([](End& end, const Buffer&, const OperationRef& first) { end.finish(first); });
}

TEST_F(ChannelRoutes, UnprovenLinkIsNotTouched) {
  EXPECT_EQ(in_two_processes({.two_gpus = true, .proven = false},
                             [](End& end) {
                               EXPECT_EQ(end.pass(end.first, end.buffer(mib), mib, 1).kind, RouteKind::staged);
                               EXPECT_EQ(simulator()->calls("cuIpcOpenMemHandle"), 0U);
                             }),
            0);
}

TEST_F(ChannelRoutes, MemoryThatCannotBeMappedCrossesAProvenLinkThroughTheReceiversRing) {
  EXPECT_EQ(in_two_processes({.two_gpus = true},
                             [](End& end) {
                               // The lengths make the ring wrap around, both between messages and within one.
                               unsigned seed = 0;
                               for (const Kind kind : {Kind::vmm, Kind::pool, Kind::variable}) {
                                 for (const std::size_t bytes : {mib + 3, ring_bytes + mib + 1}) {
                                   EXPECT_EQ(end.pass(end.first, end.buffer(bytes, kind), bytes, ++seed).kind,
                                             RouteKind::direct);
                                 }
                               }
                               EXPECT_EQ(simulator()->calls("cuIpcOpenMemHandle"), end.first ? 1U : 0U);
                             }),
            0);
}

TEST_F(ChannelRoutes, MemoryThatCannotBeMappedIsStagedWithTheReason) {
  EXPECT_EQ(in_two_processes(
                {.two_gpus = true},
                [](End& end) {
                  EXPECT_EQ(end.pass(end.first, end.buffer(mib, end.first ? Kind::device : Kind::pool), mib, 1).kind,
                            RouteKind::direct);
                  EXPECT_EQ(end.pass(end.first, end.buffer(mib, Kind::vmm), kib, 2).reason,
                            "neither buffer can be shared through CUDA IPC");
                  simulator()->inject_error("cuIpcOpenMemHandle", 0, CUDA_ERROR_INVALID_HANDLE);
                  for (const Kind kind : {Kind::device, Kind::pool}) {
                    const transfer::Route route =
                        end.pass(end.first, end.buffer(mib, end.first ? Kind::device : kind), mib, 3);
                    EXPECT_EQ(route.kind, RouteKind::staged);
                    EXPECT_TRUE(route.reason.starts_with("the peer's memory could not be mapped"));
                  }
                  EXPECT_EQ(end.pass(end.first, end.buffer(mib, Kind::vmm), mib, 4).kind, RouteKind::staged);
                  simulator()->reset();
                }),
            0);
}

}  // namespace
}  // namespace gpupeer::channel

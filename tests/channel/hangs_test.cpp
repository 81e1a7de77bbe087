#include "channel/duo.hpp"

// Copies that never end, on a link that was proven. The first process has GPU 0.
namespace gpupeer::channel {
namespace {

using Links = std::vector<std::pair<std::string, std::string>>;

/// What `on_hang` has been told in this process. It is complete once an operation has reported the hang.
Links& reported() {
  static auto* const links = new Links;
  return *links;
}

Links one_link(CUdevice from, CUdevice to) { return {{driver::device_uuid(from), driver::device_uuid(to)}}; }

void shorten_and_record(ChannelOptions& options) {
  options.hang_limit = 400ms;
  options.on_hang = [](const std::string& src, const std::string& dst) { reported().emplace_back(src, dst); };
}

/// Releasing anything of CUDA's would wait for the copy that hangs.
template <class Object, class... Arguments>
Object& make_lasting(Arguments&&... arguments) {
  const auto object = std::make_shared<Object>(std::forward<Arguments>(arguments)...);
  keep_forever(object);
  return *object;
}

const Buffer& lasting_buffer(const End& end, Kind kind = Kind::device, std::size_t bytes = mib) {
  return make_lasting<Buffer>(end.context.get(), kind, bytes);
}

/// Runs `body` in two new processes, since a hang lasts as long as its process. Both must close and exit.
void in_new_processes(const std::function<void(End&)>& body, Arrangement setup = {.two_gpus = true}) {
  if (!setup.adjust) setup.adjust = shorten_and_record;
  const auto act = [&](test::Partner& partner, bool first) {
    End& end = make_lasting<End>(partner, first, setup);
    body(end);
    end.channel.close();
  };
  const auto start_another = [](bool first, const std::function<void(test::Partner&)>& meanwhile) {
    test::Partner child;
    child.send(first);
    meanwhile(child);
    EXPECT_EQ(child.finish(), 0);
  };
  const bool played = test::Partner::play([&](test::Partner& parent) {
    if (parent.receive<bool>()) {
      start_another(false, [&](test::Partner& second) { act(second, true); });
    } else {
      act(parent, false);
    }
  });
  if (!played) start_another(true, [](test::Partner&) {});
}

testing::AssertionResult is_lost(End& end, const OperationRef& operation) {
  return fails_with(ErrorKind::buffer_lost,
                    "the buffer is lost: the GPU may still read or write it, so it must not be reused",
                    [&] { end.finish(operation); });
}

OperationRef start_first_to_second(End& end, const Buffer& buffer) {
  return end.first ? end.start_send(buffer, buffer.size()) : end.start_receive(buffer, buffer.size());
}

/// Returns in both processes once the first has given the driver a copy.
void wait_for_the_copy(End& end) {
  EXPECT_TRUE(!end.first || base::Deadline(60s).wait_for([] { return simulator()->calls("cuMemcpyAsync") != 0; }));
  end.meet();
}

TEST(HangingLink, PushEndsAWaitAtBothEndsAndIsReportedOnceByTheSender) {
  in_new_processes([](End& end) {
    const OperationRef operation = start_first_to_second(end, lasting_buffer(end));
    EXPECT_TRUE(end.channel.wait(*operation, Clock::now() + 60s));
    EXPECT_TRUE(is_lost(end, operation));
    EXPECT_TRUE(fails_with(ErrorKind::closed, "closed", [&] { end.start_send(lasting_buffer(end), 1); }));
    end.channel.close();
    EXPECT_EQ(reported(), end.first ? one_link(0, 1) : Links{});
  });
}

TEST(HangingLink, PullIsReportedByTheReceiver) {
  in_new_processes([](End& end) {
    EXPECT_TRUE(is_lost(end, start_first_to_second(end, lasting_buffer(end, end.first ? Kind::device : Kind::pool))));
    EXPECT_EQ(reported(), end.first ? Links{} : one_link(0, 1));
  });
}

TEST(HangingLink, CopyWithinOneGpuIsReportedWithThatGpuTwice) {
  in_new_processes(
      [](End& end) {
        EXPECT_TRUE(is_lost(end, start_first_to_second(end, lasting_buffer(end))));
        EXPECT_EQ(reported(), end.first ? one_link(0, 0) : Links{});
      },
      {.two_gpus = false});
}

TEST(HangingLink, FirstOfTwoCopiesWithinAGpuIsNoticedBehindAnEarlierBatch) {
  in_new_processes([](End& end) {
    if (!end.first) return;
    const Buffer& buffer = lasting_buffer(end, Kind::device, 4 * mib);
    const auto operation = std::make_shared<Operation>();
    operation->context = end.context.get();
    auto& queue = make_lasting<CopyQueue>([&]() -> auto& { return end.engine; }, transfer::Direction::upload, 400ms);
    ASSERT_TRUE(end.engine.preload(operation->context));
    const auto add = [&](std::size_t from, std::size_t bytes) {
      queue.add({.operation = operation, .copy = {buffer.at(2 * mib), buffer.at(from), bytes}, .uses_gpu_ring = true});
    };
    add(0, 16);
    queue.launch();
    add(1, mib);  // No kernel suits it, so it goes to the driver, where it hangs.
    add(0, 16);
    queue.launch();
    std::size_t finished = 0;
    EXPECT_TRUE(base::Deadline(20s).wait_for([&] {
      queue.collect([&](std::span<const QueuedCopy> batch) { finished += batch.size(); });
      return queue.check_for_hang(false);
    }));
    EXPECT_EQ(finished, 1U);
  });
}

TEST(HangingLink, IsNoticedWithoutAnyCall) {
  in_new_processes([](End& end) {
    const OperationRef operation = start_first_to_second(end, lasting_buffer(end));
    EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return operation->done.load(); }));
    EXPECT_TRUE(is_lost(end, operation));
  });
}

TEST(HangingLink, IsNoticedWithoutLoadingKernelsOrMakingStreams) {
  in_new_processes(
      [](End& end) {
        // The background thread makes the first copy. On a real GPU, a load would then wait for that copy, whether the
        // probe or the program's next call made it.
        const Buffer& buffer = lasting_buffer(end);
        if (!end.first) end.meet();
        const OperationRef operation = start_first_to_second(end, buffer);
        simulator()->reset();
        if (end.first) end.meet();
        wait_for_the_copy(end);
        if (end.first) end.start_receive(buffer, 1);
        EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return operation->done.load(); }));
        EXPECT_TRUE(is_lost(end, operation));
        EXPECT_EQ(simulator()->calls("cuModuleLoadData") + simulator()->calls("cuStreamCreateWithPriority"), 0U);
      },
      {.two_gpus = false});
}

TEST(HangingLink, IsNoticedWhileTheDefaultStreamIsBusy) {
  in_new_processes([](End& end) {
    const Buffer& buffer = lasting_buffer(end);
    transfer::Gate gate;
    gate.hold(driver::BoundStream{end.context.get(), nullptr});
    EXPECT_TRUE(is_lost(end, start_first_to_second(end, buffer)));
    EXPECT_FALSE(gate.is_open());
    EXPECT_EQ(reported(), end.first ? one_link(0, 1) : Links{});
  });
}

TEST(HangingLink, OnTheSpareStreamHoldsUpNoLaterChannel) {
  in_new_processes([](End& end) {
    const Buffer& lost = lasting_buffer(end);
    const Buffer& other = lasting_buffer(end);
    const auto in_background = [](const OperationRef& operation) {
      EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return operation->done.load(); }));
      return operation;
    };
    if (!end.first) end.meet();
    const OperationRef hanging = start_first_to_second(end, lost);
    if (end.first) end.meet();
    EXPECT_TRUE(is_lost(end, in_background(hanging)));

    const std::string name = fmt::format("later-{}", end.first ? ::getpid() : ::getppid());
    const base::Deadline deadline(60s);
    auto& staged = make_lasting<Channel>(
        end.first ? Connection::listen(name, deadline) : Connection::connect(name, deadline), end.engine,
        Arrangement{.force = transfer::Force::staged, .adjust = shorten_and_record}.options());
    if (!end.first) end.meet();
    const OperationRef later = end.first ? staged.start_send(other.at(), mib, std::nullopt)
                                         : staged.start_receive(other.at(), mib, std::nullopt);
    if (end.first) end.meet();
    EXPECT_EQ(in_background(later)->error, nullptr);
    end.meet();
  });
}

void leave_early(bool first_leaves, const std::function<void(End&, Operation&)>& leave) {
  in_new_processes([&](End& end) {
    const OperationRef operation = start_first_to_second(end, lasting_buffer(end));
    wait_for_the_copy(end);
    if (end.first == first_leaves) {
      leave(end, *operation);
      EXPECT_TRUE(operation->done);
    }
    EXPECT_TRUE(is_lost(end, operation));
    EXPECT_EQ(reported(), end.first ? one_link(0, 1) : Links{});
  });
}

void give_up(End& end, Operation& operation) { end.channel.give_up(operation); }
void close_channel(End& end, Operation& /*operation*/) { end.channel.close(); }

TEST(HangingLink, SenderGivesUp) { leave_early(true, give_up); }
TEST(HangingLink, ReceiverGivesUp) { leave_early(false, give_up); }
TEST(HangingLink, SenderCloses) { leave_early(true, close_channel); }
TEST(HangingLink, ReceiverCloses) { leave_early(false, close_channel); }

TEST(HangingLink, OperationThatMetNoCounterpartKeepsItsBuffer) {
  in_new_processes([](End& end) {
    const OperationRef unmet = end.first ? nullptr : end.start_send(lasting_buffer(end), mib);
    EXPECT_TRUE(is_lost(end, start_first_to_second(end, lasting_buffer(end))));
    EXPECT_TRUE(end.first || fails_with(ErrorKind::closed, "closed", [&] { end.finish(unmet); }));
  });
}

TEST(HangingLink, BatchThatAKernelCopiesIsLostAsAWhole) {
  in_new_processes([](End& end) {
    const Buffer& buffer = lasting_buffer(end);
    const transfer::TestStream& stream = make_lasting<transfer::TestStream>(end.context.get());
    // The background thread may start the batch, so the receiver must have its kernels and streams by then.
    ASSERT_TRUE(end.engine.preload(end.context.get()));
    end.pass(end.first, end.first ? lasting_buffer(end, Kind::pageable) : buffer, kib, 1);
    // The receiver pulls, and a gate makes all its receives ready at the same moment.
    const Buffer& into = lasting_buffer(end, Kind::pool);
    transfer::Gate gate;
    gate.hold(stream);
    std::vector<OperationRef> operations;
    for (std::size_t offset = 0; offset < 8 * kib; offset += kib) {
      operations.push_back(end.first
                               ? end.start_send(buffer, kib, offset)
                               : end.channel.start_receive(into.at(offset), kib,
                                                           offset == 0 ? std::optional(stream.get()) : std::nullopt));
    }
    end.meet();
    gate.open();
    for (const OperationRef& operation : operations) EXPECT_TRUE(is_lost(end, operation));
    // One kernel copies, and an empty one shows that it is not waiting for a multiprocessor.
    EXPECT_EQ(simulator()->calls("cuLaunchKernel"), end.first ? 0U : 2U);
    EXPECT_EQ(reported(), end.first ? Links{} : one_link(0, 1));
  });
}

TEST(HangingLink, AnotherChannelOnTheSameGpuStillCloses) {
  in_new_processes([](End& end) {
    End& other = make_lasting<End>(end.partner, end.first, Arrangement{true, true, transfer::Force::staged});
    other.pass(other.first, lasting_buffer(other), mib, 1);
    const OperationRef operation = start_first_to_second(end, lasting_buffer(end));
    simulator()->reset();
    EXPECT_TRUE(is_lost(end, operation));
    other.channel.close();
    // The call has been made, and in the first process it never returns.
    EXPECT_TRUE(base::Deadline(60s).wait_for([] { return simulator()->calls("cuMemHostUnregister") == 1; }));
  });
}

TEST(WedgingLink, CopyThatCanNeverStartIsLostToo) {
  const auto leave_time_to_meet = [](ChannelOptions& options) {
    shorten_and_record(options);
    options.hang_limit = 2s;
  };
  const auto body = [](End& end) {
    const Buffer& into = lasting_buffer(end);
    const OperationRef send = end.start_send(lasting_buffer(end), mib);
    end.meet();
    const OperationRef receive = end.start_receive(into, mib);
    for (const OperationRef& operation : {send, receive}) EXPECT_TRUE(is_lost(end, operation));
    end.partner.send(reported().size());
    EXPECT_GE(reported().size() + end.partner.receive<std::size_t>(), 1U);
    EXPECT_LE(reported().size(), 1U);
  };
  in_new_processes(body, {.two_gpus = true, .adjust = leave_time_to_meet});
}

TEST(HangingStaging, LosesOnlyTheBufferThatTheCopyUsesAndBlamesNoLink) {
  in_new_processes(
      [](End& end) {
        const OperationRef operation = start_first_to_second(end, lasting_buffer(end));
        EXPECT_TRUE(end.first ? is_lost(end, operation)
                              : fails_with(ErrorKind::closed, "closed", [&] { end.finish(operation); }));
        EXPECT_EQ(reported(), Links{});
      },
      {.two_gpus = true, .force = transfer::Force::staged});
}

}  // namespace
}  // namespace gpupeer::channel

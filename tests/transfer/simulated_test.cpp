#include <thread>

#include "base/deadline.hpp"
#include "transfer/rig.hpp"
#include "transfer/routing/choice_cache.hpp"

// What only the simulator can show: which link was crossed, which calls were made, and what faults do.
namespace gpupeer::transfer {
namespace {

class EngineSimulated : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "needs two simulated GPUs";
    simulator()->reset();
  }
  void TearDown() override {
    if (simulator() != nullptr) simulator()->reset();
  }
  static std::uint64_t crossed(int from, int to) {
    return simulator()->bytes_pushed(from, to) + simulator()->bytes_pulled(from, to);
  }
};

TEST_F(EngineSimulated, ProvenLinkCarriesEveryKindOfGpuMemory) {
  Engine engine({answering(true)});
  for (const Kind kind : {Kind::device, Kind::pool, Kind::vmm}) {
    for (CUcontext context : contexts()) {
      if (!support::supports(0, kind)) continue;
      const TestStream stream(context);
      Transfer transfer(context_of_gpu(1), context_of_gpu(0), mib, kind, kind);
      simulator()->reset();
      EXPECT_TRUE(transfer.run(engine, stream));
      EXPECT_EQ(crossed(0, 1), mib) << support::name_of(kind);
      EXPECT_EQ(engine.route(transfer.dst.at(), transfer.src.at()).kind, RouteKind::direct);
    }
  }
}

TEST_F(EngineSimulated, UnprovenLinkIsAvoidedThoughTheApplicationEnabledIt) {
  const driver::Context zero = driver::create_context(0);
  const driver::Context one = driver::create_context(1);
  for (const auto& [from, to] : {std::pair{zero.get(), one.get()}, {one.get(), zero.get()}}) {
    const driver::ContextScope scope(from);
    cuda().ctx_enable_peer_access(to, 0);
  }
  Engine engine({answering(false)});
  const TestStream stream(zero.get());
  for (CUcontext from : {zero.get(), one.get()}) {
    for (const Kind kind : {Kind::device, Kind::pinned, Kind::pageable}) {
      Transfer transfer(one.get(), from, 2 * mib, Kind::device, kind);
      EXPECT_TRUE(transfer.run(engine, stream));
      transfer.start_batch(engine, stream.get(), 128 * kib);
      stream.wait();
    }
  }
  EXPECT_EQ(crossed(0, 1) + crossed(1, 0), 0U);

  Engine trusting({answering(true)});
  EXPECT_TRUE(Transfer(one.get(), zero.get(), mib).run(trusting, stream));
  EXPECT_EQ(crossed(0, 1), mib);
}

TEST_F(EngineSimulated, BatchSurvivesTheApplicationDisablingPeerAccess) {
  Engine engine({answering(true)});
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), 64 * kib);
  ASSERT_TRUE(transfer.run(engine, stream));
  const driver::ContextScope scope(context_of_gpu(0));
  cuda().ctx_disable_peer_access(context_of_gpu(1));
  transfer.refill();
  transfer.start_batch(engine, stream.get());
  stream.wait();
  EXPECT_TRUE(transfer.arrived());
  EXPECT_EQ(simulator()->calls("cuLaunchKernel"), 1U);
}

TEST_F(EngineSimulated, ACopyWithinAGpuIsMadeThoughItsGraphFails) {
  const TestStream stream;
  const driver::ContextScope scope(context_of_gpu(0));
  for (const char* const call : {"cuGraphCreate", "cuGraphAddKernelNode", "cuGraphInstantiateWithFlags",
                                 "cuGraphExecKernelNodeSetParams", "cuGraphLaunch"}) {
    Engine engine({answering(true)});
    const Transfer transfer(context_of_gpu(0), context_of_gpu(0), kib);
    simulator()->reset();
    simulator()->inject_error(call, 1, CUDA_ERROR_OUT_OF_MEMORY);
    const EndReport report =
        engine.copy_within_gpu({transfer.dst.at(), transfer.src.at(), kib}, {context_of_gpu(0), stream.get()});
    stream.wait();
    EXPECT_TRUE(report.is_expected() && transfer.arrived()) << call;
    EXPECT_EQ(simulator()->calls("cuLaunchKernel"), 1U) << call;
  }
}

TEST_F(EngineSimulated, AKernelWithinAGpuReportsItsStartOnlyOnceItRuns) {
  Engine engine({answering(true)});
  const TestStream stream;
  const driver::ContextScope scope(context_of_gpu(0));
  const Transfer transfer(context_of_gpu(0), context_of_gpu(0), kib);
  ASSERT_TRUE(engine.preload(context_of_gpu(0)));
  const auto copy_from = [&](std::size_t offset) {
    return engine.copy_by_kernel({transfer.dst.at(), transfer.src.at(offset), kib - offset},
                                 {context_of_gpu(0), stream.get()});
  };
  EXPECT_FALSE(copy_from(1));
  Gate gate;
  gate.hold(stream);
  EndReport report = copy_from(0).value();
  EXPECT_FALSE(report.has_finished([] { return false; }));
  EXPECT_TRUE(report.awaits_start());
  gate.open();
  stream.wait();
  EXPECT_TRUE(report.has_finished([] { return false; }));
  EXPECT_FALSE(report.awaits_start());
  EXPECT_TRUE(transfer.arrived());
}

TEST_F(EngineSimulated, AMarkAfterAPauseIsWorthAskingHoweverManyAreUnasked) {
  Engine engine({answering(true)});
  driver::DefaultStream& stream = engine.default_stream_of(context_of_gpu(0));
  const auto mark_after_pause = [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
    return driver::StreamMark(stream);
  };
  for (int marks = 0; marks < 40; ++marks) EXPECT_FALSE(mark_after_pause().is_better_asked_later()) << marks;
  // The end of a long series is noticed within eight marks.
  for (int marks = 0; marks < 100; ++marks) static_cast<void>(driver::StreamMark(stream));
  for (int marks = 0; marks < 7; ++marks) mark_after_pause();
  EXPECT_FALSE(mark_after_pause().is_better_asked_later());
}

TEST_F(EngineSimulated, MarksOfADestroyedContextStayPassedWhileItsDefaultStreamServesAnother) {
  Engine engine({answering(true)});
  driver::Context passing = driver::create_context(0);
  driver::DefaultStream& first = engine.default_stream_of(passing.get());
  const driver::StreamMark old_mark(first);
  EXPECT_FALSE(old_mark.is_known_to_be_passed());
  passing.reset();

  driver::DefaultStream& second = engine.default_stream_of(context_of_gpu(0));
  EXPECT_EQ(&first, &second);
  Gate gate;
  gate.hold(driver::BoundStream{context_of_gpu(0), nullptr});
  const driver::StreamMark new_mark(second);
  EXPECT_TRUE(old_mark.is_passed());
  EXPECT_FALSE(new_mark.is_passed());
  gate.open();
  EXPECT_TRUE(base::Deadline(std::chrono::seconds(60)).wait_for([&] { return new_mark.is_passed(); }));
}

TEST_F(EngineSimulated, StagesWithTheReasonWhenTheLinkCannotBeHad) {
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), mib);
  const auto reason_from = [&](const RouteResolver& resolver) {
    Engine engine({resolver});
    EXPECT_TRUE(transfer.run(engine, stream));
    EXPECT_EQ(crossed(0, 1), 0U);
    return std::string(engine.route(transfer.dst.at(), transfer.src.at()).reason);
  };
  EXPECT_EQ(reason_from([](auto&, auto&) -> links::Choice { throw std::runtime_error("no luck"); }),
            "the link could not be proven: no luck");
  EXPECT_EQ(reason_from(answering(false)), "not proven");
  simulator()->inject_error("cuCtxEnablePeerAccess", 0, CUDA_ERROR_TOO_MANY_PEERS);
  EXPECT_NE(reason_from(answering(true)).find("eight peers"), std::string::npos);
}

TEST_F(EngineSimulated, AsksTheResolverOncePerDirection) {
  int asked = 0;
  Engine engine({[&](auto&, auto&) {
    ++asked;
    return links::Choice{links::Route::direct, "proven"};
  }});
  const TestStream stream;
  for (CUcontext from : {contexts()[0], contexts()[1], contexts()[0]}) {
    EXPECT_TRUE(Transfer(context_of_gpu(1), from, 8).run(engine, stream));
  }
  EXPECT_EQ(asked, 1);
  EXPECT_TRUE(Transfer(contexts()[0], context_of_gpu(1), 8).run(engine, stream));
  EXPECT_EQ(asked, 2);
}

TEST_F(EngineSimulated, AProvisionalChoiceIsAskedForAgainWithoutHoldingCopiesUp) {
  const auto busy = std::make_shared<std::atomic<bool>>(true);
  Engine engine({[busy](auto&, auto&) {
    return *busy ? links::Choice{.reason = "busy", .provisional = true} : links::Choice{links::Route::direct, "proven"};
  }});
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), 8);
  EXPECT_TRUE(transfer.run(engine, stream));
  EXPECT_EQ(crossed(0, 1), 0U);
  *busy = false;
  EXPECT_TRUE(base::Deadline(std::chrono::minutes(1)).wait_for([&] {
    EXPECT_TRUE(transfer.run(engine, stream));
    return crossed(0, 1) > 0;
  }));
}

TEST_F(EngineSimulated, AFaultFoundElsewhereInTheProcessEndsTheDirectRouteAtOnce) {
  bool sound = true;
  Engine engine({[&](auto& src, auto& dst) { return answering(sound)(src, dst); }});
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), 8);
  EXPECT_TRUE(transfer.run(engine, stream));
  sound = false;
  ChoiceCache::invalidate_all();
  EXPECT_TRUE(transfer.run(engine, stream));
  EXPECT_EQ(crossed(0, 1), 8U);
}

TEST_F(EngineSimulated, LargeCopiesOnTheDestinationsStreamArePushedUnlessPullingIsAsFast) {
  for (const bool may_pull : {true, false}) {
    Engine engine({[=](auto&, auto&) { return links::Choice{links::Route::direct, "proven", may_pull}; }});
    const TestStream stream(context_of_gpu(1));
    Transfer transfer(context_of_gpu(1), context_of_gpu(0), 2 * mib);
    simulator()->reset();
    EXPECT_TRUE(transfer.run(engine, stream));
    EXPECT_EQ(simulator()->bytes_pushed(0, 1), may_pull ? 0 : 2 * mib);
  }
}

TEST_F(EngineSimulated, NothingIsCopiedWhereNoRouteIsSound) {
  const RouteResolver broken = [](auto&, auto&) { return links::Choice{links::Route::none, "it corrupts"}; };
  const TestStream stream;
  for (const Force force : {Force::none, Force::staged}) {
    Engine engine({.resolver = broken, .force = force, .stored_resolver = broken});
    for (const Kind kind : {Kind::device, Kind::pinned, Kind::pageable}) {
      const Transfer transfer(context_of_gpu(1), context_of_gpu(0), mib, kind);
      EXPECT_TRUE(fails_with(base::ErrorKind::no_route, "it corrupts", [&] { transfer.start(engine, stream.get()); }));
      EXPECT_TRUE(
          fails_with(base::ErrorKind::no_route, "it corrupts", [&] { transfer.start_batch(engine, stream.get()); }));
    }
  }
}

TEST_F(EngineSimulated, PinsLittleAndAllocatesNothingOncePrepared) {
  const TestStream stream;
  Transfer staged(context_of_gpu(1), context_of_gpu(0), 9 * mib);
  Transfer upload(contexts()[0], contexts()[0], 9 * mib, Kind::device, Kind::pageable);
  Transfer other_context(context_of_gpu(1), contexts()[1], mib);
  const std::uint64_t pinned_before = simulator()->pinned_bytes();
  {
    Engine engine({answering(false)});
    for (const Transfer* transfer : {&staged, &upload, &other_context})
      engine.prepare(transfer->dst.at(), transfer->src.at());
    simulator()->reset();
    for (Transfer* transfer : {&staged, &upload, &other_context}) EXPECT_TRUE(transfer->run(engine, stream));
    staged.start_batch(engine, stream.get());
    stream.wait();
    for (const char* call : {"cuMemAlloc", "cuMemHostAlloc", "cuMemHostRegister", "cuMemCreate", "cuStreamCreate",
                             "cuEventCreate", "cuModuleLoadData"}) {
      EXPECT_EQ(simulator()->calls(call), 0U) << call;
    }
    EXPECT_LE(simulator()->pinned_bytes() - pinned_before, 2 * (128 * mib));
  }
  EXPECT_EQ(simulator()->pinned_bytes(), pinned_before);
}

TEST_F(EngineSimulated, AQuestionThatFailsIsNotTakenForTheEndOfAContext) {
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), mib);
  const std::uint64_t pinned_before = simulator()->pinned_bytes();
  // Each question that two copies ask fails in turn.
  for (int nth = 1, asked = 1; nth <= asked; ++nth) {
    {
      Engine engine({answering(false)});
      simulator()->reset();
      simulator()->inject_error("cuPointerGetAttributes", nth, CUDA_ERROR_OUT_OF_MEMORY);
      for (int copy = 0; copy < 2; ++copy) {
        const auto failed = fails_with(base::ErrorKind::driver, "cuPointerGetAttributes",
                                       [&] { transfer.start(engine, stream.get()); });
        ASSERT_TRUE(failed || failed.message() == did_not_throw) << failed.message();
      }
      stream.wait();
      asked = std::max(asked, static_cast<int>(simulator()->calls("cuPointerGetAttributes")));
      EXPECT_LE(simulator()->calls("cuMemHostRegister") + simulator()->calls("cuMemCreate"), 1U) << nth;
      simulator()->reset();
      EXPECT_TRUE(transfer.run(engine, stream)) << nth;
    }
    ASSERT_EQ(simulator()->pinned_bytes(), pinned_before) << nth;
  }
}

TEST_F(EngineSimulated, CopiesWithoutPinnedMemoryOrAKernel) {
  const TestStream stream;
  for (const char* call : {"cuMemHostRegister", "cuModuleLoadData"}) {
    simulator()->reset();
    simulator()->inject_error(call, 0, CUDA_ERROR_OUT_OF_MEMORY);
    simulator()->inject_error("cuMemCreate", 0, CUDA_ERROR_OUT_OF_MEMORY);
    Engine engine({answering(false)});
    Transfer transfer(context_of_gpu(1), context_of_gpu(0), 5 * mib);
    transfer.start_batch(engine, stream.get(), 200 * kib);
    stream.wait();
    EXPECT_TRUE(transfer.arrived());
    EXPECT_TRUE(transfer.run(engine, stream));
  }
}

TEST_F(EngineSimulated, SimulatorCatchesARemovedSynchronisation) {
  Engine engine({answering(false)});
  const TestStream stream;
  Transfer transfer(context_of_gpu(1), context_of_gpu(0), 4 * mib);
  ASSERT_TRUE(transfer.run(engine, stream));
  simulator()->ignore("cuStreamWaitEvent", 1);
  // The simulator reorders what is queued within some milliseconds, which a starved test may fail to do at first.
  bool caught = false;
  for (int round = 0; round < 20 && !caught; ++round) {
    transfer.refill();
    transfer.start(engine, stream.get());
    for (CUcontext context : contexts()) {
      const driver::ContextScope scope(context);
      test_cuda().ctx_synchronize();
    }
    caught = !transfer.arrived();
  }
  EXPECT_TRUE(caught);
}

TEST(EnginePeerLimit, NinthPeerIsStaged) {
  if (simulator() == nullptr || driver::device_count() < 10) GTEST_SKIP() << "needs ten simulated GPUs";
  Engine engine({answering(true)});
  const TestStream stream;
  for (int gpu = 1; gpu <= 9; ++gpu) {
    Transfer transfer(context_of_gpu(gpu), context_of_gpu(0), kib);
    EXPECT_TRUE(transfer.run(engine, stream));
    EXPECT_EQ(engine.route(transfer.dst.at(), transfer.src.at()).kind,
              gpu <= 8 ? RouteKind::direct : RouteKind::staged);
  }
}

}  // namespace
}  // namespace gpupeer::transfer

#include "transfer/rig.hpp"

namespace gpupeer::transfer {
namespace {

/// Captures what `record` puts on the stream, then runs it. Throws if the capture was spoiled.
void capture_and_launch(
    const TestStream& stream, const std::function<void()>& record, const std::function<void()>& before_launch = [] {}) {
  const driver::ContextScope scope(stream.context());
  test_cuda().stream_begin_capture(stream.get(), CU_STREAM_CAPTURE_MODE_GLOBAL);
  record();
  CUgraph graph = nullptr;
  test_cuda().stream_end_capture(stream.get(), &graph);
  CUgraphExec runnable = nullptr;
  driver::cuda().graph_instantiate_with_flags(&runnable, graph, 0);
  before_launch();
  driver::cuda().graph_launch(runnable, stream.get());
  stream.wait();
  driver::cuda().graph_exec_destroy(runnable);
  driver::cuda().graph_destroy(graph);
}

TEST(EngineCapture, RecordsCopiesAndBatchesToRunLater) {
  Engine engine({});
  const TestStream stream;
  Transfer single(contexts()[0], contexts()[0], mib, Kind::device, Kind::pinned);
  Transfer batch(contexts()[0], contexts()[0], 64 * kib);
  capture_and_launch(
      stream,
      [&] {
        single.start(engine, stream.get());
        batch.start_batch(engine, stream.get());
      },
      [&] {
        single.refill();
        batch.refill();
      });
  EXPECT_TRUE(single.arrived());
  EXPECT_TRUE(batch.arrived());
}

TEST(EngineCapture, AfterPrepareBothDirectionsCanBeCapturedOnEitherGpu) {
  if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "needs two simulated GPUs";
  Engine engine({[](auto&, auto&) { return links::Choice{.route = links::Route::direct, .may_pull = false}; }});
  const Transfer forth(context_of_gpu(1), context_of_gpu(0), mib);
  const Transfer back(context_of_gpu(0), context_of_gpu(1), mib);
  engine.prepare(forth.dst.at(), forth.src.at());
  const TestStream stream;
  capture_and_launch(stream, [&] {
    forth.start(engine, stream.get());
    back.start(engine, stream.get());
  });
  EXPECT_TRUE(forth.arrived());
  EXPECT_TRUE(back.arrived());
}

TEST(EngineCapture, RefusesWhatAGraphCannotHoldAndLeavesTheCaptureValid) {
  Engine engine({.force = Force::staged});
  const TestStream stream;
  const Transfer staged(contexts()[1], contexts()[0], 8 * mib);
  const Transfer pageable(contexts()[0], contexts()[0], 8 * mib, Kind::pageable, Kind::device);
  const Transfer pinned(contexts()[0], contexts()[0], mib, Kind::pinned, Kind::device);
  capture_and_launch(stream, [&] {
    constexpr auto refused = base::ErrorKind::not_capturable;
    EXPECT_TRUE(fails_with(refused, "staged", [&] { staged.start(engine, stream.get()); }));
    EXPECT_TRUE(fails_with(refused, "staged", [&] { staged.start_batch(engine, stream.get()); }));
    EXPECT_TRUE(fails_with(refused, "pageable", [&] { pageable.start(engine, stream.get()); }));
    pinned.start(engine, stream.get());
  });
  EXPECT_TRUE(pinned.arrived());
}

TEST(EngineCapture, FirstUseOnAnotherStreamLeavesTheCaptureValid) {
  Engine engine({.force = Force::staged});
  const TestStream captured;
  const TestStream other;
  const Transfer recorded(contexts()[0], contexts()[0], mib, Kind::pinned, Kind::device);
  const Transfer staged(contexts()[1], contexts()[0], 8 * mib);
  const Transfer batch(contexts()[0], contexts()[0], 64 * kib, Kind::device, Kind::pinned);
  const Transfer small(contexts()[0], contexts()[0], 8, Kind::pageable, Kind::device);
  const Transfer large(contexts()[0], contexts()[0], 4 * mib, Kind::pageable, Kind::device);
  capture_and_launch(captured, [&] {
    recorded.start(engine, captured.get());
    for (const Transfer* transfer : {&small, &staged, &large}) transfer->start(engine, other.get());
    batch.start_batch(engine, other.get());
  });
  other.wait();
  for (const Transfer* transfer : {&recorded, &staged, &batch, &small, &large}) EXPECT_TRUE(transfer->arrived());
}

TEST(EngineCapture, DirectCopyIsCapturedOncePrepared) {
  if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "needs two simulated GPUs";
  Engine engine({answering(true)});
  const TestStream stream;
  const Transfer across(context_of_gpu(1), context_of_gpu(0), mib);
  const Transfer local(contexts()[0], contexts()[0], 8);
  capture_and_launch(stream, [&] {
    EXPECT_TRUE(fails_with(base::ErrorKind::not_capturable, "prepare", [&] { across.start(engine, stream.get()); }));
    local.start(engine, stream.get());
  });
  engine.prepare(across.dst.at(), across.src.at());
  capture_and_launch(stream, [&] { across.start(engine, stream.get()); });
  EXPECT_TRUE(across.arrived());
}

}  // namespace
}  // namespace gpupeer::transfer

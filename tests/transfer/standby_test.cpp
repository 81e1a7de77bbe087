// Kernels that wait for their copies. On the simulator these tests need GPUPEER_SIM_EAGER=1. On a real GPU such a
// kernel may start late or give up early, so they try until one has made its copies.
#include "transfer/rig.hpp"

namespace gpupeer::transfer {
namespace {

using Progress = StandbyKernel::Progress;

std::shared_ptr<StandbyKernel> try_launch(Engine& engine, CUcontext context, Direction direction, std::size_t bytes) {
  auto kernel = engine.reserve_standby(context, {direction, bytes});
  if (kernel) kernel->launch();
  return kernel;
}

void wait_until_started(const StandbyKernel& kernel) {
  for (unsigned& state : std::span(kernel.words().states, kernel.blocks())) {
    while (std::atomic_ref(state).load() == StandbyWords::queued) {
    }
  }
}

class Standby : public testing::Test {
 protected:
  Standby() { engine.preload(context); }

  /// Asks until the pause after an unused kernel is over, and the last kernel has ended.
  std::shared_ptr<StandbyKernel> launch(Direction direction, std::size_t bytes) {
    std::shared_ptr<StandbyKernel> kernel;
    const base::Deadline deadline(std::chrono::seconds(30));
    while (!kernel && !deadline.passed()) kernel = try_launch(engine, context, direction, bytes);
    if (!kernel) throw std::runtime_error("no kernel was launched");
    return kernel;
  }
  void finish(std::shared_ptr<StandbyKernel> kernel) const {
    const driver::BoundStream stream{context, kernel->stream()};
    kernel.reset();
    stream.synchronize();
  }

  /// Returns whether the kernel made them. If it refuses them, it must have written nothing.
  bool try_two_copies(Direction direction, Transfer& all, std::size_t bytes) {
    const std::array copies{Copy{all.dst.at(), all.src.at(), bytes},
                            Copy{all.dst.at(bytes + 20), all.src.at(bytes + 8), bytes}};
    all.refill();
    Bytes expected = noise(all.dst.size(), 0);
    all.dst.write(expected);
    auto kernel = launch(direction, bytes);
    wait_until_started(*kernel);
    const auto number = kernel->start(direction, copies);
    const bool has_copied = number && kernel->wait_for(*number) == Progress::copied;
    // The data must be there as soon as the kernel says so, and not only once it has ended.
    const Bytes found = all.dst.read();
    finish(std::move(kernel));
    if (number && !has_copied) return false;
    for (const Copy& copy : std::span(copies).first(has_copied ? 2 : 0))
      std::memcpy(&expected[copy.dst - all.dst.at()], &all.data[copy.src - all.src.at()], bytes);
    EXPECT_TRUE(found == expected) << bytes;
    return has_copied;
  }

  /// Has a kernel make one short upload, and lets go of it.
  bool make_copy(const std::shared_ptr<StandbyKernel>& kernel) {
    short_upload.refill();
    const auto number =
        kernel->start(Direction::upload, std::array{Copy{short_upload.dst.at(), short_upload.src.at(), kib}});
    const bool has_copied = number && kernel->wait_for(*number) == Progress::copied;
    kernel->dismiss();
    return has_copied;
  }

  CUcontext context = contexts()[0];
  Transfer short_upload{context, context, kib, Kind::device, Kind::pinned};
  Engine engine{{}};
};

TEST_F(Standby, MakesItsCopiesInEitherDirectionAndTouchesNothingElse) {
  for (const Direction direction : {Direction::upload, Direction::download}) {
    const bool uploads = direction == Direction::upload;
    for (const std::size_t bytes : {std::size_t{1}, 4 * kib + 1, 17 * kib + 3, 512 * kib}) {
      Transfer all(context, context, 2 * bytes + 64, uploads ? Kind::device : Kind::pinned,
                   uploads ? Kind::pinned : Kind::device);
      int copied = 0;
      for (int attempt = 0; attempt < 200 && copied < 3; ++attempt)
        copied += try_two_copies(direction, all, bytes) ? 1 : 0;
      EXPECT_EQ(copied, 3) << bytes;
    }
  }
}

TEST_F(Standby, AnUploadThatFollowsAStreamedDownloadGetsItsDataAndNoOlder) {
  const std::size_t longest = simulator() != nullptr ? mib : 4 * mib;
  const int wanted = simulator() != nullptr ? 2 : 40;
  const Buffer host(context, Kind::pinned, StandbyKernel::counts_bytes + longest);
  const CUdeviceptr staged = host.at(StandbyKernel::counts_bytes);
  for (const std::size_t bytes : {384 * kib + 5, longest}) {
    Transfer all(context, context, bytes);
    int made = 0;
    for (int attempt = 0; attempt < 50 * wanted && made < wanted; ++attempt) {
      all.refill();
      host.write(Bytes(StandbyKernel::counts_bytes));
      auto upload = launch(Direction::upload, bytes);
      auto download = launch(Direction::download, bytes);
      wait_until_started(*download);
      const auto uploaded = upload->start_streamed(Direction::upload, {all.dst.at(), staged, bytes}, host.at());
      const auto downloaded = download->start_streamed(Direction::download, {staged, all.src.at(), bytes}, host.at());
      const bool has_copied = uploaded && upload->wait_for(*uploaded) == Progress::copied;
      EXPECT_TRUE(!has_copied || (downloaded && all.arrived())) << bytes;
      made += has_copied ? 1 : 0;
      finish(std::move(upload));
      finish(std::move(download));
    }
    EXPECT_EQ(made, wanted) << bytes;
  }
}

TEST_F(Standby, IsTakenOverWhileItLingersButEndsAfterItsLastOrder) {
  if (simulator() == nullptr) GTEST_SKIP() << "a real kernel lingers for less time than this test's steps take";
  // A busy machine may let a kernel end early.
  unsigned longest_series = 0;
  for (unsigned copy = 0, series = 0; copy < 2000 && (copy < 2 * StandbyWords::most_orders || longest_series < 8);
       ++copy) {
    simulator()->reset();
    const auto kernel = launch(copy % 2 == 0 ? Direction::upload : Direction::download, kib);
    series = simulator()->calls("cuGraphLaunch") == 0 ? series + 1 : 1;
    longest_series = std::max(longest_series, series);
    EXPECT_TRUE(!make_copy(kernel) || short_upload.arrived());
  }
  EXPECT_GE(longest_series, 8U);
  EXPECT_LE(longest_series, StandbyWords::most_orders);
}

TEST_F(Standby, LingersEverMoreSeldomWhileNobodyTakesItOver) {
  if (simulator() == nullptr) GTEST_SKIP() << "the test plays the kernel's part";
  simulator()->ignore("cuGraphLaunch", 1);
  std::vector<int> lingered;
  for (int copy = 0; copy < 30; ++copy) {
    const auto kernel = launch(Direction::upload, kib);
    StandbyWords& words = kernel->words();
    words.states[0] = StandbyWords::running;
    EXPECT_EQ(kernel->start(Direction::upload, std::array{Copy{4096, 65536, kib}}), 1U);
    kernel->dismiss();
    if (words.orders[1][0].words[0] != 0) lingered.push_back(copy);
    words.states[0] = 1;
  }
  simulator()->reset();
  EXPECT_EQ(lingered, (std::vector{0, 2, 6, 14}));
}

TEST_F(Standby, ALingeringKernelWithTooFewBlocksIsNotTakenOver) {
  static_cast<void>(make_copy(launch(Direction::upload, kib)));
  EXPECT_EQ(launch(Direction::upload, mib)->blocks(), StandbyWords::most_blocks);
}

TEST_F(Standby, IsNotLaunchedIfThatWouldLoadTheKernels) {
  Engine unprepared({});
  EXPECT_EQ(try_launch(unprepared, context, Direction::upload, kib), nullptr);
}

TEST_F(Standby, PreloadingSaysWhetherTheKernelsAreLoaded) {
  EXPECT_TRUE(engine.preload(context));
  if (simulator() == nullptr) GTEST_SKIP() << "faults are injected only in the simulator";
  Engine without_compiler({});
  simulator()->inject_error("cuModuleLoadData", 0, CUDA_ERROR_JIT_COMPILER_NOT_FOUND);
  EXPECT_FALSE(without_compiler.preload(context));
  simulator()->reset();
}

TEST_F(Standby, RunsOneKernelAtATimeInEachDirection) {
  const auto uploader = launch(Direction::upload, kib);
  EXPECT_EQ(try_launch(engine, context, Direction::upload, kib), nullptr);
  EXPECT_NE(try_launch(engine, context, Direction::download, kib), nullptr);
}

TEST_F(Standby, TakesNoOrderWhileItIsQueued) {
  const Transfer upload(context, context, kib, Kind::device, Kind::pinned);
  auto kernel = launch(Direction::upload, kib);
  const driver::BoundStream stream{context, kernel->stream()};
  finish(std::move(kernel));
  Gate gate;
  gate.hold(stream);
  kernel = launch(Direction::upload, kib);
  EXPECT_FALSE(kernel->start(Direction::upload, std::array{Copy{upload.dst.at(), upload.src.at(), kib}}));
  kernel.reset();
  // That kernel has yet to read its dismissal, so its words must not be used for another.
  for (int attempt = 0; attempt < 10; ++attempt) {
    kernel = launch(Direction::upload, kib);
    EXPECT_NE(kernel->stream(), stream.stream);
    finish(std::move(kernel));
  }
  gate.open();
  stream.synchronize();
  EXPECT_FALSE(upload.arrived());
}

TEST_F(Standby, IsLaunchedEverMoreSeldomWhileItGoesUnused) {
  std::vector<int> launched;
  for (int attempt = 0; attempt < 30; ++attempt) {
    auto kernel = try_launch(engine, context, Direction::upload, kib);
    if (!kernel) continue;
    launched.push_back(attempt);
    finish(std::move(kernel));
  }
  EXPECT_EQ(launched, (std::vector{0, 2, 6, 14}));
}

TEST_F(Standby, CountsAsUnusedIfItMissesItsLastOrder) {
  const Transfer upload(context, context, kib, Kind::device, Kind::pinned);
  const std::array copy{Copy{upload.dst.at(), upload.src.at(), kib}};
  auto kernel = launch(Direction::upload, kib);
  static_cast<void>(kernel->start(Direction::upload, copy));
  driver::BoundStream{context, kernel->stream()}.synchronize();
  EXPECT_FALSE(kernel->start(Direction::upload, copy));
  kernel.reset();
  EXPECT_EQ(try_launch(engine, context, Direction::upload, kib), nullptr);
}

TEST_F(Standby, ALaunchThatFailsIsNoErrorAndLaterOnesWork) {
  if (simulator() == nullptr) GTEST_SKIP() << "faults are injected only in the simulator";
  for (const char* call : {"cuGraphLaunch", "cuLaunchKernel"})
    simulator()->inject_error(call, 0, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_FALSE(launch(Direction::upload, kib)->start(Direction::upload, std::array{Copy{4096, 65536, kib}}));
  simulator()->reset();
  EXPECT_TRUE(
      base::Deadline(std::chrono::seconds(60)).wait_for([&] { return make_copy(launch(Direction::upload, kib)); }));
}

TEST_F(Standby, WorkOnANonBlockingStreamKeepsAContextFromCountingAsIdle) {
  if (!cuda().ctx_record_event.available()) GTEST_SKIP() << "this driver cannot tell";
  const driver::ContextScope scope(context);
  const TestStream stream;
  Gate gate;
  gate.hold(stream);
  EXPECT_FALSE(driver::all_work_ends_within(std::chrono::milliseconds(10)));
  EXPECT_FALSE(gate.is_open());
  gate.open();
  EXPECT_TRUE(driver::all_work_ends_within(std::chrono::seconds(30)));
}

TEST_F(Standby, SaysThatAnOrderWasMissedOnlyOnceNoBlockIsCopying) {
  auto kernel = launch(Direction::upload, 8 * kib);
  const driver::BoundStream stream{context, kernel->stream()};
  stream.synchronize();  // It gives up, and the test plays its part from here on.
  auto& states = kernel->words().states;
  const std::array copy{Copy{4096, 65536, 8 * kib}};
  EXPECT_FALSE(kernel->start(Direction::upload, copy));
  states[0] = states[1] = StandbyWords::running;
  ASSERT_EQ(kernel->start(Direction::upload, copy), 1U);
  states[0] = 0;
  EXPECT_EQ(kernel->progress(1), Progress::copying);
  states[1] = StandbyWords::running + 1;
  EXPECT_EQ(kernel->progress(1), Progress::incomplete);
  states[0] = 1;
  EXPECT_EQ(kernel->progress(1), Progress::copied);
}

TEST_F(Standby, ThrowsTheErrorOfAKernelThatFails) {
  if (simulator() == nullptr) GTEST_SKIP() << "faults are injected only in the simulator";
  const driver::Context own = driver::create_context(0);
  Engine other({});
  other.preload(own.get());
  const auto kernel = try_launch(other, own.get(), Direction::upload, kib);
  const unsigned number = kernel->start(Direction::upload, std::array{Copy{4096, 65536, kib}}).value();
  EXPECT_TRUE(
      fails_with(base::ErrorKind::driver, "ILLEGAL_ADDRESS", [&] { static_cast<void>(kernel->wait_for(number)); }));
}

TEST_F(Standby, DoesNotReadItsWordsOnceTheyHaveGoneWithTheContext) {
  driver::Context own = driver::create_context(0);
  Engine other({});
  other.preload(own.get());
  const auto kernel = try_launch(other, own.get(), Direction::upload, kib);
  driver::BoundStream{own.get(), kernel->stream()}.synchronize();
  own.reset();
  EXPECT_TRUE(fails_with(base::ErrorKind::closed, "reset", [&] { static_cast<void>(kernel->progress(1)); }));
}

TEST_F(Standby, MakesARoundTripThatBringsBackWhatTheHostWroteMeanwhile) {
  constexpr std::size_t bytes = 1000;
  const Buffer on_gpu(context, Kind::device, bytes);
  const Buffer on_host(context, Kind::pinned, bytes);
  const std::array download{Copy{on_host.at(), on_gpu.at(), bytes}};
  const std::array upload{Copy{on_gpu.at(), on_host.at(), bytes}};
  int made = 0;
  for (unsigned seed = 0; seed < 5000 && made < 10; seed += 2) {
    on_gpu.write(noise(bytes, seed));
    const RoundTrip trip = engine.start_round_trip(download, upload);
    if (!trip || !trip(Direction::download)) continue;
    EXPECT_TRUE(on_host.read() == noise(bytes, seed));
    on_host.write(noise(bytes, seed + 1));
    const bool has_uploaded = trip(Direction::upload);
    EXPECT_TRUE(on_gpu.read() == noise(bytes, has_uploaded ? seed + 1 : seed));
    made += has_uploaded ? 1 : 0;
  }
  if (simulator() == nullptr && made < 10) GTEST_SKIP() << "the GPU is too busy to start kernels at once";
  EXPECT_EQ(made, 10);
}

TEST_F(Standby, MakesNoRoundTripForCopiesThatDoNotSuitAKernel) {
  const Buffer on_gpu(context, Kind::device, mib);
  const Buffer short_one(context, Kind::device, kib);
  const Buffer elsewhere(contexts()[1], Kind::device, mib);
  const Buffer managed(context, Kind::managed, mib);
  const Buffer pinned(context, Kind::pinned, mib);
  const Buffer pageable(context, Kind::pageable, mib);
  const Copy upload{on_gpu.at(), pinned.at(), kib};
  const std::vector<std::vector<Copy>> unsuited{{},
                                                {{on_gpu.at(), pageable.at(), kib}},
                                                {{managed.at(), pinned.at(), kib}},
                                                {{on_gpu.at(), pinned.at(), mib}},
                                                {{short_one.at(), pinned.at(), 2 * kib}},
                                                {upload, {elsewhere.at(), pinned.at(), kib}},
                                                std::vector(StandbyKernel::most_copies + 1, upload)};
  for (const auto& uploads : unsuited) EXPECT_FALSE(engine.start_round_trip({}, uploads));
  EXPECT_TRUE(engine.start_round_trip({}, {&upload, 1}));
}

TEST_F(Standby, AContextThatWasOnlyPreloadedIsNotLostWhenItIsDestroyed) {
  for (const bool is_used : {false, true}) {
    Engine other({});
    driver::Context own = driver::create_context(0);
    other.preload(own.get());
    if (is_used) EXPECT_FALSE(other.has_lost_a_context(own.get()));
    own.reset();
    EXPECT_EQ(other.has_lost_a_context(context), is_used);
  }
}

}  // namespace
}  // namespace gpupeer::transfer

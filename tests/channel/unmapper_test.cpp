// When IPC mappings are closed. The simulator only counts the closes, so the addresses are made up.
#include "channel/copies/unmapper.hpp"

#include "transfer/rig.hpp"

namespace gpupeer::channel {
namespace {

using namespace std::chrono_literals;
using support::simulator;

class Unmapping : public testing::Test {
 protected:
  void SetUp() override {
    if (simulator() == nullptr) GTEST_SKIP() << "needs the simulator";
    simulator()->reset();
    simulator()->ignore("cuIpcCloseMemHandle", 1);
  }
  void TearDown() override {
    if (simulator() != nullptr) simulator()->reset();
  }

  static std::uint64_t closes() { return simulator()->calls("cuIpcCloseMemHandle"); }
  static bool closes_reach(std::uint64_t count) {
    return base::Deadline(60s).wait_for([&] { return closes() == count; });
  }
  /// Waits until the unmapper has looked at the default stream several more times.
  static bool looks_again() {
    const std::uint64_t wanted = simulator()->calls("cuStreamQuery") + 5;
    return base::Deadline(60s).wait_for([&] { return simulator()->calls("cuStreamQuery") >= wanted; });
  }

  const driver::Context context = driver::retain_primary_context(0);
  const driver::BoundStream default_stream{context.get(), nullptr};
  transfer::Engine engine{{}};
  const Unmapper::Mapping small{engine.state_of(context.get()), 1, 8};
};

TEST_F(Unmapping, WaitsForAnIdleDefaultStreamAndAllowsNewMappingsMeanwhileUpToALimit) {
  Unmapper unmapper(1h);
  transfer::Gate gate;
  gate.hold(default_stream);
  EXPECT_TRUE(unmapper.make_way_for_mapping());
  unmapper.close(small);
  EXPECT_TRUE(unmapper.make_way_for_mapping());
  unmapper.close({small.context, 2, Unmapper::most_bytes_put_off});
  EXPECT_FALSE(unmapper.make_way_for_mapping());
  EXPECT_TRUE(looks_again());
  EXPECT_EQ(closes(), 0U);
  gate.open();
  EXPECT_TRUE(closes_reach(2));
  EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return unmapper.make_way_for_mapping(); }));
}

TEST_F(Unmapping, OnceOverdueGoesAheadOnADefaultStreamThatIsBusyButNotOnOneThatIsStuck) {
  Unmapper unmapper(0s);
  transfer::Gate later;
  transfer::Gate earlier;
  earlier.hold(default_stream);
  EXPECT_TRUE(unmapper.make_way_for_mapping());
  for (int count = 0; count < 3; ++count) unmapper.close(small);
  EXPECT_TRUE(looks_again());
  EXPECT_EQ(closes(), 0U);
  later.hold(default_stream);
  earlier.open();
  EXPECT_TRUE(closes_reach(3));
  EXPECT_FALSE(later.is_open());
  later.open();
}

TEST_F(Unmapping, IsOverWhenACallOfTheProgramsCatchesUp) {
  Unmapper unmapper;
  EXPECT_TRUE(unmapper.make_way_for_mapping());
  // The wait is limited, so a busy machine may need several tries. An unmapper that is left alone pauses first, and so
  // is too late.
  std::uint64_t queued = 0;
  EXPECT_TRUE(base::Deadline(60s).wait_for([&] {
    EXPECT_TRUE(closes_reach(queued++));
    unmapper.close(small);
    unmapper.catch_up();
    return closes() == queued;
  }));
}

TEST_F(Unmapping, IsNotPutOffAtTheEnd) {
  Unmapper unmapper(1h);
  transfer::Gate gate;
  gate.hold(default_stream);
  EXPECT_TRUE(unmapper.make_way_for_mapping());
  unmapper.close(small);
  unmapper.finish();
  EXPECT_TRUE(closes_reach(1));
}

TEST_F(Unmapping, LeavesOutTheMappingsOfAContextThatHasGone) {
  {
    Unmapper unmapper;
    EXPECT_TRUE(unmapper.make_way_for_mapping());
    const transfer::ContextStateRef gone = engine.state_of(driver::create_context(0).get());
    unmapper.close({gone, 2, 8});
    unmapper.close(small);
  }
  EXPECT_EQ(closes(), 1U);
}

}  // namespace
}  // namespace gpupeer::channel

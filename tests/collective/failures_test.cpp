#include <gmock/gmock.h>

#include "base/lists.hpp"
#include "collective/ranks.hpp"

namespace gpupeer::collective {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t room = 16 * base::kib;
constexpr Arithmetic float_sum{Encoding::float32, Reduction::sum, 32};

/// Three ranks, with a source and a destination each.
class CollectiveFailure : public testing::Test {
 protected:
  CollectiveFailure() {
    for (unsigned rank = 0; rank < ranks.size(); ++rank)
      buffers.emplace_back(std::make_unique<support::Buffer>(ranks[rank].context(), support::Kind::device, 2 * room))
          ->write(support::Bytes(2 * room));
  }

  [[nodiscard]] Call call_of(unsigned rank, std::size_t bytes, Kind kind = Kind::all_reduce) const {
    return {kind, buffers[rank]->at(room), buffers[rank]->at(), bytes, float_sum};
  }
  void run(unsigned rank, const Call& call) const { ranks[rank].run(call, ranks.stream(rank)); }

  void expect_error(unsigned rank, const char* reason) const {
    EXPECT_THAT([&] { ranks[rank].roster().check(); }, ThrowsMessage<base::Error>(HasSubstr(reason))) << rank;
  }
  /// The rank has failed for this reason, refuses further calls, and has a result that begins with a NaN.
  void expect_failed(unsigned rank, const char* reason) const {
    expect_error(rank, reason);
    EXPECT_THROW(run(rank, call_of(rank, 4)), base::Error) << rank;
    EXPECT_EQ(buffers[rank]->read(room, 4), support::Bytes(4, 0xff)) << rank;
  }

  /// Queues all calls before any can run, since a rank that knows of a failure refuses its call.
  void run_together(const std::vector<Call>& calls) const {
    const Hold hold(ranks, {0, 1, 2});
    for (unsigned rank = 0; rank < calls.size(); ++rank) run(rank, calls[rank]);
  }

  Ranks ranks{3, options_with(tiny, 0)};
  std::vector<std::unique_ptr<support::Buffer>> buffers;
};

using Change = void (*)(Call&);
// NOLINTNEXTLINE(misc-multiple-inheritance): that is how GoogleTest gives a fixture parameters.
class CollectiveMismatch : public CollectiveFailure,
                           public testing::WithParamInterface<std::tuple<std::size_t, Change>> {};

TEST_P(CollectiveMismatch, FailsEveryRank) {
  const auto [bytes, change] = GetParam();
  std::vector calls{call_of(0, bytes), call_of(1, bytes), call_of(2, bytes)};
  change(calls[2]);
  run_together(calls);
  ranks.synchronize();
  for (unsigned rank = 0; rank < 3; ++rank) expect_failed(rank, "and 2 made different calls");
}

INSTANTIATE_TEST_SUITE_P(
    Calls, CollectiveMismatch,
    testing::Combine(testing::Values(64, 4096),
                     testing::Values<Change>([](Call& call) { call.bytes -= 4; },
                                             [](Call& call) { call.bytes = 4096 + 64 - call.bytes; },
                                             [](Call& call) { call.kind = Kind::all_gather; },
                                             [](Call& call) { call.arithmetic.reduction = Reduction::max; },
                                             [](Call& call) { call.arithmetic.encoding = Encoding::signed_integer; })));

TEST_F(CollectiveFailure, APartWhoseLengthTwoRanksDisputeFailsTheThirdToo) {
  std::vector parts(3, std::vector<Part>{{0, 8, 0, 8}, {8, 8, 8, 8}, {16, 8, 16, 8}});
  parts[1][2].send_bytes = 4;
  std::vector<Call> calls;
  for (unsigned rank = 0; rank < 3; ++rank)
    calls.emplace_back(call_of(rank, 0, Kind::all_to_all_v)).parts = parts[rank];
  run_together(calls);
  ranks.synchronize();
  for (unsigned rank = 0; rank < 3; ++rank) expect_failed(rank, "ranks 1 and 2 made different calls");
}

TEST_F(CollectiveFailure, AnAbortEndsTheWaitOfEveryRankWithEitherMethod) {
  for (unsigned rank = 0; rank < 3; ++rank) ranks[rank].use_copy_engines_from(1024);
  for (const unsigned rank : {0, 1}) {
    run(rank, call_of(rank, 8));
    run(rank, call_of(rank, 8192));
  }
  ranks[0].abort();
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) {
    expect_failed(rank, "rank 0 has aborted");
    EXPECT_EQ(buffers[rank]->read(room, 8192), support::Bytes(8192, 0xff));
  }
  EXPECT_THAT([&] { run(2, call_of(2, 8)); }, ThrowsMessage<base::Error>(HasSubstr("rank 0 has aborted")));
}

TEST_F(CollectiveFailure, ARankThatClosesFailsThoseWhoWaitForIt) {
  for (const unsigned rank : {0, 1}) run(rank, call_of(rank, 8192));
  ranks.close(2);
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) expect_failed(rank, "rank 2 has closed");
}

TEST_F(CollectiveFailure, ARankThatRefusesItsCallFailsThoseWhoWaitForIt) {
  run(0, call_of(0, 64));
  ranks[1].roster().stop(Stop::closed);
  EXPECT_THROW(run(2, call_of(2, 64)), base::Error);
  EXPECT_THAT([&] { ranks[2].roster().check(); }, ThrowsMessage<base::Error>(HasSubstr("rank 1 has closed")));
  ranks.synchronize();
  expect_failed(0, "rank 1 has closed");
}

TEST_F(CollectiveFailure, ARankThatClosesAfterItsPartFailsNobody) {
  for (unsigned rank = 0; rank < 3; ++rank) run(rank, call_of(rank, 8192));
  ranks.close(2);
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) EXPECT_NO_THROW(ranks[rank].roster().check());
}

/// A broadcast or a reduce with rank 0 as its root, in which ranks 1 and 2 exchange no data.
// NOLINTNEXTLINE(misc-multiple-inheritance): that is how GoogleTest gives a fixture parameters.
class RootedCollective : public CollectiveFailure, public testing::WithParamInterface<Kind> {
 protected:
  RootedCollective() {
    for (unsigned rank = 0; rank < 3; ++rank) {
      ranks[rank].shard_for_root_from(SIZE_MAX);
      calls.push_back(call_of(rank, room, GetParam()));
    }
  }

  std::vector<Call> calls;
};

TEST_P(RootedCollective, ARankThatNamesAnotherRootFailsEveryRank) {
  calls[2].root = 1;
  run_together(calls);
  ranks.synchronize();
  for (unsigned rank = 0; rank < 3; ++rank) expect_error(rank, "and 2 made different calls");
}

TEST_P(RootedCollective, ARankThatAbortsAfterItHasBegunFailsEveryRank) {
  if (simulator() == nullptr) GTEST_SKIP() << "ranks are left waiting only on the simulator";
  {
    const Hold hold(ranks, {0});
    for (unsigned rank = 0; rank < 3; ++rank) run(rank, calls[rank]);
    EXPECT_FALSE(ranks[2].wait(base::Deadline(200ms)));
    ranks[2].abort();
    EXPECT_TRUE(ranks[2].wait(base::Deadline(60s)));
  }
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) expect_error(rank, "rank 2 has aborted");
}

TEST_P(RootedCollective, ARankThatClosesAfterItsPartFailsNobody) {
  run_together(calls);
  ranks.close(2);
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) EXPECT_NO_THROW(ranks[rank].roster().check());
}

INSTANTIATE_TEST_SUITE_P(Kinds, RootedCollective, testing::Values(Kind::broadcast, Kind::reduce));

TEST_F(CollectiveFailure, AWaitEndsAtTheTimeout) {
  ranks[0].set_limits(100ms);
  for (const unsigned rank : {0, 1}) run(rank, call_of(rank, 64));
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) expect_failed(rank, "rank 0 waited too long for rank");
}

TEST_F(CollectiveFailure, APauseOfTheWholeJobDoesNotCountAsWaiting) {
  ranks[0].set_limits(2s);
  run(0, call_of(0, 64));
  EXPECT_FALSE(ranks[0].wait(base::Deadline(200ms)));
  // NOLINTNEXTLINE(bugprone-command-processor): only another process can let this one continue.
  ASSERT_EQ(std::system("kill -STOP $PPID; sleep 2.1; kill -CONT $PPID"), 0);
  EXPECT_FALSE(ranks[0].wait(base::Deadline(200ms)));
  for (const unsigned rank : {1, 2}) run(rank, call_of(rank, 64));
  ranks.synchronize();
  EXPECT_NO_THROW(ranks[0].roster().check());
}

TEST_F(CollectiveFailure, AFailedKernelHoldsItsStreamUntilTheProgramHasNoticed) {
  ranks[0].set_limits(100ms, 60s);
  run(0, call_of(0, 64));
  const auto has_failed = [&] {
    return testing::Value([&] { ranks[0].roster().check(); }, testing::Throws<base::Error>());
  };
  EXPECT_TRUE(base::Deadline(60s).wait_for(has_failed));
  EXPECT_FALSE(ranks[0].wait(base::Deadline(50ms)));
  ranks[0].abort();
  ranks.synchronize();
  expect_failed(0, "waited too long");
}

TEST_F(CollectiveFailure, ACallThatWasQueuedBehindAFailureIsSpoiledOnEveryLane) {
  ranks[0].set_limits(50ms);
  {
    // The short call fails on one lane, and the long one uses two.
    const Hold hold(ranks, {0});
    run(0, call_of(0, 64));
    run(0, call_of(0, 8192));
  }
  ranks.synchronize();
  EXPECT_EQ(buffers[0]->read(room, 8192), support::Bytes(8192, 0xff));
}

TEST_F(CollectiveFailure, WrongBuffersAreRefused) {
  const driver::ContextScope scope(ranks[1].context());
  const CUdeviceptr start = buffers[1]->at();
  std::array<char, 64> pageable{};
  const auto refused = [](const Call& call, const char* reason) {
    EXPECT_THAT([&] { check_call(call, 1, 3); }, ThrowsMessage<base::Error>(HasSubstr(reason)));
  };
  refused({Kind::all_reduce, start + 4, start, 64}, "overlap");
  refused({Kind::all_gather, start, start, 64}, "overlap");
  refused({Kind::all_reduce, 0, start, 64}, "null");
  refused({Kind::all_reduce, start, start, base::gib}, "has room for");
  refused({Kind::all_reduce, start, driver::to_address(pageable.data()), 64}, "can reach");
  if (driver::device_count() > 1)
    refused({Kind::all_reduce, start, buffers[0]->at(), 64}, "but this rank is on device 1");
  refused({Kind::broadcast, start, start, 64, {}, 3}, "root");
  refused({Kind::all_to_all, start, start, SIZE_MAX / 2}, "too many");
  const std::vector<Part> crossing{{0, 8, 8, 8}, {8, 8, 0, 8}, {16, 8, 16, 8}};
  refused({.kind = Kind::all_to_all_v, .dst = start, .src = start, .parts = crossing}, "overlap");
  EXPECT_NO_THROW(check_call({Kind::reduce, 0, start, 64}, 1, 3));
  EXPECT_NO_THROW(check_call({Kind::broadcast, start, 0, 64}, 1, 3));
}

TEST(CollectiveMeeting, RanksThatDisagreeOrStayAwayAreNamed) {
  const auto failures = [](const std::vector<std::pair<int, int>>& places, std::chrono::milliseconds timeout) {
    const std::string name = fresh_name();
    std::vector<std::future<std::string>> outcomes;
    outcomes.reserve(places.size());
    for (const auto& place : places) {
      outcomes.push_back(std::async(std::launch::async, [&, place]() -> std::string {
        try {
          const Roster roster({name, place.first, place.second}, timeout);
          return "met";
        } catch (const base::Error& error) {
          return error.what();
        }
      }));
    }
    return base::transformed(std::vector{0, 1}, [&](int index) { return outcomes.at(index).get(); });
  };
  EXPECT_THAT(failures({{0, 2}, {1, 3}}, 60s), testing::Each(HasSubstr("as one of 3 ranks, but rank 0 as one of 2")));
  EXPECT_THAT(failures({{0, 3}, {1, 3}, {1, 3}}, 60s), testing::Each(HasSubstr("has rank 1 twice")));
  EXPECT_THAT(failures({{0, 4}, {2, 4}}, 500ms), testing::ElementsAre(HasSubstr("in time: 1, "), HasSubstr("in time")));
}

}  // namespace
}  // namespace gpupeer::collective

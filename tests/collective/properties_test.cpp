#include <rapidcheck/gtest.h>

#include "collective/ranks.hpp"
#include "collective/script.hpp"
#include "collective/trial.hpp"

namespace gpupeer::collective {
namespace {

std::vector<CUcontext> contexts_of(const Ranks& ranks) {
  std::vector<CUcontext> contexts;
  contexts.reserve(ranks.size());
  for (unsigned rank = 0; rank < ranks.size(); ++rank) contexts.push_back(ranks[rank].context());
  return contexts;
}

/// With `streams` of 2, a rank's calls alternate between its streams in an irregular way.
void queue_calls(const Script& script, const Ranks& ranks, unsigned streams) {
  for (unsigned index = 0; index < script.calls(); ++index) {
    for (unsigned rank = 0; rank < ranks.size(); ++rank)
      ranks[rank].run(script.call(index, rank), ranks.stream(rank, (index * index + rank) / 3 % streams));
  }
}

std::vector<Graph> capture_calls(const Script& script, const Ranks& ranks) {
  std::vector<Graph> graphs;
  graphs.reserve(ranks.size());
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    graphs.emplace_back(ranks, rank, [&] {
      for (unsigned index = 0; index < script.calls(); ++index)
        ranks[rank].run(script.call(index, rank), ranks.stream(rank));
    });
  }
  return graphs;
}

/// Runs the script on new data, by the graphs if there are any, and says what was wrong.
std::string run_once(const Script& script, const Script::Data& data, const Ranks& ranks,
                     const std::vector<Graph>& graphs = {}) {
  script.load(data);
  if (graphs.empty()) queue_calls(script, ranks, 2);
  std::ranges::for_each(graphs, &Graph::launch);
  ranks.synchronize();
  try {
    for (unsigned rank = 0; rank < ranks.size(); ++rank) ranks[rank].roster().check();
  } catch (const base::Error& error) {
    return error.what();
  }
  return script.compare(data);
}

void expect_valid(const Script& script, const Ranks& ranks) {
  for (unsigned rank = 0; rank < ranks.size(); ++rank) {
    const driver::ContextScope scope(ranks[rank].context());
    for (unsigned index = 0; index < script.calls(); ++index) check_call(script.call(index, rank), rank, ranks.size());
  }
}

std::uint64_t pick_seed() { return *rc::gen::noShrink(rc::gen::resize(100, rc::gen::arbitrary<std::uint64_t>())); }

RC_GTEST_PROP(CollectiveProperty, EveryCallGivesTheReferencesBitsOnEveryRoute, ()) {
  std::mt19937_64 random(pick_seed());
  const std::array<std::uint64_t, 3> pushes{0, random(), ~std::uint64_t{0}};
  const Ranks ranks(1 + random() % 5, options_with(tiny, pushes.at(random() % 3)));
  // On a real GPU, the copies of ranks that share a context would wait for each other.
  if (simulator() != nullptr && !ranks[0].mailboxes().has_pushes() && ranks.size() > 1 && random() % 2 == 0) {
    for (unsigned rank = 0; rank < ranks.size(); ++rank) ranks[rank].use_copy_engines_from(2000);
  }
  if (random() % 2 == 0) {
    for (unsigned rank = 0; rank < ranks.size(); ++rank) ranks[rank].shard_for_root_from(SIZE_MAX);
  }
  const Script script(random(), contexts_of(ranks), 4, 8192);
  expect_valid(script, ranks);
  RC_ASSERT(run_once(script, script.make_data(1), ranks) == "");
  if (random() % 3 != 0) return;
  const std::vector<Graph> graphs = capture_calls(script, ranks);
  for (const int replay : {2, 3}) RC_ASSERT(run_once(script, script.make_data(replay), ranks, graphs) == "");
}

TEST(CollectivePlan, EveryChunkFitsItsSlotAndTheLongestShortCallIsShort) {
  for (unsigned ranks = 1; ranks <= max_ranks; ++ranks) {
    for (unsigned lanes = 1; lanes <= Tuning().lanes; ++lanes) {
      const Tuning tuning{.lanes = lanes};
      const auto plan_of = [&](std::size_t bytes) {
        return make_plan({Kind::all_to_all, 0, 0, bytes}, {.ranks = ranks}, tuning, 0);
      };
      const std::size_t longest = longest_short_part(ranks, tuning);
      const Plan short_call = plan_of(longest);
      ASSERT_EQ(short_call.protocol, Protocol::low_latency);
      EXPECT_LE(short_call.arguments.chunks, lanes);
      EXPECT_LE(ranks * short_call.arguments.chunk_bytes, low_latency_bytes);
      EXPECT_LE(ranks * short_call.arguments.part_bytes, low_latency_slot_bytes);
      EXPECT_EQ(plan_of(longest + 1).protocol, Protocol::pipelined);
      EXPECT_LE(ranks * plan_of(base::gib).arguments.part_bytes, tuning.slot_bytes);
    }
  }
}

TEST(CollectivePlan, AReduceHalvesItsLanesOnlyWithThreeWritersOrMore) {
  const Tuning tuning{.shard_for_root_from = SIZE_MAX};
  const auto lanes_among = [&](unsigned ranks) {
    return make_plan({Kind::reduce, 0, 0, base::mib}, {.ranks = ranks}, tuning, 0).lanes;
  };
  EXPECT_EQ((std::array{lanes_among(2), lanes_among(3), lanes_among(4)}), (std::array{16U, 16U, 8U}));
}

TEST(CollectivePlan, LeavesOutAFenceOrAWaitOnlyWhereNoDataDependsOnIt) {
  constexpr unsigned ranks = 4;
  unsigned readers = 0;
  unsigned pairs_without_data = 0;
  for (const Kind kind :
       {Kind::all_reduce, Kind::all_gather, Kind::reduce_scatter, Kind::broadcast, Kind::reduce, Kind::all_to_all}) {
    for (const std::size_t shard_for_root_from : {std::size_t{0}, SIZE_MAX}) {
      std::array<Arguments, ranks> all{};
      for (unsigned rank = 0; rank < ranks; ++rank) {
        Arguments common{.rank = rank, .ranks = ranks};
        for (unsigned peer = 0; peer < ranks; ++peer) common.peers[peer].outbox = peer + 1;
        all.at(rank) = make_plan({.kind = kind, .bytes = base::mib, .root = 2}, common,
                                 {.shard_for_root_from = shard_for_root_from}, 0)
                           .arguments;
      }
      const auto sends = [&](unsigned from, unsigned to) {
        return all.at(from).peers[to].send.bytes != 0 || all.at(from).peers[to].gets_result;
      };
      for (unsigned pair = 0; pair < ranks * ranks; ++pair) {
        const unsigned rank = pair / ranks;
        const unsigned peer = pair % ranks;
        if (rank == peer) continue;
        const bool exchanges_no_data = all.at(rank).peers[peer].exchanges_no_data;
        EXPECT_FALSE(all.at(rank).only_reads && sends(rank, peer));
        EXPECT_FALSE(exchanges_no_data && (sends(rank, peer) || sends(peer, rank)));
        readers += all.at(rank).only_reads ? 1 : 0;
        pairs_without_data += exchanges_no_data ? 1 : 0;
      }
    }
  }
  // There are two broadcasts, and one reduce without shards.
  EXPECT_EQ(readers, (3 + 3 + 1) * (ranks - 1));
  EXPECT_EQ(pairs_without_data, 3 * 6U);
}

TEST(Collective, ManyRanksWork) {
  // A real GPU has too few hardware queues for the streams of so many ranks.
  const unsigned size = simulator() != nullptr ? max_ranks : 8;
  const Ranks ranks(size, options_with(tiny, 0x5555'5555'5555'5555), Ranks::Start::tested);
  const Script script(16, contexts_of(ranks), 10, 2048);
  EXPECT_EQ(run_once(script, script.make_data(1), ranks), "");
}

TEST(Collective, RanksThatMayShareAHardwareQueueAllQueueATimedCallBeforeAnyQueuesTheNext) {
  const Ranks ranks(2, options_with(tiny, 0), Ranks::Start::untested, [](unsigned) { return context_of_rank(0); });
  std::array<std::atomic<int>, 2> queued{};
  const auto time_as = [&](unsigned rank) {
    const driver::ContextScope scope(ranks[rank].context());
    Trial trial(ranks[rank], 64);
    const auto run = [&](const Call& call, CUstream stream) {
      if (rank == 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
      EXPECT_GE(queued.at(1 - rank), queued.at(rank));
      ranks[rank].run(call, stream);
      ++queued.at(rank);
    };
    static_cast<void>(trial.time(trial.make_call(Kind::all_reduce, 64), run, 4));
  };
  auto slow = std::async(std::launch::async, time_as, 1);
  time_as(0);
  slow.get();
  EXPECT_EQ(queued[0], 5);
}

// A real GPU runs 100,000 calls in all, with the sizes of the product.
TEST(Collective, StaysRightOverManyMixedCalls) {
  const bool real = simulator() == nullptr;
  const std::array<std::pair<unsigned, std::uint64_t>, 3> groups{{{2, 0}, {4, 0}, {3, ~std::uint64_t{0}}}};
  for (const auto& [size, pushes] : groups) {
    const Ranks ranks(size, options_with({}, pushes), real ? Ranks::Start::tested : Ranks::Start::untested);
    const Script small(size, contexts_of(ranks), real ? 250 : 6, (real ? 28 : 96) * base::kib);
    const std::array data{small.make_data(1), small.make_data(2), small.make_data(3)};
    const std::vector<Graph> graphs = capture_calls(small, ranks);
    for (int round = 0; round < (real ? 134 : 1); ++round)
      ASSERT_EQ(run_once(small, data.at(round % data.size()), ranks, round % 2 == 0 ? graphs : std::vector<Graph>()),
                "")
          << size << " ranks, round " << round;
    if (!real) continue;
    const Script large(size, contexts_of(ranks), 14, 6 * base::mib);
    ASSERT_EQ(run_once(large, large.make_data(1), ranks), "") << size << " ranks, long calls";
  }
}

// Copy engines need a context and a thread for each rank. On one real GPU, those contexts take turns.
TEST(Collective, CopyEnginesStayRightOverManyRounds) {
  const bool real = simulator() == nullptr;
  // The engine keeps its state in them, so they are never destroyed.
  static const std::array contexts{driver::create_context(0).disown(), driver::create_context(0).disown(),
                                   driver::create_context(0).disown()};
  for (const unsigned size : {2, 3}) {
    const Ranks ranks(size, options_with(real ? Tuning() : tiny, 0), Ranks::Start::untested,
                      [](unsigned rank) { return contexts.at(rank); });
    for (unsigned rank = 0; rank < size; ++rank) ranks[rank].use_copy_engines_from(2000);
    const Script script(size, contexts_of(ranks), real ? 10 : 20, real ? 7 * base::mib : 32 * base::kib);
    const Script::Data data = script.make_data(1);
    script.load(data);
    std::vector<std::jthread> threads;
    threads.reserve(size);
    for (unsigned rank = 0; rank < size; ++rank) {
      threads.emplace_back([&, rank] {
        for (unsigned index = 0; index < script.calls(); ++index)
          ranks[rank].run(script.call(index, rank), ranks.stream(rank));
      });
    }
    threads.clear();
    ranks.synchronize();
    EXPECT_EQ(script.compare(data), "") << size << " ranks";
  }
}

TEST(Collective, HalvesAreRoundedOnceAndNansAreKeptOrIgnored) {
  const Ranks ranks(3, options_with(tiny, 0));
  const auto reduced = [&](Encoding encoding, Reduction reduction, std::array<std::uint16_t, 3> values) {
    const support::Buffer buffer(ranks[0].context(), support::Kind::pinned, sizeof values);
    std::memcpy(buffer.pointer(), values.data(), sizeof values);
    for (unsigned rank = 0; rank < 3; ++rank)
      ranks[rank].run({Kind::all_reduce, buffer.at(2UL * rank), buffer.at(2UL * rank), 2, {encoding, reduction, 16}},
                      ranks.stream(rank));
    ranks.synchronize();
    std::memcpy(values.data(), buffer.pointer(), sizeof values);
    EXPECT_TRUE(values[0] == values[1] && values[1] == values[2]);
    return values[0];
  };
  // 2048 + 1 + 1, and 256 + 1 + 1. Rounding after each addition would lose both ones.
  EXPECT_EQ(reduced(Encoding::float16, Reduction::sum, {0x6800, 0x3c00, 0x3c00}), 0x6801);
  EXPECT_EQ(reduced(Encoding::bfloat16, Reduction::sum, {0x4380, 0x3f80, 0x3f80}), 0x4381);
  // The average of the largest numbers does not overflow, although their sum does.
  EXPECT_EQ(reduced(Encoding::float16, Reduction::average, {0x7bff, 0x7bff, 0x7bff}), 0x7bff);
  EXPECT_EQ(reduced(Encoding::float16, Reduction::sum, {0x7bff, 0x7bff, 0}), 0x7c00);
  EXPECT_EQ(reduced(Encoding::float16, Reduction::sum, {1, 2, 0x8001}), 2);
  EXPECT_GT(reduced(Encoding::bfloat16, Reduction::sum, {0x3f80, 0x7fc0, 0}) & 0x7fff, 0x7f80);
  EXPECT_GT(reduced(Encoding::float16, Reduction::sum, {0x7c00, 0xfc00, 0}) & 0x7fff, 0x7c00);
  EXPECT_EQ(reduced(Encoding::float16, Reduction::max, {0x7e00, 0x3c00, 0xbc00}), 0x3c00);
}

// The two long calls have the same stamp, and the short ones between them overwrite only the first packet.
TEST(Collective, AShortCallIgnoresThePacketsOfAnEarlierRoundOfStamps) {
  constexpr std::size_t bytes = 256;
  const Ranks ranks(2, options_with(tiny, 0));
  const support::Buffer buffer(ranks[0].context(), support::Kind::pinned, 2 * bytes);
  const auto broadcast = [&](unsigned rank, std::size_t length) {
    ranks[rank].run({Kind::broadcast, buffer.at(rank * bytes), buffer.at(), length}, ranks.stream(rank));
  };
  for (const int round : {1, 2, 3}) {
    std::memset(buffer.pointer(), round, bytes);
    {
      const Hold hold(ranks, {0});
      for (const unsigned rank : {0, 1}) broadcast(rank, bytes);
      EXPECT_FALSE(ranks[1].wait(base::Deadline(std::chrono::milliseconds(30))));
    }
    for (int call = 1; call < 256; ++call) {
      for (const unsigned rank : {0, 1}) broadcast(rank, 4);
    }
    ranks.synchronize();
    EXPECT_EQ(buffer.read(bytes, bytes), support::Bytes(bytes, round));
  }
}

TEST(CollectiveOrder, ACallReturnsWhileItsStreamAndItsPeersAreHeldUp) {
  const Ranks ranks(2, options_with(tiny, 0));
  const Script script(7, contexts_of(ranks), 8, 8192);
  const Script::Data data = script.make_data(1);
  script.load(data);
  {
    const Hold hold(ranks, {1});
    queue_calls(script, ranks, 2);
    EXPECT_FALSE(ranks[0].wait(base::Deadline(std::chrono::milliseconds(50))));
  }
  ranks.synchronize();
  EXPECT_EQ(script.compare(data), "");
}

TEST(CollectiveOrder, AReplayAndACallInOppositeOrdersFailRatherThanMixTheirData) {
  const Ranks ranks(2, options_with(tiny, 0));
  const Script captured(1, contexts_of(ranks), 3, 8192);
  const Script direct(1, contexts_of(ranks), 3, 8192);
  const std::array data{captured.make_data(1), direct.make_data(2)};
  captured.load(data[0]);
  direct.load(data[1]);
  const std::vector<Graph> graphs = capture_calls(captured, ranks);
  // The calls have the same shapes, and the ranks run them in opposite orders.
  const auto queue_direct = [&](unsigned rank) {
    for (unsigned index = 0; index < direct.calls(); ++index)
      ranks[rank].run(direct.call(index, rank), ranks.stream(rank));
  };
  {
    const Hold hold(ranks, {0});
    graphs[0].launch();
    queue_direct(0);
    queue_direct(1);
    graphs[1].launch();
  }
  ranks.synchronize();
  for (const unsigned rank : {0, 1}) EXPECT_THROW(ranks[rank].roster().check(), base::Error);
}

TEST(CollectiveOrder, AGroupThatOrdersReplaysRunsOneBetweenTheCallsOfAnotherStream) {
  Options options = options_with(tiny, 0);
  options.orders_replays = true;
  const Ranks ranks(2, options);
  const std::array scripts{Script(1, contexts_of(ranks), 2, 8192), Script(2, contexts_of(ranks), 2, 8192),
                           Script(3, contexts_of(ranks), 2, 8192)};
  const std::array data{scripts[0].make_data(1), scripts[1].make_data(2), scripts[2].make_data(3)};
  for (unsigned index = 0; index < 3; ++index) scripts.at(index).load(data.at(index));
  const std::vector<Graph> graphs = capture_calls(scripts[1], ranks);
  {
    // Without the ordering, rank 0 would run its replay last and rank 1 would run it first.
    const Hold hold(ranks, {0});
    for (const unsigned rank : {0, 1}) {
      const auto queue = [&](const Script& script) {
        for (unsigned index = 0; index < script.calls(); ++index)
          ranks[rank].run(script.call(index, rank), ranks.stream(rank, 1));
      };
      queue(scripts[0]);
      graphs[rank].launch();
      queue(scripts[2]);
    }
    EXPECT_FALSE(ranks[1].wait(base::Deadline(std::chrono::milliseconds(50))));
  }
  ranks.synchronize();
  for (unsigned index = 0; index < 3; ++index) EXPECT_EQ(scripts.at(index).compare(data.at(index)), "");
}

}  // namespace
}  // namespace gpupeer::collective

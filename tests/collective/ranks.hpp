#pragma once

#include <unistd.h>

#include <cstdlib>
#include <future>

#include "collective/join.hpp"
#include "transfer/rig.hpp"

// These tests run unchanged on the simulator and on real GPUs. Ranks take the GPUs in turn, so they may share one.
namespace gpupeer::collective {

using transfer::simulator;

// More hardware queues make it less likely that one rank's graph is queued behind another's that waits for it.
inline const int has_more_queues = ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);

/// So small that a few kilobytes use every protocol and wrap around the slots.
inline constexpr Tuning tiny{.lanes = 2,
                             .senders = 32,
                             .receivers = 64,
                             .slot_bytes = 1024,
                             .low_latency_limit = 600,
                             .steps = 2,
                             .least_step = 256,
                             .shard_from = 1500};

/// `pushes` says for each ordered pair of GPUs, by its hash, whether the link is proven. Without any, all is staged.
inline Options options_with(const Tuning& tuning, std::uint64_t pushes) {
  const auto resolver = [=](const std::string& src, const std::string& dst, pid_t /*peer*/) {
    const bool direct = (pushes >> std::hash<std::string>()(src + dst) % 64 & 1) != 0;
    return links::Choice{direct ? links::Route::direct : links::Route::staged, direct ? "proven" : "not proven"};
  };
  return {.links = {resolver, pushes == 0 ? transfer::Force::staged : transfer::Force::none},
          .timeout = std::chrono::seconds(simulator() != nullptr ? 60 : 10),
          .tuning = tuning};
}

inline transfer::Engine& engine() {
  static auto* const one = new transfer::Engine({transfer::answering(simulator() != nullptr)});
  return *one;
}

inline CUcontext context_of_rank(unsigned rank) {
  static const auto count = static_cast<unsigned>(driver::device_count());
  return transfer::context_of_gpu(static_cast<int>(rank % count));
}

inline std::string fresh_name() {
  static std::atomic<int> groups = 0;
  return fmt::format("test/{}/{}", ::getpid(), ++groups);
}

/// All ranks of a group, each with two streams.
class Ranks {
 public:
  enum class Start { untested, tested };

  Ranks(unsigned size, const Options& options, Start start = Start::untested,
        const std::function<CUcontext(unsigned rank)>& context_of = context_of_rank) {
    const std::string name = fresh_name();
    std::vector<std::future<std::unique_ptr<Communicator>>> joining;
    for (unsigned rank = 0; rank < size; ++rank) {
      streams_.push_back({transfer::TestStream(context_of(rank)), transfer::TestStream(context_of(rank))});
      joining.push_back(std::async(std::launch::async, [&, rank] {
        const driver::ContextScope scope(context_of(rank));
        const Identity identity{name, static_cast<int>(rank), static_cast<int>(size)};
        return start == Start::tested ? join(identity, engine(), options)
                                      : std::make_unique<Communicator>(identity, engine(), options);
      }));
    }
    for (const auto& rank : joining) rank.wait();
    for (auto& rank : joining) members_.push_back(rank.get());
  }

  [[nodiscard]] unsigned size() const { return members_.size(); }
  Communicator& operator[](unsigned rank) const { return *members_.at(rank); }
  [[nodiscard]] CUstream stream(unsigned rank, unsigned which = 0) const { return streams_.at(rank).at(which).get(); }
  void close(unsigned rank) { members_.at(rank).reset(); }

  void synchronize() const {
    for (const auto& pair : streams_) std::ranges::for_each(pair, &transfer::TestStream::wait);
  }

 private:
  std::vector<std::array<transfer::TestStream, 2>> streams_;
  std::vector<std::unique_ptr<Communicator>> members_;
};

/// Holds up the first stream of some ranks for as long as it lives.
class Hold {
 public:
  Hold(const Ranks& ranks, const std::vector<unsigned>& held) {
    const std::shared_future<void> released = release_.get_future();
    const auto wait = [](void* future) {
      std::unique_ptr<std::shared_future<void>>(static_cast<std::shared_future<void>*>(future))->wait();
    };
    for (const unsigned rank : held) {
      const driver::ContextScope scope(ranks[rank].context());
      test_cuda().launch_host_func(ranks.stream(rank), wait, new std::shared_future(released));
    }
  }

 private:
  std::promise<void> release_;  ///< Destroying it ends the waits.
};

/// What `queue` puts on a rank's first stream, as a graph.
class Graph {
 public:
  template <class Queue>
  Graph(const Ranks& ranks, unsigned rank, Queue queue) : context_(ranks[rank].context()), stream_(ranks.stream(rank)) {
    const driver::ContextScope scope(context_);
    CUgraph graph = nullptr;
    test_cuda().stream_begin_capture(stream_, CU_STREAM_CAPTURE_MODE_GLOBAL);
    queue();
    test_cuda().stream_end_capture(stream_, &graph);
    CUgraphExec executable = nullptr;
    driver::cuda().graph_instantiate_with_flags(&executable, graph, 0);
    executable_.reset(executable, [](CUgraphExec done) { driver::cuda().graph_exec_destroy.attempt(done); });
    driver::cuda().graph_destroy(graph);
  }

  void launch() const {
    const driver::ContextScope scope(context_);
    driver::cuda().graph_launch(executable_.get(), stream_);
  }

 private:
  CUcontext context_;
  CUstream stream_;
  std::shared_ptr<CUgraphExec_st> executable_;
};

}  // namespace gpupeer::collective

// Times the collectives through host memory, beside NCCL if a library is named. The ranks are threads, and take the
// GPUs in turn. Every result that is timed is also checked.
//
// With NCCL_GRAPH_MIXING_SUPPORT=1, gpupeer orders the replays of graphs as NCCL and `--fast=nccl` do by default.
//
// usage: collective-bench RANKS [libnccl.so.2]
//        collective-bench RANKS --tunings LANES,SENDERS,RECEIVERS,SLOT_KIB,LOW_LATENCY_KIB,STEPS,STEP_KIB,SHARD_KIB ...
#include <dlfcn.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "base/lists.hpp"
#include "base/text.hpp"
#include "collective/join.hpp"
#include "collective/trial.hpp"
#include "driver/context.hpp"
#include "nccl/library.hpp"
#include "support/test_cuda.hpp"

namespace {

using namespace gpupeer;
using base::kib, base::mib, collective::Call, collective::Kind, collective::Trial;

/// Up to this size a call is shorter than its launch, so it is timed in a graph.
constexpr std::size_t graph_limit = 256 * kib;

/// The median time of a call in microseconds. It is negative if the result was wrong.
double measure(Trial& trial, const Call& call, const Trial::Run& run) {
  if (!trial.gives_right_result(call, run)) return -1;
  Trial::Run timed = run;
  int calls = 1;
  CUgraphExec executable = nullptr;
  if (call.bytes <= graph_limit) {
    calls = 50;
    const driver::Stream capturing = driver::make_stream();
    CUgraph graph = nullptr;
    test_cuda().stream_begin_capture(capturing.get(), CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
    for (int i = 0; i < calls; ++i) run(call, capturing.get());
    test_cuda().stream_end_capture(capturing.get(), &graph);
    driver::cuda().graph_instantiate_with_flags(&executable, graph, 0);
    timed = [&](const Call& /*call*/, CUstream stream) { driver::cuda().graph_launch(executable, stream); };
  }
  const auto repeats = static_cast<int>(std::clamp<std::size_t>(128 * mib / calls / call.bytes, 1, calls > 1 ? 8 : 20));
  std::array<double, 3> seconds{};
  for (double& sample : seconds) sample = trial.time(call, timed, repeats) / calls;
  std::ranges::sort(seconds);
  return seconds[1] * 1e6;
}

template <class Work>
void on_every_rank(int ranks, const collective::Tuning& tuning, Work work) {
  static auto* const engine = new transfer::Engine({transfer::nothing_known});
  static int groups = 0;
  const std::string name = fmt::format("bench/{}/{}", ::getpid(), ++groups);
  const auto as_rank = [&](int rank) {
    const driver::ContextScope scope(driver::retain_primary_context(rank % driver::device_count()).disown());
    const collective::Options options{.links = {.force = transfer::Force::staged},
                                      .timeout = std::chrono::seconds(10),
                                      .tuning = tuning,
                                      .orders_replays = base::setting("NCCL_GRAPH_MIXING_SUPPORT") == "1"};
    const auto group = collective::join({name, rank, ranks}, *engine, options);
    work(*group, rank);
  };
  std::vector<std::future<void>> threads;
  threads.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) threads.push_back(std::async(std::launch::async, as_rank, rank));
  for (auto& thread : threads) thread.get();
}

void compare(int ranks, const char* nccl_path) {
  const nccl::Library library(nccl_path != nullptr ? ::dlopen(nccl_path, RTLD_NOW) : nullptr);
  std::vector<nccl::Comm> comms(ranks);
  std::vector<int> devices(ranks);
  for (int rank = 0; rank < ranks; ++rank) devices[rank] = rank % driver::device_count();
  if (nccl_path != nullptr)
    library.call("ncclCommInitAll", comms.data(), ranks, static_cast<const int*>(devices.data()));
  on_every_rank(ranks, {}, [&](collective::Communicator& group, int rank) {
    Trial trial(group, 256 * mib);
    const auto by_nccl = [&](const Call& call, CUstream stream) { library.run(call, comms[rank], stream); };
    constexpr std::array names{"all-reduce", "all-gather", "reduce-scatter", "broadcast", "reduce", "all-to-all"};
    for (std::size_t index = 0; index < names.size(); ++index) {
      const auto kind = static_cast<Kind>(index);
      for (std::size_t bytes = 256; bytes <= (kind == Kind::all_reduce ? 256 : 16) * mib; bytes *= 4) {
        const Call call = trial.make_call(kind, bytes);
        const double ours = measure(trial, call, trial.run_by_gpupeer());
        const double theirs = library.has(kind) ? measure(trial, call, by_nccl) : 0;
        if (rank != 0) continue;
        fmt::print("{} ranks {:14} {:9} B: gpupeer {:8.1f} us, NCCL {:8.1f} us, ratio {:.2f}\n", ranks, names.at(index),
                   bytes, ours, theirs, theirs / ours);
        std::fflush(stdout);
      }
    }
    group.roster().barrier();
  });
}

void try_tuning(int ranks, const std::string& text) {
  const auto numbers = base::transformed(
      base::split(text, ','), [](std::string_view word) { return base::parse_number<unsigned>(word).value(); });
  const collective::Tuning tuning{numbers.at(0),       numbers.at(1), numbers.at(2),       numbers.at(3) * kib,
                                  numbers.at(4) * kib, numbers.at(5), numbers.at(6) * kib, numbers.at(7) * kib};
  on_every_rank(ranks, tuning, [&](collective::Communicator& group, int rank) {
    Trial trial(group, 64 * mib);
    std::string line = fmt::format("{:28}", text);
    for (std::size_t bytes = 4 * kib; bytes <= 64 * mib; bytes *= 4)
      line += fmt::format(" {:7.1f}", measure(trial, trial.make_call(Kind::all_reduce, bytes), trial.run_by_gpupeer()));
    if (rank == 0) fmt::print("{}\n", line);
    std::fflush(stdout);
    group.roster().barrier();
  });
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  const int ranks = std::stoi(words.at(0));
  // This makes it less likely that ranks share a hardware queue, where their graphs would hold each other up.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
  if (words.size() > 1 && words[1] == "--tunings") {
    fmt::print("All-reduce among {} ranks, in microseconds, at 4 KiB and each fourfold up to 64 MiB\n", ranks);
    for (const std::string& tuning : std::span(words).subspan(2)) try_tuning(ranks, tuning);
  } else {
    compare(ranks, words.size() > 1 ? words[1].c_str() : nullptr);
  }
  return 0;
} catch (const std::exception& error) {
  fmt::print(stderr, "collective-bench: {}\n", error.what());
  return 1;
}

#include "measure/bench/worker/all_reduce_timer.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <future>

#include "collective/join.hpp"
#include "collective/trial.hpp"
#include "driver/context.hpp"
#include "nccl/library.hpp"

namespace gpupeer::measure {
namespace {

/// The installed NCCL, with a communicator for each rank. They last until the worker ends.
struct Rival {
  Rival(const AllReduceWorkload& workload, const std::vector<int>& devices)
      : library(open(workload)), comms(devices.size()) {
    library.call("ncclCommInitAll", comms.data(), static_cast<int>(devices.size()), devices.data());
  }

  static void* open(const AllReduceWorkload& workload) {
    if (workload.keeps_nccl_off_p2p) ::setenv("NCCL_P2P_DISABLE", "1", 1);
    void* const handle = ::dlopen(guard::nccl::soname, RTLD_NOW);
    if (handle == nullptr) throw CannotTest("libnccl.so.2 was not found; put its folder in LD_LIBRARY_PATH");
    return handle;
  }

  nccl::Library library;
  std::vector<nccl::Comm> comms;
};

/// Pushes go only over the links that the supervisor has proven.
transfer::RouteResolver resolver_for(const AllReduceWorkload& workload) {
  return [&workload](const std::string& src, const std::string& dst) {
    const auto joins_them = [&](std::array<int, 2> link) {
      return workload.uuids.at(link[0]) == src && workload.uuids.at(link[1]) == dst;
    };
    return links::Choice{std::ranges::any_of(workload.proven_links, joins_them) ? links::Route::direct
                                                                                : links::Route::staged};
  };
}

/// Every rank gets the same reply.
Reply time_as_rank(collective::Communicator& group, const AllReduceWorkload& workload,
                   const std::optional<Rival>& rival) {
  constexpr unsigned usual_samples = 5;
  const Method& method = workload.method;
  collective::Trial trial(group, workload.sizes.back());
  collective::Trial::Run run = trial.run_by_gpupeer();
  if (rival) {
    run = [&](const collective::Call& call, CUstream stream) {
      rival->library.run(call, rival->comms.at(group.roster().rank()), stream);
    };
  }
  Reply reply;
  for (const std::uint64_t bytes : workload.sizes) {
    const collective::Call call = trial.make_call(collective::Kind::all_reduce, bytes);
    if (method.check && !trial.gives_right_result(call, run))
      return reply_with(machine::Result::wrong_data, fmt::format("an all-reduce of {} bytes gave a wrong sum", bytes));
    const auto repeats =
        method.repeats != 0 ? method.repeats : std::clamp<std::uint64_t>(64 * base::mib / bytes, 1, 32);
    std::vector<double>& samples = reply.groups.emplace_back().samples;
    while (samples.size() < (method.samples != 0 ? method.samples : usual_samples))
      samples.push_back(trial.time(call, run, static_cast<int>(repeats)));
  }
  reply.payload = group.copy_engines_from() ? "kernels and copy engines" : "kernels";
  if (rival) {
    const int version = rival->library.version();
    reply.payload = fmt::format("version {}.{}.{}", version / 10'000, version / 100 % 100, version % 100);
  } else {
    reply.payload += fmt::format(" on up to {} multiprocessors", group.tuning().lanes);
  }
  return reply;
}

Reply time_on_all_ranks(const AllReduceWorkload& workload) {
  // This makes it less likely that two ranks on one GPU share a hardware queue.
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  std::vector<int> devices;
  for (const std::string& uuid : workload.uuids) {
    const auto device = driver::find_device(uuid);
    if (!device) throw CannotTest(fmt::format("CUDA does not give {} to the worker", uuid));
    devices.push_back(*device);
  }
  std::optional<Rival> rival;
  if (workload.by_nccl) rival.emplace(workload, devices);
  std::vector<driver::Context> contexts;
  contexts.reserve(devices.size());
  for (const int device : devices) contexts.push_back(driver::retain_primary_context(device));

  // With NCCL, the group only keeps the ranks in step.
  const auto force =
      workload.by_nccl || workload.proven_links.empty() ? transfer::Force::staged : transfer::Force::none;
  const transfer::RouteResolver resolver = resolver_for(workload);
  transfer::Engine engine({.resolver = resolver, .calibrate = false});
  const collective::Options options{
      .links = {[&](const std::string& src, const std::string& dst, pid_t /*peer*/) { return resolver(src, dst); },
                force},
      .timeout = collective::trial_timeout,
      .has_own_thread = true};
  const std::string name = fmt::format("bench/{:x}/{}", group::host_identity(), ::getpid());
  const auto as_rank = [&](int rank) {
    const driver::ContextScope scope(contexts[rank].get());
    return time_as_rank(*collective::join({name, rank, static_cast<int>(devices.size())}, engine, options), workload,
                        rival);
  };
  std::vector<std::future<Reply>> ranks;
  ranks.reserve(devices.size());
  for (int rank = 0; rank < std::ssize(devices); ++rank) ranks.push_back(std::async(std::launch::async, as_rank, rank));
  return ranks.front().get();
}

}  // namespace

Reply time_all_reduce(const AllReduceWorkload& workload, const Watchdog& watchdog) {
  // The ranks limit their own waits, so this is for a hang in the driver or while NCCL starts.
  const unsigned passes = std::max(workload.method.samples, 5U) * std::max(workload.method.repeats, 1U);
  const auto grace = 4 * collective::trial_timeout + passes * std::chrono::seconds(1);
  Reply reply;
  try {
    watchdog.during("the all-reduce ran", [&] { reply = time_on_all_ranks(workload); }, grace);
  } catch (const base::Error& error) {
    using enum base::ErrorKind;
    if (error.kind() == no_route) return reply_with(machine::Result::wrong_data, error.what());
    if (error.kind() == timeout || error.kind() == buffer_lost) return reply_with(machine::Result::hang, error.what());
    if (workload.by_nccl) throw CannotTest(error.what());
    throw;
  }
  return reply;
}

}  // namespace gpupeer::measure

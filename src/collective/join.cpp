#include "collective/join.hpp"

#include <algorithm>
#include <cstdio>

#include "collective/trial.hpp"

namespace gpupeer::collective {
namespace {

using base::ErrorKind;

void require_right_result(Trial& trial, const Call& call) {
  if (!trial.gives_right_result(call, trial.run_by_gpupeer()))
    base::fail(ErrorKind::no_route, "a test of the group delivered wrong data");
}

std::size_t long_call_bytes(const Tuning& tuning) { return tuning.lanes * tuning.least_step * (slot_count + 1); }

/// Each protocol runs on as many lanes as it ever uses, and for long enough to use each slot a second time.
void check_protocols(Communicator& communicator) {
  const Tuning& tuning = communicator.tuning();
  const std::size_t ranks = communicator.roster().size();
  const std::size_t short_call = std::min(longest_short_part(ranks, tuning), tuning.shard_from - 1) / 4 * 4;
  const std::size_t long_call = long_call_bytes(tuning);
  Trial trial(communicator, std::max(long_call, short_call));
  for (int repeat = 0; repeat < 3; ++repeat) require_right_result(trial, trial.make_call(Kind::all_reduce, short_call));
  require_right_result(trial, trial.make_call(Kind::all_reduce, long_call));
  require_right_result(trial, trial.make_call(Kind::all_to_all, long_call / ranks / 4 * 4));
}

/// The GPUs that this rank's pushes do not reach intact. In an all-to-all, each part of a result has crossed one link.
std::vector<std::string> find_corrupted_readers(Communicator& communicator) {
  const Roster& roster = communicator.roster();
  const std::size_t part = long_call_bytes(communicator.tuning());
  Trial trial(communicator, part * roster.size());
  const auto wrong_parts = trial.wrong_parts_of(trial.make_call(Kind::all_to_all, part), trial.run_by_gpupeer());
  std::vector<std::string> gpus;
  for (unsigned reader = 0; reader < roster.size(); ++reader) {
    const bool is_pushed = communicator.mailboxes().route_to(reader).kind == transfer::RouteKind::direct;
    if (is_pushed && (wrong_parts[reader] >> roster.rank() & 1U) != 0) gpus.push_back(communicator.gpus()[reader]);
  }
  return gpus;
}

/// Finds the least size from which copy engines are clearly faster, if any. Both give the same bits, so the choice need
/// not be remembered.
void race_copy_engines(Communicator& communicator) {
  constexpr double margin = 1.1;
  constexpr int repeats = 2;
  const Tuning& tuning = communicator.tuning();
  const std::size_t ranks = communicator.roster().size();
  const std::size_t most = 2 * tuning.slot_bytes * tuning.lanes * slot_count;
  Trial trial(communicator, most);
  std::optional<std::size_t> least_won;
  for (std::size_t part = most / ranks; part >= tuning.slot_bytes; part /= 4) {
    // Copy engines gain least at an all-reduce. Among more than two ranks, its part is one rank's shard.
    const std::size_t whole_part = part / 4 * 4;
    const Call call = trial.make_call(Kind::all_reduce, ranks > 2 ? whole_part * ranks : whole_part);
    communicator.use_copy_engines_from(std::nullopt);
    const double by_kernels = trial.time(call, trial.run_by_gpupeer(), repeats);
    communicator.use_copy_engines_from(whole_part);
    if (trial.time(call, trial.run_by_gpupeer(), repeats) * margin >= by_kernels) break;
    require_right_result(trial, call);
    least_won = whole_part;
  }
  communicator.use_copy_engines_from(least_won);
}

/// Finds the least size from which a reduce is faster in shards. Those relieve the root's link, but move more data in
/// all, which loses where the ranks share a link. Both ways give the same bits.
void race_shards_for_root(Communicator& communicator) {
  constexpr int repeats = 4;
  constexpr std::size_t never = SIZE_MAX;
  const std::size_t least = communicator.tuning().shard_from;
  const std::size_t most = 16 * least;
  Trial trial(communicator, most);
  std::size_t least_won = never;
  for (std::size_t bytes = most; bytes >= least; bytes /= 4) {
    const Call call = trial.make_call(Kind::reduce, bytes);
    communicator.shard_for_root_from(never);
    const double whole = trial.time(call, trial.run_by_gpupeer(), repeats);
    communicator.shard_for_root_from(bytes);
    if (trial.time(call, trial.run_by_gpupeer(), repeats) >= whole) break;
    require_right_result(trial, call);
    least_won = bytes;
  }
  communicator.shard_for_root_from(least_won);
}

/// If it throws because data was wrong, it fills in `corrupted_readers` first.
void test(Communicator& communicator, const Options& options, std::vector<std::string>& corrupted_readers) {
  communicator.set_limits(trial_timeout);
  try {
    check_protocols(communicator);
  } catch (const base::Error& error) {
    if (error.kind() == ErrorKind::no_route && communicator.mailboxes().has_pushes())
      corrupted_readers = find_corrupted_readers(communicator);
    throw;
  }
  if (communicator.roster().size() > 2) race_shards_for_root(communicator);
  if (communicator.can_use_copy_engines()) race_copy_engines(communicator);
  communicator.set_limits(options.timeout);
  // Freeing the trials' memory waits for the GPU, so no rank that shares it may begin to spin before all have done so.
  communicator.roster().barrier();
}

}  // namespace

std::unique_ptr<Communicator> join(const Identity& identity, transfer::Engine& engine, Options options) {
  const driver::RelaxedCapture relaxed;
  auto communicator = std::make_unique<Communicator>(identity, engine, options);
  std::vector<std::string> corrupted_readers;
  try {
    test(*communicator, options, corrupted_readers);
    return communicator;
  } catch (const base::Error& error) {
    Roster& roster = communicator->roster();
    roster.stop(Stop::closed, error.what());
    if (error.kind() == ErrorKind::buffer_lost) {
      // NOLINTNEXTLINE(bugprone-unused-return-value): the kernel that hangs may still use its memory.
      communicator.release();
      throw;
    }
    if (!communicator->mailboxes().has_pushes() || roster.has_any_process_ended()) throw;
    if (identity.rank == 0) {
      std::fprintf(stderr,
                   "gpupeer: group '%s' goes through host memory, because its direct links failed: %s. `gpupeer "
                   "doctor` can find the link at fault.\n",
                   identity.name.c_str(), error.what());
    }
  }
  communicator.reset();
  options.links.force = transfer::Force::staged;
  communicator = join(identity, engine, options);
  // Only now is it known that the links were at fault, and not the GPUs.
  for (const std::string& reader : corrupted_readers) {
    try {
      if (options.on_corruption) options.on_corruption(communicator->gpus().at(identity.rank), reader);
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): this group is safe all the same.
    }
  }
  return communicator;
}

}  // namespace gpupeer::collective

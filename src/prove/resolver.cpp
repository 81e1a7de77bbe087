#include "prove/resolver.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/exit_delay.hpp"
#include "machine/machine_text.hpp"
#include "prove/pending.hpp"
#include "transfer/routing/choice_cache.hpp"

namespace gpupeer::prove {
namespace {

using machine::Machine;
using Uuids = std::array<std::string, 2>;

/// These functions may run on a background thread while the program exits.
base::ExitDelay delay_exit() {
  // The JSON parser makes static objects at its first use, and those must be older than the first delay.
  [[maybe_unused]] static const bool parsed = machine::from_text("{}").has_value();
  static std::once_flag registered;
  return base::ExitDelay(registered);
}

links::Choice choose_between(const Machine& machine, const Uuids& uuids, const links::Needs& needs) {
  return choose(links::Table(machine), find_gpu_by_uuid(machine, uuids[0])->index,
                find_gpu_by_uuid(machine, uuids[1])->index, needs);
}

/// For a pair of which nothing is stored: the two GPUs alone, with what is stored of each by itself.
Machine bare_gpus(const store::Store& store, const Uuids& uuids) {
  Machine machine;
  std::vector<int> gpus;
  for (const std::string& uuid : uuids) {
    if (find_gpu_by_uuid(machine, uuid) != nullptr) continue;
    gpus.push_back(static_cast<int>(gpus.size()));
    ensure_gpu(machine, gpus.back()).uuid = {uuid, {"cuDeviceGetUuid"}};
  }
  store.recall(gpus, machine);
  return machine;
}

Machine recall_gpus(const store::Store& store, const Uuids& uuids) {
  auto known = store.recall_pair(uuids);
  return known ? std::move(*known) : bare_gpus(store, uuids);
}

links::Choice resolve(const Uuids& uuids, const links::Needs& needs, std::optional<pid_t> peer) {
  const base::ExitDelay delay = delay_exit();
  const store::Store store;
  const auto recall = [&] { return store.recall_pair(uuids); };
  if (const auto known = recall()) {
    if (links::Choice choice = choose_between(*known, uuids, needs); !choice.provisional) return choice;
  }
  try {
    // The workers see these two GPUs whatever the caller's variable says by now, and start sooner for seeing no others.
    const Machine machine =
        prove_pending(store, {.uuids = {uuids.begin(), uuids.end()},
                              .recall = recall,
                              .requester = {.uses_gpus = true, .peer = peer},
                              .limits = {.interrupted = base::ExitDelay::is_exiting},
                              .worker_environment = {fmt::format("CUDA_VISIBLE_DEVICES={},{}", uuids[0], uuids[1])}});
    if (std::ranges::any_of(machine.observations, links::shows_fault)) transfer::ChoiceCache::invalidate_all();
    return choose_between(machine, uuids, needs);
  } catch (const std::exception& error) {
    links::Choice choice = choose_between(recall_gpus(store, uuids), uuids, needs);
    if (choice.route == links::Route::staged && !choice.link_is_broken) {
      choice.reason = fmt::format("the link could not be proven: {}", error.what());
    }
    return choice;
  }
}

void record_failure(const Uuids& uuids, machine::Check check, machine::Result result, const char* detail) {
  const store::Store store;
  const Machine machine = recall_gpus(store, uuids);
  const machine::GpuPair pair{find_gpu_by_uuid(machine, uuids[0])->index, find_gpu_by_uuid(machine, uuids[1])->index};
  store.record(machine, {{.pair = pair, .check = check, .result = result, .detail = detail}});
  transfer::ChoiceCache::invalidate_all();
}

}  // namespace

links::Choice resolve_for_copies(const std::string& src_uuid, const std::string& dst_uuid) {
  return resolve({src_uuid, dst_uuid}, links::copy_needs(), std::nullopt);
}

links::Choice resolve_for_channel(const std::string& src_uuid, const std::string& dst_uuid, pid_t peer) {
  return resolve({src_uuid, dst_uuid}, links::channel_needs(), peer);
}

links::Choice resolve_for_collective(const std::string& src_uuid, const std::string& dst_uuid, pid_t peer) {
  return resolve({src_uuid, dst_uuid}, links::collective_needs(), peer);
}

links::Choice recall_choice(const std::string& src_uuid, const std::string& dst_uuid) {
  const base::ExitDelay delay = delay_exit();
  const Uuids uuids{src_uuid, dst_uuid};
  links::Choice choice = choose_between(bare_gpus(store::Store(), uuids), uuids, links::channel_needs());
  // A fault is looked up again from time to time, since `gpupeer doctor` may have cleared it.
  choice.provisional = choice.route == links::Route::none;
  return choice;
}

void record_ipc_hang(const std::string& src_uuid, const std::string& dst_uuid) {
  record_failure({src_uuid, dst_uuid}, machine::Check::ipc_legacy, machine::Result::hang,
                 "a program's copy through a channel hung");
}

void record_corrupted_push(const std::string& src_uuid, const std::string& dst_uuid) {
  record_failure({src_uuid, dst_uuid}, machine::Check::kernel_write, machine::Result::wrong_data,
                 "a program's collectives saw this when they tested the link");
}

}  // namespace gpupeer::prove

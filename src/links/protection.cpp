#include "links/protection.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <span>

#include "base/text.hpp"
#include "links/nccl_level.hpp"
#include "links/wording.hpp"

namespace gpupeer::links {
namespace {

std::string cause_of(const Veto& veto) {
  return fmt::format("from GPU {} to GPU {}, {}", veto.pair[0], veto.pair[1], veto.reason);
}

std::string pairs_text(const std::vector<const Veto*>& vetoes) {
  constexpr std::size_t most_named = 6;
  std::vector<std::string> names;
  for (const Veto* veto : vetoes) {
    const auto [low, high] = std::minmax(veto->pair[0], veto->pair[1]);
    if (names.size() < most_named) names.push_back(fmt::format("{}-{}", low, high));
  }
  if (vetoes.size() > most_named) names.push_back(fmt::format("{} more", vetoes.size() - most_named));
  return (vetoes.size() == 1 ? "GPU pair " : "GPU pairs ") + listed(names);
}

/// Whether the UUID is well formed. It may come from an untrusted file, and it goes into a shell script.
bool has_usable_uuid(const machine::Gpu& gpu) {
  constexpr std::size_t length = std::string_view("GPU-01234567-0123-0123-0123-0123456789ab").size();
  const std::string uuid = gpu.uuid.value_or("");
  return uuid.size() == length && uuid.starts_with("GPU-") &&
         uuid.find_first_not_of("0123456789abcdef-", 3) == std::string::npos;
}

/// Whether a value of UCX_TLS leaves the cuda_ipc transport on. A leading "^" makes it a list of what to leave out.
bool allows_cuda_ipc(std::string_view transports) {
  const bool excludes = transports.starts_with('^');
  const auto names_it = [](std::string_view name) {
    return name == "cuda_ipc" || name == "\\cuda_ipc" || name == "cuda" || name == "all";
  };
  return std::ranges::any_of(base::split(transports.substr(excludes ? 1 : 0), ','), names_it) != excludes;
}

/// Works out the Protection for one set of GPUs.
class ProtectionBuilder {
 public:
  ProtectionBuilder(const machine::Machine& machine, const std::vector<int>& gpus, UserVariables users, Guard guard)
      : machine_(&machine), table_(machine), gpus_(gpus), users_(users) {
    for (const int gpu : gpus) {
      for (const int other : gpus) {
        if (gpu < other) add_pair(gpu, other);
      }
      if (const Choice alone = choose(table_, gpu, gpu, {}); alone.route == Route::none && !staging_fault_)
        staging_fault_ = alone.reason;
    }
    std::ranges::sort(result_.vetoes, {}, [](const Veto& veto) { return std::pair(veto.objection, veto.pair); });
    if (guard == Guard::on) choose_guarded_pairs();
    list_nccl_links();
  }

  Protection build() && {
    if (!result_.vetoes.empty()) {
      result_.cause = cause_of(result_.vetoes.front());
      // Under the guard, the variables are only a second line of defence against links that hang or corrupt.
      if (result_.is_unsafe() || !is_guarded()) restrict_nccl();
      // UCX and Open MPI switch all links at once, which costs too much where some work and the rest only slow.
      if (result_.is_unsafe() || (usable_.empty() && !is_guarded())) restrict_mpi();
      if (result_.is_unsafe()) warn_of_other_variables();
      for (const Objection objection : {Objection::broken, Objection::hazard, Objection::slower_than_staging}) {
        describe_vetoes(objection);
      }
    }
    if (is_guarded()) describe_guard();
    if (untestable_ != nullptr) {
      result_.notes.push_back(
          fmt::format("Links stay in use although they are not fully proven: {}.", outcome_text(*untestable_)));
    }
    result_.has_broken_staging = staging_fault_.has_value();
    if (staging_fault_) {
      result_.notes.push_back(fmt::format(
          "Warning: even copies through host memory are broken: {}. No variable protects a program from that; run "
          "`gpupeer doctor`.",
          *staging_fault_));
    }
    return std::move(result_);
  }

 private:
  void add_pair(int gpu, int other) {
    const Row& row = table_.row(gpu, other);
    if (auto veto = veto_on(table_, gpu, other)) {
      result_.vetoes.push_back(std::move(*veto));
    } else if (!row.refusal) {
      usable_.push_back(&row);
      if (pending_tests(table_, gpu, other) == Pending::everything) result_.has_untested_links = true;
      const machine::Observation* const kernels = row[Capability::kernel_write].result;
      if (kernels != nullptr && is_lasting_skip(*kernels)) untestable_ = kernels;
    }
    for (const auto& [src, dst] : {std::pair(gpu, other), std::pair(other, gpu)}) {
      const Choice choice = choose(table_, src, dst, {});
      if (choice.route == Route::none && !staging_fault_) {
        staging_fault_ = fmt::format("from GPU {} to GPU {}, {}", src, dst, choice.reason);
      }
    }
  }

  [[nodiscard]] bool is_guarded() const { return !result_.guarded_pairs.empty(); }

  /// The guard is needed if the program can see both ends of a vetoed link. It is needed for any broken link too, since
  /// a child may choose other GPUs. It cannot be used if one of the program's own vetoed GPUs has no UUID.
  void choose_guarded_pairs() {
    bool needed = false;
    for (const machine::Gpu& gpu : machine_->gpus) {
      for (const machine::Gpu& other : machine_->gpus) {
        if (gpu.index >= other.index || !has_usable_uuid(gpu) || !has_usable_uuid(other)) continue;
        auto veto = veto_on(table_, gpu.index, other.index);
        if (!veto && choose(table_, gpu.index, other.index, copy_needs()).route == Route::direct)
          result_.proven_pairs.push_back({*gpu.uuid, *other.uuid});
        if (!veto) continue;
        const int hidden = static_cast<int>(gpu.visible.is(false)) + static_cast<int>(other.visible.is(false));
        needed = needed || hidden == 0 || veto->objection == Objection::broken;
        sees_guarded_gpu_ = sees_guarded_gpu_ || hidden < 2;
        guarded_.push_back(std::move(*veto));
      }
    }
    const auto is_covered = [&](const Veto& veto) { return std::ranges::count(guarded_, veto.pair, &Veto::pair) > 0; };
    if (!needed || !std::ranges::all_of(result_.vetoes, is_covered)) return;
    for (const Veto& veto : guarded_) {
      result_.guarded_pairs.push_back(
          {*find_gpu(*machine_, veto.pair[0])->uuid, *find_gpu(*machine_, veto.pair[1])->uuid});
    }
  }

  void list_nccl_links() {
    for (const machine::Gpu& gpu : machine_->gpus) {
      for (const machine::Gpu& other : machine_->gpus) {
        if (gpu.index >= other.index || !has_usable_uuid(gpu) || !has_usable_uuid(other)) continue;
        const Row& row = table_.row(gpu.index, other.index);
        if (!row.refusal && !table_.row(other.index, gpu.index).refusal && !veto_on(table_, gpu.index, other.index))
          result_.nccl_links.push_back({{*gpu.uuid, *other.uuid}, nearest_nccl_level(*machine_, row)});
      }
    }
  }

  void describe_guard() {
    std::vector<const Veto*> vetoes;
    bool near_nvlink = false;
    for (const Veto& veto : guarded_) {
      vetoes.push_back(&veto);
      for (const machine::Gpu& other : machine_->gpus)
        near_nvlink = near_nvlink || is_nvlink(table_.row(veto.pair[0], other.index).path);
    }
    if (near_nvlink && !variable("NCCL_IGNORE_DISABLED_P2P")) {
      result_.exports.push_back(
          {"NCCL_IGNORE_DISABLED_P2P", "1", "Without it, NCCL stops at an NVLink pair that has no P2P."});
    }
    const bool is_explained = !result_.vetoes.empty();
    if (!is_explained) result_.cause = cause_of(guarded_.front());
    if (!sees_guarded_gpu_) return;  // The user has already kept the job away from these GPUs.
    result_.notes.push_back(
        fmt::format("The guard hides P2P on {} from the program, so CUDA copies through host memory there{}. "
                    "--no-guard turns that off.",
                    pairs_text(vetoes), is_explained ? "" : fmt::format(" ({}; see `gpupeer doctor`)", result_.cause)));
  }

  /// The vetoes that NCCL's variables must cover.
  [[nodiscard]] std::span<const Veto> nccl_vetoes() const {
    const auto slow = std::ranges::find(result_.vetoes, Objection::slower_than_staging, &Veto::objection);
    return {result_.vetoes.begin(), is_guarded() ? slow : result_.vetoes.end()};
  }

  [[nodiscard]] std::optional<std::string> variable(std::string_view name) const {
    const auto& all = machine_->platform.environment;
    const auto found = std::ranges::find(all, name, &machine::Setting::name);
    return found == all.end() || found->value.empty() ? std::nullopt : std::optional(found->value);
  }

  [[nodiscard]] NcclLevel level_of(const Veto& veto) const {
    return nearest_nccl_level(*machine_, table_.row(veto.pair[0], veto.pair[1]));
  }

  [[nodiscard]] bool has_two_hop_nvlink() const {
    const auto joined = [&](int a, int b) { return a != b && is_nvlink(table_.row(a, b).path); };
    for (const int via : gpus_) {
      for (const int a : gpus_) {
        const auto is_far_end = [&](int b) { return a != b && joined(via, b) && !joined(a, b); };
        if (joined(a, via) && std::ranges::any_of(gpus_, is_far_end)) return true;
      }
    }
    return false;
  }

  /// The highest level that leaves out every vetoed pair and is no higher than NCCL's own.
  [[nodiscard]] NcclLevel safe_level() const {
    NcclLevel level = lowest_default_level;
    for (const Veto& veto : nccl_vetoes()) {
      level = std::min(level, static_cast<NcclLevel>(static_cast<int>(level_of(veto)) - 1));
    }
    // Older releases of NCCL do not know NVB and would ignore it, so it is named only where it keeps something.
    return level == NcclLevel::nvb && !has_two_hop_nvlink() ? NcclLevel::nvl : level;
  }

  void restrict_nccl() {
    const auto disable = variable("NCCL_P2P_DISABLE");
    const auto named_level = variable("NCCL_P2P_LEVEL");
    const auto users_level = disable == "1" ? NcclLevel::loc : parse_nccl_level(named_level.value_or(""));
    const std::span<const Veto> vetoes = nccl_vetoes();
    const auto exposed = std::ranges::find_if(
        vetoes, [&](const Veto& veto) { return users_level.value_or(NcclLevel::sys) >= level_of(veto); });
    if ((disable || named_level) && exposed != vetoes.end()) {
      warn(named_level ? "NCCL_P2P_LEVEL" : "NCCL_P2P_DISABLE", "NCCL", *exposed, users_);
    }
    // NCCL_P2P_DISABLE overrides NCCL_P2P_LEVEL, so whoever has set either has chosen for both.
    if ((disable || named_level) && users_ == UserVariables::keep) return;

    const NcclLevel level = std::min(safe_level(), users_level.value_or(NcclLevel::sys));
    const auto kept =
        std::ranges::count_if(usable_, [&](const Row* row) { return nearest_nccl_level(*machine_, *row) <= level; });
    if (kept == 0) {
      result_.exports.push_back({"NCCL_P2P_DISABLE", "1", "NCCL goes through host memory."});
    } else {
      result_.exports.push_back({"NCCL_P2P_LEVEL", std::string(machine::name_of(level)),
                                 "NCCL uses P2P up to this distance, and host memory beyond it."});
    }
    describe_cost(usable_.size() - static_cast<std::size_t>(kept));
  }

  void restrict_mpi() {
    const auto restrict = [&](Export wanted, std::string_view software, bool (*exposes)(std::string_view)) {
      const auto users = variable(wanted.name);
      const bool exposed = users && exposes(*users);
      if (exposed) warn(wanted.name, software, result_.vetoes.front(), users_);
      // A file shows the variables of some earlier job, which the shell that takes these exports need not have.
      const bool is_needed = exposed || users == wanted.value || !machine_->inputs.empty();
      if (!users || (users_ == UserVariables::replace && is_needed)) {
        result_.exports.push_back(std::move(wanted));
      }
    };
    restrict({"UCX_TLS", "^cuda_ipc", "UCX, and MPI over it, stages through the host. Its switch is all or nothing."},
             "UCX", allows_cuda_ipc);
    restrict({"OMPI_MCA_btl_smcuda_use_cuda_ipc", "0", "The same for Open MPI without UCX."}, "Open MPI",
             [](std::string_view value) { return value != "0" && value != "false"; });
  }

  void warn_of_other_variables() {
    const Veto& gravest = result_.vetoes.front();
    if (variable("GGML_CUDA_P2P")) warn("GGML_CUDA_P2P", "llama.cpp", gravest, UserVariables::keep);
    if (variable("GPUPEER_ROUTE") == "direct") warn("GPUPEER_ROUTE", "gpupeer's library", gravest, UserVariables::keep);
  }

  void warn(const std::string& name, std::string_view software, const Veto& veto, UserVariables fate) {
    constexpr std::array kinds{"broken", "risky", "slow"};
    result_.notes.push_back(
        fmt::format("Warning: your {}={} exposes {} to a {} link: {}. {}", name, variable(name).value_or(""), software,
                    kinds.at(static_cast<std::size_t>(veto.objection)), cause_of(veto),
                    fate == UserVariables::keep ? "Your value stays; unset it to be kept off that link."
                                                : "The exports override it."));
  }

  void describe_cost(std::size_t sound_pairs_lost) {
    const machine::GpuPair pair = result_.vetoes.front().pair;
    const auto rate = table_.row(pair[0], pair[1])[Capability::staging].rate;
    std::string note = fmt::format(
        "The cost: NCCL sends the data of {} through host memory{}, which is slower than a sound link.",
        counted(result_.vetoes.size() + sound_pairs_lost, "GPU pair"), rate ? ", at up to " + rate_text(*rate) : "");
    if (sound_pairs_lost > 0) {
      note += fmt::format(
          " That includes {} with no known fault, which NCCL cannot tell from the others; CUDA_VISIBLE_DEVICES can "
          "keep a "
          "job to GPUs whose links are all sound.",
          counted(sound_pairs_lost, "pair"));
    }
    result_.notes.push_back(std::move(note));
  }

  void describe_vetoes(Objection objection) {
    std::vector<const Veto*> vetoes;
    std::set<int> gpus;
    bool crashed = false;
    for (const Veto& veto : result_.vetoes) {
      if (veto.objection != objection) continue;
      vetoes.push_back(&veto);
      gpus.insert(veto.pair.begin(), veto.pair.end());
      const Entry* const broken = table_.row(veto.pair[0], veto.pair[1]).find_direct(Answer::broken);
      crashed = crashed || (broken != nullptr && broken->result->result == machine::Result::host_crash);
    }
    if (vetoes.empty()) return;
    std::string list;
    for (const int gpu : gpus) list += fmt::format("{}{}", list.empty() ? "" : ",", gpu);
    constexpr std::array states{"Broken", "Risky and not yet tested", "Slower than staging"};
    constexpr std::array remedies{"names the cause, and tests again after a repair", "settles it by a test",
                                  "names the cause, and measures again after a repair"};
    const auto kind = static_cast<std::size_t>(objection);
    const bool cause_is_told = vetoes.front() == result_.vetoes.data() && !result_.exports.empty();
    result_.notes.push_back(fmt::format(
        "{}: {}{}. `gpupeer doctor {}--gpus {}`, {}, {}.", states.at(kind), pairs_text(vetoes),
        cause_is_told ? "" : "; " + cause_of(*vetoes.front()), crashed ? "--force " : "", list,
        machine_->inputs.empty() ? "run while the GPUs are idle" : "run on that machine", remedies.at(kind)));
  }

  const machine::Machine* machine_;
  Table table_;
  std::vector<int> gpus_;
  UserVariables users_;
  std::vector<const Row*> usable_;  ///< The pairs that programs may use: neither vetoed nor refused.
  std::vector<Veto> guarded_;       ///< The vetoes among all GPUs of the machine, if the guard is on.
  bool sees_guarded_gpu_ = false;   ///< The program can see at least one GPU of those vetoes.
  std::optional<std::string> staging_fault_;
  const machine::Observation* untestable_ = nullptr;  ///< A check that can never run on a link that is left alone.
  Protection result_;
};

}  // namespace

Protection protect(const machine::Machine& machine, const std::vector<int>& gpus, UserVariables users, Guard guard) {
  return ProtectionBuilder(machine, gpus, users, guard).build();
}

std::vector<std::string> notices_of(const Protection& protection) {
  std::vector<std::string> notices;
  if (!protection.exports.empty()) {
    std::string assignments;
    for (const Export& variable : protection.exports) assignments += ' ' + variable.name + '=' + variable.value;
    notices.push_back(fmt::format("Exported{}, because {}.", assignments, protection.cause));
  }
  notices.insert(notices.end(), protection.notes.begin(), protection.notes.end());
  return notices;
}

}  // namespace gpupeer::links

// The collectives that reduce. Each member of a Team reduces one shard of the data, in rank order, and passes the
// result to those who want it.
#include <algorithm>

#include "mpi/collectives/across_hosts.hpp"
#include "mpi/collectives/arithmetic.hpp"
#include "mpi/collectives/collectives.hpp"
#include "mpi/loading/library.hpp"

namespace gpupeer::mpi::collectives {
namespace {

/// Below this size for each rank, the real MPI is as fast on copies in host memory.
constexpr std::size_t least_shard = 16 * base::kib;
/// A longer reduction is made in segments, so that the shards which arrive take no more memory than this.
constexpr std::size_t most_scratch = 32 * base::mib;
constexpr std::size_t shard_alignment = 256;

/// Who gets the result of a reduction. By default, everyone gets all of it.
struct Recipients {
  [[nodiscard]] bool include(int number) const { return !root || root == number; }
  [[nodiscard]] bool all_get_the_whole() const { return !root && !get_shards; }

  std::optional<int> root;  ///< Set if only this one gets it.
  bool get_shards = false;  ///< Each gets only its own shard.
};

struct Shard {
  [[nodiscard]] Shard segment(std::size_t from, std::size_t most) const {
    from = std::min(from, bytes);
    return {offset + from, std::min(most, bytes - from)};
  }

  std::size_t offset = 0;
  std::size_t bytes = 0;
};

/// A call's arguments.
struct Reduction {
  const void* send;
  void* receive;
  Count count;  ///< Of the whole input.
  MPI_Datatype type;
  MPI_Op op;
  Recipients recipients;       ///< Its root is a rank.
  std::vector<Shard> results;  ///< By rank, if the recipients get shards.
};

/// Between two members, it saves a round if whoever wants the result reduces all of it.
std::vector<Shard> divide(std::size_t bytes, int members, const Recipients& recipients) {
  const std::size_t each = base::round_up(base::divide_up(bytes, members), shard_alignment);
  std::vector<Shard> shards;
  for (int member = 0; member < members; ++member) {
    const bool wants_result = recipients.include(member);
    shards.push_back(members == 2 ? Shard{0, wants_result ? bytes : 0} : Shard{0, bytes}.segment(member * each, each));
  }
  return shards;
}

/// Where one member's part of a reduction ends up.
struct Output {
  std::optional<Elements> result;  ///< The program's buffer, if it goes there.
  bool overlaps_input = false;     ///< The result cannot be written while the input is being read.
  bool is_needed = false;          ///< Without a `result`, it goes to a buffer of the layer's.
};

/// The part of a reduction that the members of one host make among themselves.
class TeamReduction {
 public:
  /// The root of `recipients` is a member.
  TeamReduction(Collective& collective, const Elements& input, const Output& output, std::vector<Shard> shards,
                const Recipients& recipients)
      : collective_(collective),
        team_(collective.team()),
        shards_(std::move(shards)),
        recipients_(recipients),
        segment_bytes_(most_scratch / team_.members() / shard_alignment * shard_alignment),
        slot_bytes_(base::round_up(std::min(segment_bytes_, shards_[team_.me].bytes), shard_alignment)) {
    const std::optional<Elements>& result = output.result;
    const auto make_runs = [&] {
      input_ = collective.source_in(place_, input, false);
      if (result) output_ = collective.destination_in(place_, *result, output.overlaps_input);
      if (!result && output.is_needed) output_ = collective.scratch_in(place_, input.bytes());
      if (uses_scratch()) scratch_ = collective.scratch_in(place_, slot_bytes_ * team_.members());
      return input_ && (output_ || (!result && !output.is_needed)) && (scratch_ || !uses_scratch());
    };
    place_ = collective.prepare(input);
    if (const std::uintptr_t other = result ? collective.prepare(*result) : 0; place_ == 0) place_ = other;
    if (place_ != 0 && (!uses_scratch() || library().can_reduce_on_gpu(place_)) && make_runs()) return;
    collective.drop_runs();
    place_ = 0;
    make_runs();
  }

  [[nodiscard]] const OperationRef& input() const { return input_; }
  [[nodiscard]] const OperationRef& output() const { return output_; }

  void add_rounds(collective::Arithmetic arithmetic) const {
    const std::size_t longest = std::ranges::max(shards_, {}, &Shard::bytes).bytes;
    for (std::size_t from = 0; from < longest; from += segment_bytes_) {
      const Shard mine = segment_of(team_.me, from);
      const bool keeps_result = recipients_.include(team_.me);
      const OperationRef& target = keeps_result ? output_ : scratch_;
      const std::size_t kept_at = recipients_.get_shards ? from : mine.offset;
      const std::size_t offset = keeps_result ? kept_at : team_.me * slot_bytes_;

      collective_.begin_round();
      for_each_other([&](int member) {
        const Shard theirs = segment_of(member, from);
        collective_.send(member, input_, theirs.offset, theirs.bytes);
        collective_.receive(member, scratch_, member * slot_bytes_, mine.bytes);
      });
      if (mine.bytes != 0) add_arithmetic(mine, target->address + offset, arithmetic);
      if (recipients_.get_shards || team_.members() == 2) continue;

      collective_.begin_round();
      for_each_other([&](int member) {
        const Shard theirs = segment_of(member, from);
        if (recipients_.include(member)) collective_.send(member, target, offset, mine.bytes);
        if (keeps_result) collective_.receive(member, output_, theirs.offset, theirs.bytes);
      });
    }
  }

 private:
  [[nodiscard]] bool uses_scratch() const { return slot_bytes_ != 0 && team_.members() > 1; }
  [[nodiscard]] Shard segment_of(int member, std::size_t from) const {
    return shards_[member].segment(from, segment_bytes_);
  }

  template <class Visit>
  void for_each_other(Visit visit) const {
    for (int step = 1; step < team_.members(); ++step) visit((team_.me + step) % team_.members());
  }

  void add_arithmetic(Shard mine, std::uintptr_t output, collective::Arithmetic arithmetic) const {
    collective::LocalReduction local{output, mine.bytes, {}, static_cast<unsigned>(team_.me), arithmetic};
    for (int member = 0; member < team_.members(); ++member)
      local.inputs.push_back(member == team_.me ? input_->address + mine.offset
                                                : scratch_->address + member * slot_bytes_);
    collective_.begin_round();
    collective_.add_work(library().make_local_reduction(std::move(local), place_));
  }

  Collective& collective_;
  const Team& team_;
  std::vector<Shard> shards_;
  Recipients recipients_;
  std::size_t segment_bytes_;
  std::size_t slot_bytes_;  ///< The scratch buffer has a slot for each member.
  std::uintptr_t place_ = 0;
  OperationRef input_;
  OperationRef output_;
  OperationRef scratch_;
};

Elements input_of(const Reduction& call) {
  return {call.send == MPI_IN_PLACE ? call.receive : call.send, call.count, call.type};
}

std::optional<Elements> result_of(const Reduction& call, int rank) {
  if (!call.recipients.include(rank)) return std::nullopt;
  if (!call.recipients.get_shards) return Elements(call.receive, call.count, call.type);
  return BufferPart{call.receive, static_cast<Count>(call.results[rank].bytes / bytes_in(1, call.type)), call.type}
      .elements();
}

std::uintptr_t gpu_address_of(const Reduction& call, int rank) {
  if (const std::uintptr_t address = input_of(call).gpu_address()) return address;
  const auto result = result_of(call, rank);
  return result ? result->gpu_address() : 0;
}

/// Each host reduces to its first member. Those leaders reduce through the real MPI, and hand out the result.
void reduce_across_hosts(Team& team, const Reduction& call, collective::Arithmetic arithmetic) {
  Collective collective(team);
  const Elements input = input_of(call);
  const auto result = result_of(call, team.rank);
  const bool scatters = call.recipients.get_shards;
  if (scatters && result) static_cast<void>(collective.prepare(*result));
  // A leader that is alone needs no buffer for the sum of its host.
  const Output output{.result = scatters ? std::nullopt : result,
                      .is_needed = team.me == 0 && (team.members() > 1 || scatters)};
  const Recipients leader{.root = 0};
  const TeamReduction local(collective, input, output, divide(input.bytes(), team.members(), leader), leader);
  if (team.members() > 1) local.add_rounds(arithmetic);
  run_among_members(collective);
  const OperationRef& whole = local.output();
  if (team.me == 0)
    reduce_among_leaders(team, team.members() > 1 ? whole : local.input(), whole, call.type, call.op,
                         call.recipients.root);

  if (call.recipients.all_get_the_whole()) collective.add_broadcast(whole, 0);
  collective.begin_round();
  for (int member = 1; member < team.members() && team.me == 0; ++member) {
    const int rank = team.ranks[member];
    if (scatters) collective.send(member, whole, call.results[rank].offset, call.results[rank].bytes);
    if (rank == call.recipients.root) collective.send(member, whole, 0, input.bytes());
  }
  if (team.me != 0 && result && !call.recipients.all_get_the_whole())
    collective.receive_whole(0, scatters ? collective.destination(*result) : whole);
  run_among_members(collective);
  if (team.me == 0 && scatters && result)
    result->scatter(driver::to_pointer(whole->address + call.results[team.rank].offset), result->bytes());
  collective.unpack();
}

/// All ranks give the same count, type and operation, so the calls that are too short need no agreement.
Result run_reduction(Call call, Team& team, const Reduction& reduction) {
  const std::size_t bytes = bytes_in(reduction.count, reduction.type);
  const std::size_t least_on_one_host =
      std::max(least_shard * team.size, reduction.recipients.root ? least_with_a_root : 0);
  const std::size_t least = team.spans_hosts() ? least_across_hosts : least_on_one_host;
  const auto arithmetic = bytes >= least ? arithmetic_of(reduction.type, reduction.op) : std::nullopt;
  if (!arithmetic) return std::nullopt;
  if (team.spans_hosts()) {
    // The leaders reduce all of the data, which for a reduce-scatter pays only if they spare other ranks the network.
    const bool gains = !reduction.recipients.get_shards || team.members() > 1;
    const auto ballot = [&] {
      return gains && gpu_address_of(reduction, team.rank) != 0 ? Ballot::wanted : Ballot::indifferent;
    };
    return vote_and_carry(call, team, CallClass::even, ballot,
                          [&] { reduce_across_hosts(team, reduction, *arithmetic); });
  }
  auto reservation = team.agree([&] { return is_faster_on_gpu(bytes, gpu_address_of(reduction, team.rank)); });
  if (!reservation) return std::nullopt;
  const bool scatters = reduction.recipients.get_shards;
  // In place, a reduce-scatter puts the result where other shards of the input begin.
  const bool overlaps = scatters && reduction.send == MPI_IN_PLACE && reduction.results[team.rank].offset != 0;
  Collective collective(team);
  TeamReduction(collective, input_of(reduction), {result_of(reduction, team.rank), overlaps},
                scatters ? reduction.results : divide(bytes, team.size, reduction.recipients), reduction.recipients)
      .add_rounds(*arithmetic);
  return std::move(collective).launch(call, std::move(*reservation));
}

template <class CountOf>
Result scatter_result(Call call, const void* send, void* receive, CountOf count_of, MPI_Datatype type, MPI_Op op) {
  Team* const team = Team::of(call.comm);
  if (team == nullptr || is_no_datatype(type)) return std::nullopt;
  const std::size_t size = bytes_in(1, type);
  Reduction reduction{send, receive, 0, type, op, {.get_shards = true}};
  for (int rank = 0; rank < team->size; ++rank) {
    const Count count = count_of(rank);
    if (count < 0) return std::nullopt;
    reduction.results.push_back({reduction.count * size, count * size});
    reduction.count += count;
  }
  return run_reduction(call, *team, reduction);
}

}  // namespace

Result reduce(Call call, const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op, int root) {
  Team* const team = Team::of(call.comm);
  if (team == nullptr || root < 0 || root >= team->size || (send == MPI_IN_PLACE && root != team->rank))
    return std::nullopt;
  return run_reduction(call, *team, {send, receive, count, type, op, {.root = root}});
}

Result all_reduce(Call call, const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op) {
  Team* const team = Team::of(call.comm);
  return team != nullptr ? run_reduction(call, *team, {send, receive, count, type, op, {}}) : std::nullopt;
}

Result reduce_scatter(Call call, const void* send, void* receive, Numbers counts, MPI_Datatype type, MPI_Op op) {
  return scatter_result(call, send, receive, [&](int rank) { return counts[rank]; }, type, op);
}

Result reduce_scatter_block(Call call, const void* send, void* receive, Count count, MPI_Datatype type, MPI_Op op) {
  return scatter_result(call, send, receive, [&](int /*rank*/) { return count; }, type, op);
}

}  // namespace gpupeer::mpi::collectives

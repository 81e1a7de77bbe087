// This rank's part in a collective that the layer carries among the members of a Team. It turns the caller's buffers
// into runs of bytes, collects the rounds of a group::Schedule over those runs, and sees it to completion.
#pragma once

#include <utility>
#include <vector>

#include "group/schedule.hpp"
#include "mpi/collectives/team.hpp"
#include "mpi/datatypes/elements.hpp"
#include "mpi/memory/runs.hpp"

namespace gpupeer::mpi {

/// Part of a buffer, as a call names it.
struct BufferPart {
  /// Nothing if it has no bytes.
  [[nodiscard]] std::optional<Elements> elements() const;

  const void* buffer = nullptr;
  std::int64_t count = 0;
  MPI_Datatype type{};
};

/// mpi/memory/runs.hpp says what a run is. A *place* says where one lies: it is any address on that GPU, or 0 for host
/// memory.
class Collective {
 public:
  explicit Collective(Team& team) : team_(&team) {}

  [[nodiscard]] const Team& team() const { return *team_; }

  /// Waits for the earlier work on the elements' GPU, and returns the best place for them. That is host memory once the
  /// program has reset a GPU, because the streams that carry messages went with it.
  [[nodiscard]] std::uintptr_t prepare(const Elements& elements);

  /// The elements as one run in that place: the caller's own memory if it fits and `separate` is not set. These three
  /// return null if the GPU has no room.
  [[nodiscard]] OperationRef source_in(std::uintptr_t place, const Elements& elements, bool separate);
  [[nodiscard]] OperationRef destination_in(std::uintptr_t place, const Elements& elements, bool separate);
  [[nodiscard]] OperationRef scratch_in(std::uintptr_t place, std::size_t bytes);

  /// The same in the best place that has room.
  [[nodiscard]] OperationRef source(const Elements& elements, bool separate = false);
  [[nodiscard]] OperationRef destination(const Elements& elements);

  /// Drops the runs, so that they can be made again in another place.
  void drop_runs();

  /// The next functions add to the latest round. A message of no bytes is left out.
  void begin_round() { rounds_.emplace_back(); }
  void send(int member, const OperationRef& run, std::size_t offset, std::size_t bytes);
  void receive(int member, const OperationRef& run, std::size_t offset, std::size_t bytes);
  /// The message may be shorter than the run.
  void receive_whole(int member, const OperationRef& run);
  void add_work(group::LocalWork work) { rounds_.back().work = std::move(work); }

  /// Adds the rounds that take the root's run to every member, along a binomial tree.
  void add_broadcast(const OperationRef& run, int root);

  /// Starts the rounds that were added since the last start. Every member must start equally often.
  [[nodiscard]] std::shared_ptr<const group::Schedule> start();
  /// Throws the error of a schedule that is done.
  static void check(const group::Schedule& schedule);
  /// Copies what has arrived from separate runs to the caller's buffers.
  void unpack() const;

  /// Starts a call on one host, and waits for it or makes its request. Returns an MPI error code.
  [[nodiscard]] int launch(const Invocation& call, Agreement::Reservation reservation) &&;

 private:
  OperationRef run_in(std::uintptr_t place, const Elements& elements, bool separate);

  Team* team_;
  std::vector<std::pair<CUcontext, bool>> contexts_;  ///< Those that were waited for, and whether each can be used.
  std::vector<OperationRef> buffers_;
  std::vector<std::pair<Elements, OperationRef>> destinations_;
  std::vector<group::Round> rounds_;
};

}  // namespace gpupeer::mpi

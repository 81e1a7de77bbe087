// What the layer finds out in MPI_Init: whether it is needed at all, and which ranks share this host.
#pragma once

#include <memory>
#include <vector>

#include "group/process_group.hpp"
#include "mpi/collectives/agreement.hpp"
#include "mpi/messages/marker_log.hpp"

namespace gpupeer::mpi {

using channel::OperationRef;

/// False once MPI_Init has found that the MPI takes GPU pointers itself. Every call must then pass straight through.
[[nodiscard]] bool layer_is_active() noexcept;

/// True from MPI_Init to MPI_Finalize, if the layer is active.
[[nodiscard]] bool layer_is_running() noexcept;

/// The ranks of the job that are on this host, between which GPU messages bypass the real MPI. They are called peers,
/// and a peer's number is its member number in the ProcessGroup.
struct HostRanks {
  explicit HostRanks(const group::Membership& membership);

  /// Publishes which GPU this rank uses, the first time, and warns if it is shared needlessly.
  void note_gpu(std::uintptr_t gpu_address) const;
  /// Does that too, and returns how many ranks are time-sliced on that GPU, this one included. Under MPS it is 1.
  [[nodiscard]] int ranks_taking_turns(std::uintptr_t gpu_address) const;

  std::vector<int> world_ranks;  ///< By peer.
  int me;
  std::unique_ptr<group::ProcessGroup> group;
  AgreementTable& agreements;
  MarkerLog markers;
};

/// Null before MPI_Init and after MPI_Finalize, and if the ranks could not share memory.
[[nodiscard]] HostRanks* host_ranks() noexcept;

}  // namespace gpupeer::mpi

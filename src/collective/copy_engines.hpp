// Runs a large collective with the GPU's copy engines, for hosts on which kernels reach host memory slowly.
//
// The data goes in chunks through four slots of each host mailbox. In round n, three streams work side by side:
//
//   Stream        Waits for                         Then
//   sending       the caller's stream in round n-1  copies chunk n into this rank's mailbox
//   receiving     the same                          copies chunk n-2 out of the peers' mailboxes
//   the caller's  both copies of round n-1          meets the peers in a barrier kernel, and reduces chunk n-3
//
// So a copy never waits for the barrier that follows the copy before it, and the engines stay busy. The addresses
// depend on the call alone and the barriers count on the GPU, so the whole can be captured.
#pragma once

#include "collective/launcher.hpp"
#include "collective/mailboxes.hpp"

namespace gpupeer::collective {

/// It is for a group without pushes, and belongs to the context that was current when it was made.
class CopyEngines {
 public:
  CopyEngines(const Mailboxes& mailboxes, const Launcher& launcher, const Tuning& tuning);

  /// Whether it can run such a call. It needs every rank to know the number of rounds, and to have room for a result.
  [[nodiscard]] static bool can_run(Kind kind) { return kind != Kind::reduce && kind != Kind::all_to_all_v; }

  void run(const Plan& plan, CUstream stream) const;

 private:
  /// One pass of data from senders to receivers. A sharded reduction has two.
  struct Pass {
    const Arguments& ranges;
    std::size_t chunk_bytes;
    std::size_t part_bytes;  ///< As in Arguments.
  };
  /// The copies of one direction.
  struct Copies {
    driver::Stream stream = driver::make_stream();
    driver::Event round_finished = driver::make_event();
  };

  void run_pass(const Arguments& ranges, std::size_t longest, const Plan& barrier, CUstream stream) const;
  void send(const Pass& pass, std::size_t chunk) const;
  void receive(const Pass& pass, std::size_t chunk) const;
  void reduce(const Pass& pass, std::size_t chunk, CUstream stream) const;
  [[nodiscard]] CUdeviceptr slot_of(unsigned owner, std::size_t chunk) const;
  [[nodiscard]] CUdeviceptr arrival_from(unsigned peer, const Pass& pass, std::size_t chunk) const;

  const Mailboxes& mailboxes_;
  const Launcher& launcher_;
  Tuning tuning_;
  std::size_t slot_bytes_;
  driver::DeviceMemory arrivals_;  ///< Holds the peers' data until it is reduced, in slots of the same size.
  Copies sending_;
  Copies receiving_;
  driver::Event round_begun_ = driver::make_event();
};

}  // namespace gpupeer::collective

// A receive into GPU memory, or one that a marker may match (see marker_log.hpp).
//
// The real MPI is given the caller's buffer if that is in host memory, or else a host buffer of the same size. If an
// ordinary message arrives, it is uploaded from there. If a marker arrives, its data is claimed from the ProcessGroup.
//
// Its states, in order: probing (under MPICH only), posted, arrived, identified (once the default stream has done its
// earlier work), copying (for a marker only), done.
#pragma once

#include <optional>
#include <utility>

#include "base/recycling.hpp"
#include "mpi/datatypes/elements.hpp"
#include "mpi/memory/earlier_work.hpp"
#include "mpi/memory/host_memory.hpp"
#include "mpi/messages/pending.hpp"
#include "mpi/messages/real.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {

class Receive final : public Pending, public base::Recycled<Receive> {
 public:
  Receive(const char* call, CommunicatorRef comm, const MessageArguments& transfer, Elements elements);
  ~Receive() override;

  // Exactly one of the next five functions starts the receive.

  /// For MPI_Irecv.
  void post();
  /// For a call that blocks, and may do so here already.
  void post_for_blocking_call();
  /// After the real blocking call has received a message of no bytes.
  void adopt_empty_message(const MPI_Status& status);
  /// For MPI_Mrecv, of an ordinary message or of a marker.
  void receive_probed_message(MPI_Message* message);
  void receive_probed_marker(MPI_Message* marker, int peer, const MarkerRecord& record);

  /// Whether nothing else in this process can need the layer's attention, so that the real MPI may block.
  [[nodiscard]] static bool may_block_in_mpi();

  static void test_all_posted();

  /// Records must be taken in the order in which their receives were posted. Returns whether every posted receive that
  /// could match `message` has taken its record.
  [[nodiscard]] static bool all_have_taken_records(const Communicator& comm, const MPI_Status& message) {
    return have_taken_records(comm, message, nullptr);
  }

  /// Lets data whose marker is here already move while the application computes.
  void poll_if_worth_it();

  int cancel() override;
  [[nodiscard]] bool is_matched_receive() const override { return operation_ != nullptr || awaits_stream_; }

 private:
  /// The ends of a list of those that a marker may have matched and that have not taken its record, in the order of
  /// posting.
  static inline Receive* oldest = nullptr;
  static inline Receive* newest = nullptr;

  static bool have_taken_records(const Communicator& comm, const MPI_Status& message, const Receive* before);

  template <class Call>
  int call_with_host_buffer(Call call);
  void ask_default_stream_early();
  /// Posts the real receive, and leaves `earlier_work_` as it is.
  void post_real();
  void post_and_block();
  void post_once_probed();
  void enlist();
  /// Leaves `newer_` as it is, so that a walk of the list can go on from here.
  void delist();
  [[nodiscard]] bool was_cancelled() const;
  bool advance() override;
  bool identify();
  void claim(int peer, const MarkerRecord& record);
  void unpack();

  MessageArguments transfer_;
  Elements elements_;
  driver::StreamMark earlier_work_;  ///< Nothing is written to the buffer before this is passed.
  HostMemory host_buffer_;
  Receive* older_ = nullptr;
  Receive* newer_ = nullptr;
  bool listed_ = false;
  OperationRef operation_;                              ///< Brings the data of a marker.
  std::optional<std::pair<int, MarkerRecord>> probed_;  ///< A probed marker's peer and record, until it is claimed.
  bool is_blocking_ = false;
  bool has_asked_early_ = false;
  bool awaits_stream_ = false;
  bool probing_ = false;  ///< Not posted yet.
  bool identified_ = false;
  bool cancelling_ = false;
};

[[nodiscard]] MPI_Count bytes_of(const MPI_Status& status);

}  // namespace gpupeer::mpi

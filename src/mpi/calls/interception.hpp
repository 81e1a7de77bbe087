// The steps that each generated wrapper of a collective, file or one-sided call goes through around the real call.
#pragma once

#include <mpi.h>

#include <optional>

#include "mpi/calls/staging.hpp"

namespace gpupeer::mpi {

/// The object whose error handler hears of a call's errors; with none, the world's does.
struct ErrorTarget {
  std::optional<MPI_Comm> comm;
  std::optional<MPI_Win> window;
  std::optional<MPI_File> file;
};

/// The state of one call. The methods that take the real call's `result` return the wrapper's.
class Interception {
 public:
  Interception(const char* call, ErrorTarget target) : call_(call), target_(target) {}

  /// Whether the arguments need to be examined at all. A null communicator is left for MPI to reject.
  [[nodiscard]] bool may_see_gpu() const noexcept;
  [[nodiscard]] HostSubstitutes& staging() { return staging_; }

  /// Fills the substitutes. Returns whether the real call is still to be made. Persistent calls need it too: MPICH 4.0
  /// reads some of their data when they are made.
  [[nodiscard]] bool begin(bool is_blocking);
  /// Reports the exception being handled.
  [[nodiscard]] int fail() const noexcept;

  [[nodiscard]] int finished(int result) const noexcept;
  [[nodiscard]] int started(int result, MPI_Request* request) noexcept;
  [[nodiscard]] int accessed_window(int result, int target_rank) noexcept;
  [[nodiscard]] int made_persistent(int result, const MPI_Request* request) noexcept;

 private:
  const char* call_;
  ErrorTarget target_;
  HostSubstitutes staging_;
};

/// Throw if the host cannot reach the memory. Managed memory passes, as it does without the layer.
void refuse_gpu(const void* buffer);
void refuse_gpu(const void* buffer, MPI_Count count, MPI_Datatype type);

}  // namespace gpupeer::mpi

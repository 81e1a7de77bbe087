// Keeps the layer's operations moving while the application tests or waits.
#pragma once

#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/pending.hpp"

namespace gpupeer::mpi {

/// Claims the messages whose markers have met their receives, and moves data. Needs the LayerLock. Returns whether
/// anything happened.
bool progress();

/// Follows a call that the real MPI has done alone. The application may be repeating it while other things wait, or may
/// learn from it that a freed receive has completed. `flag` is that of a test. Returns `result`.
int progress_after_real_call(int result, const int* flag = nullptr);

/// Passes on whether a wait or a test is over. If it is, calls ProcessGroup::catch_up first. Needs the LayerLock.
bool catch_up_if(bool is_over);

/// One look at whether `is_done`, with progress made if not.
template <class Done>
bool test_once(Done is_done) {
  const LayerLock lock;
  return catch_up_if(is_done() || (progress() && is_done()));
}

/// Spins, as MPI does, but lets other threads have the core when it takes long. `is_done` is asked with the LayerLock.
template <class Done>
void wait_until(Done is_done) {
  constexpr unsigned eager_spins = 1000;
  for (unsigned spins = 0;; ++spins) {
    {
      const LayerLock lock;
      if (catch_up_if(is_done())) return;
      if (progress()) spins = 0;
    }
    LayerLock::yield_to_waiters();
    if (spins > eager_spins) std::this_thread::yield();
  }
}

/// Waits for an operation that has no request, ends it, and returns its error code.
int complete(PendingRef pending, MPI_Status* status);

}  // namespace gpupeer::mpi

#include "mpi/messages/progress.hpp"

#include "mpi/messages/receive.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {

bool progress() {
  progress_freed_requests();
  HostRanks* const host = host_ranks();
  if (host == nullptr) return false;
  if (host->markers.expects_markers()) Receive::test_all_posted();
  return host->group->progress();
}

bool catch_up_if(bool is_over) {
  if (HostRanks* const host = is_over ? host_ranks() : nullptr) host->group->catch_up();
  return is_over;
}

int progress_after_real_call(int result, const int* flag) {
  if (!layer_is_active()) return result;
  const LayerLock lock;
  progress();
  if (flag == nullptr || *flag != 0) finish_matched_freed_requests();
  return result;
}

int complete(PendingRef pending, MPI_Status* status) {
  wait_until([&] { return pending->poll(); });
  const LayerLock lock;
  const PendingRef done = std::move(pending);
  finish_matched_freed_requests();
  done->fill_status(status);
  return done->report_result();
}

}  // namespace gpupeer::mpi

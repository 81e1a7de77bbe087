#include "mpi/messages/pending.hpp"

#include <utility>
#include <vector>

#include "mpi/errors.hpp"

namespace gpupeer::mpi {

Pending::Pending(const char* call, CommunicatorRef comm) : call_(call), comm_(std::move(comm)) {
  status_.MPI_SOURCE = MPI_ANY_SOURCE;
  status_.MPI_TAG = MPI_ANY_TAG;
}

bool Pending::test_real_request() noexcept {
  if (done_ || real_request_done()) return true;
  if (is_being_tested_) return false;
  int flag = 0;
  MPI_Request request = real_;
  is_being_tested_ = true;
  error_ = PMPI_Test(&request, &flag, &status_);
  if (flag != 0 || error_ != MPI_SUCCESS) real_ = MPI_REQUEST_NULL;
  end_test();
  return real_request_done();
}

bool Pending::poll() noexcept {
  test_real_request();
  return update();
}

bool Pending::update() noexcept {
  if (done_) return true;
  try {
    done_ = advance();
  } catch (const Reported& error) {
    error_ = error.code;
    done_ = true;
  } catch (...) {
    failure_ = std::current_exception();
    done_ = true;
  }
  return done_;
}

void Pending::test_together(std::span<Pending* const> all) {
  std::vector<Pending*> tested;
  std::vector<MPI_Request> requests;
  tested.reserve(all.size());
  requests.reserve(all.size());
  for (Pending* const pending : all) {
    if (pending->real_request_done() || std::exchange(pending->is_being_tested_, true)) continue;
    tested.push_back(pending);
    requests.push_back(pending->real_);
  }
  if (tested.empty()) return;
  std::vector<int> indices(tested.size());
  std::vector<MPI_Status> statuses(tested.size());
  int count = 0;
  const int result =
      PMPI_Testsome(static_cast<int>(tested.size()), requests.data(), &count, indices.data(), statuses.data());
  for (int i = 0; i < count; ++i) {  // MPI_UNDEFINED is negative.
    Pending& pending = *tested[indices[i]];
    pending.real_ = MPI_REQUEST_NULL;
    pending.status_ = statuses[i];
    pending.error_ = result == MPI_SUCCESS ? result : statuses[i].MPI_ERROR;
  }
  for (Pending* const pending : tested) pending->end_test();
}

void Pending::end_test() noexcept {
  is_being_tested_ = false;
  if (std::exchange(cancels_after_test_, false)) Pending::cancel();
}

int Pending::cancel() {
  cancels_after_test_ = is_being_tested_;
  return real_request_done() || is_being_tested_ ? MPI_SUCCESS : PMPI_Cancel(&real_);
}

void copy_status(const MPI_Status& from, MPI_Status* to) {
  if (to == MPI_STATUS_IGNORE) return;
  const int error = to->MPI_ERROR;
  *to = from;
  to->MPI_ERROR = error;
}

void Pending::fill_status(MPI_Status* status) const { copy_status(status_, status); }

int Pending::report_result() noexcept {
  if (failure_) return raise_error(comm_->handle, call_, failure_);
  if (truncated_) return raise_error(comm_->handle, MPI_ERR_TRUNCATE, call_, "the message is longer than the buffer");
  return error_;
}

void Pending::take_result_of(const Pending& part) {
  status_ = part.status_;
  if (part.error_ != MPI_SUCCESS) error_ = part.error_;
  if (part.failure_) failure_ = part.failure_;
  truncated_ = truncated_ || part.truncated_;
}

}  // namespace gpupeer::mpi

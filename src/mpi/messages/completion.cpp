// The calls that take requests, and the barrier, by which a program may learn that a freed one has completed.
#include <algorithm>
#include <map>
#include <vector>

#include "mpi/calls/later.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/binding.hpp"
#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// Completes the array of requests of a call such as MPI_Waitall, which may mix the layer's and the real MPI's. The
/// functions that test need the LayerLock, and leave their error code in `result`.
class RequestArray {
 public:
  RequestArray(int count, MPI_Request* handles);

  /// If not, the real MPI can do the whole call: the placeholders of inactive requests are inactive too.
  [[nodiscard]] bool has_ours() const { return !ours_.empty(); }

  bool test_all(MPI_Status* statuses);
  /// For a call that repeats it until all are done, and so may retire each as soon as it is.
  bool test_all_while_waiting(MPI_Status* statuses);
  bool test_any(int* index, MPI_Status* status);
  bool test_some(int* count, int* indices, MPI_Status* statuses);

  /// Like `test_some`, but leaves the requests active. It gives their indices and statuses in order.
  [[nodiscard]] std::map<int, MPI_Status> peek_at_ours() const;
  /// The array with null in place of ours. It is empty if all are ours.
  [[nodiscard]] std::vector<MPI_Request>& theirs() { return theirs_; }
  [[nodiscard]] std::size_t count_of_ours() const { return ours_.size(); }

  [[nodiscard]] int result() const { return result_; }

 private:
  struct Ours {
    int index;
    Request* request;
  };

  void test_ours() const;
  /// Whether the first of ours that was not known to be done is done now. If only the GPU holds it up, this also tests
  /// the real requests of the later ones.
  bool poll_next();
  /// Copies back what the real MPI has done to its handles.
  void restore() const;
  /// Retires one of ours after `earlier` statuses have been written, whose error fields an error makes significant.
  void retire_among(const Ours& ours, MPI_Status* statuses, int place, int earlier);

  MPI_Request* handles_;
  int count_;
  std::vector<Ours> ours_;           ///< Those that are active.
  std::vector<MPI_Request> theirs_;  ///< As `handles_`, with null for ours. Empty if every request is ours.
  std::size_t done_ = 0;             ///< How many of ours, from the first, are known to be done.
  std::size_t tested_ = 0;           ///< The same for their requests of the real MPI.
  int result_ = MPI_SUCCESS;
};

RequestArray::RequestArray(int count, MPI_Request* handles) : handles_(handles), count_(count) {
  if (!layer_is_active() || handles == nullptr) return;
  const LayerLock lock;
  for (int index = 0; index < count; ++index) {
    Request* const request = find_request(handles[index]);
    if (request == nullptr || !request->pending) continue;
    if (ours_.empty()) ours_.reserve(static_cast<std::size_t>(count - index));
    ours_.push_back({index, request});
    request->pending->on_wait_started();
  }
  if (ours_.empty() || static_cast<int>(ours_.size()) == count) return;
  theirs_.assign(handles, handles + count);
  for (const Ours& ours : ours_) theirs_[ours.index] = MPI_REQUEST_NULL;
}

void RequestArray::test_ours() const {
  std::vector<Pending*> all(ours_.size());
  std::ranges::transform(ours_, all.begin(), [](const Ours& ours) { return ours.request->pending.get(); });
  Pending::test_together(all);
}

void RequestArray::restore() const {
  auto next = ours_.begin();
  for (int index = 0; index < count_; ++index) {
    if (next != ours_.end() && next->index == index) {
      ++next;
    } else {
      handles_[index] = theirs_[index];
    }
  }
}

void RequestArray::retire_among(const Ours& ours, MPI_Status* statuses, int place, int earlier) {
  const bool wanted = statuses != MPI_STATUSES_IGNORE;
  const int error = retire(*ours.request, &handles_[ours.index], wanted ? &statuses[place] : MPI_STATUS_IGNORE);
  if (error != MPI_SUCCESS && result_ == MPI_SUCCESS) {
    result_ = MPI_ERR_IN_STATUS;
    for (int i = 0; wanted && i < earlier; ++i) statuses[i].MPI_ERROR = MPI_SUCCESS;
  }
  if (wanted) statuses[place].MPI_ERROR = error;
}

bool RequestArray::poll_next() {
  Pending& next = *ours_[done_].request->pending;
  if (next.poll()) return true;
  // While this one waits for the GPU, the real MPI must be called to send the markers for which it had no room.
  if (!next.real_request_done()) return false;
  tested_ = std::max(tested_, done_);
  while (tested_ < ours_.size() && ours_[tested_].request->pending->test_real_request()) ++tested_;
  return false;
}

bool RequestArray::test_all_while_waiting(MPI_Status* statuses) {
  if (!theirs_.empty()) return test_all(statuses);
  for (; done_ < ours_.size(); ++done_) {
    if (!poll_next()) return false;
    retire_among(ours_[done_], statuses, ours_[done_].index, count_);
  }
  return true;
}

bool RequestArray::test_all(MPI_Status* statuses) {
  for (; done_ < ours_.size(); ++done_) {
    if (!poll_next()) return false;
  }
  if (!theirs_.empty()) {
    int flag = 0;
    result_ = PMPI_Testall(count_, theirs_.data(), &flag, statuses);
    if (flag == 0 && result_ == MPI_SUCCESS) return false;
    restore();
  }
  for (const Ours& ours : ours_) retire_among(ours, statuses, ours.index, count_);
  return true;
}

bool RequestArray::test_any(int* index, MPI_Status* status) {
  const auto is_done = [](const Ours& ours) { return ours.request->pending->update(); };
  auto found = std::ranges::find_if(ours_, is_done);
  if (found == ours_.end()) {
    test_ours();
    found = std::ranges::find_if(ours_, is_done);
  }
  if (found != ours_.end()) {
    *index = found->index;
    result_ = retire(*found->request, &handles_[*index], status);
    return true;
  }
  *index = MPI_UNDEFINED;
  if (theirs_.empty()) return false;
  int flag = 0;
  result_ = PMPI_Testany(count_, theirs_.data(), index, &flag, status);
  restore();
  return *index != MPI_UNDEFINED || result_ != MPI_SUCCESS;
}

bool RequestArray::test_some(int* count, int* indices, MPI_Status* statuses) {
  *count = 0;
  if (!theirs_.empty()) {
    result_ = PMPI_Testsome(count_, theirs_.data(), count, indices, statuses);
    *count = std::max(*count, 0);  // MPI_UNDEFINED is negative.
    restore();
  }
  test_ours();
  for (const Ours& ours : ours_) {
    if (!ours.request->pending->update()) continue;
    indices[*count] = ours.index;
    retire_among(ours, statuses, *count, *count);
    ++*count;
  }
  return *count != 0 || result_ != MPI_SUCCESS;
}

std::map<int, MPI_Status> RequestArray::peek_at_ours() const {
  const LayerLock lock;
  progress();
  std::map<int, MPI_Status> done;
  for (const Ours& ours : ours_) {
    if (ours.request->pending->poll()) ours.request->pending->fill_status(&done[ours.index]);
  }
  if (!done.empty()) finish_matched_freed_requests();
  return done;
}

/// Calls the real MPI's form of one of MPI 4.1's calls, which the layer's own header may lack.
template <class... Args>
int call_real(const char* name, Args... args) {
  return reinterpret_cast<int (*)(Args...)>(find_in_real_mpi(fmt::format("P{}", name).c_str()))(args...);
}

/// Null if it is the real MPI's.
Request* own_request(const MPI_Request* handle) {
  if (!layer_is_active() || handle == nullptr) return nullptr;
  const LayerLock lock;
  return find_request(*handle);
}

Request* active_request(const MPI_Request* handle) {
  Request* const request = own_request(handle);
  return request != nullptr && request->pending ? request : nullptr;
}

/// Without `flag`, it blocks.
template <class Test>
void test_or_wait(int* flag, Test test) {
  const auto test_and_progress = [&] {
    if (!test()) return false;
    finish_matched_freed_requests();
    return true;
  };
  if (flag == nullptr) {
    wait_until(test_and_progress);
  } else {
    *flag = test_once(test_and_progress) ? 1 : 0;
  }
}

template <class Real>
int complete_one(const char* call, MPI_Request* handle, int* flag, MPI_Status* status, Real real) {
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    Request* const request = active_request(handle);
    if (request == nullptr) return progress_after_real_call(real(), flag);
    int result = MPI_SUCCESS;
    test_or_wait(flag, [&] {
      if (!request->pending->poll()) return false;
      result = retire(*request, handle, status);
      return true;
    });
    return result;
  });
}

template <class Real, class Test>
int complete_many(const char* call, int count, MPI_Request* handles, int* flag, Real real, Test test) {
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    RequestArray array(count, handles);
    if (!array.has_ours()) return progress_after_real_call(real(), flag);
    test_or_wait(flag, [&] { return test(array); });
    return array.result();
  });
}

int get_status_all(int count, const MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  const char* const call = "MPI_Request_get_status_all";
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    RequestArray array(count, const_cast<MPI_Request*>(requests));
    if (!array.has_ours()) return progress_after_real_call(call_real(call, count, requests, flag, statuses), flag);
    const std::map<int, MPI_Status> done = array.peek_at_ours();
    *flag = done.size() == array.count_of_ours() ? 1 : 0;
    if (*flag != 0 && !array.theirs().empty())
      throw_if_reported(call_real(call, count, array.theirs().data(), flag, statuses));
    if (*flag == 0 || statuses == MPI_STATUSES_IGNORE) return MPI_SUCCESS;
    for (const auto& [index, status] : done) copy_status(status, &statuses[index]);
    return MPI_SUCCESS;
  });
}

int get_status_any(int count, const MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  const char* const call = "MPI_Request_get_status_any";
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    RequestArray array(count, const_cast<MPI_Request*>(requests));
    if (!array.has_ours()) return progress_after_real_call(call_real(call, count, requests, index, flag, status), flag);
    *index = MPI_UNDEFINED;
    if (const std::map<int, MPI_Status> done = array.peek_at_ours(); !done.empty()) {
      *index = done.begin()->first;
      copy_status(done.begin()->second, status);
    } else if (!array.theirs().empty()) {
      throw_if_reported(call_real(call, count, array.theirs().data(), index, flag, status));
    }
    *flag = *index != MPI_UNDEFINED ? 1 : 0;
    return MPI_SUCCESS;
  });
}

int get_status_some(int count, const MPI_Request requests[], int* found, int indices[], MPI_Status statuses[]) {
  const char* const call = "MPI_Request_get_status_some";
  return catch_as_mpi_error(call, MPI_COMM_NULL, [&] {
    RequestArray array(count, const_cast<MPI_Request*>(requests));
    if (!array.has_ours())
      return progress_after_real_call(call_real(call, count, requests, found, indices, statuses), found);
    *found = 0;
    if (!array.theirs().empty())
      throw_if_reported(call_real(call, count, array.theirs().data(), found, indices, statuses));
    *found = std::max(*found, 0);  // MPI_UNDEFINED is negative.
    for (const auto& [index, status] : array.peek_at_ours()) {
      if (statuses != MPI_STATUSES_IGNORE) copy_status(status, &statuses[*found]);
      indices[(*found)++] = index;
    }
    return MPI_SUCCESS;
  });
}

}  // namespace

std::vector<LaterCall> later_request_calls() {
  const auto entry = [](const char* name, auto* wrapper) {
    return LaterCall{name + 1, find_in_real_mpi(name) != nullptr, reinterpret_cast<void*>(wrapper)};
  };
  return {entry("PMPI_Request_get_status_all", get_status_all), entry("PMPI_Request_get_status_any", get_status_any),
          entry("PMPI_Request_get_status_some", get_status_some)};
}

}  // namespace gpupeer::mpi

using namespace gpupeer::mpi;

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own names.
int MPI_Wait(MPI_Request* request, MPI_Status* status) {
  return complete_one(__func__, request, nullptr, status, [&] { return PMPI_Wait(request, status); });
}

int MPI_Test(MPI_Request* request, int* flag, MPI_Status* status) {
  return complete_one(__func__, request, flag, status, [&] { return PMPI_Test(request, flag, status); });
}

int MPI_Waitall(int count, MPI_Request requests[], MPI_Status statuses[]) {
  return complete_many(
      __func__, count, requests, nullptr, [&] { return PMPI_Waitall(count, requests, statuses); },
      [&](RequestArray& array) { return array.test_all_while_waiting(statuses); });
}

int MPI_Testall(int count, MPI_Request requests[], int* flag, MPI_Status statuses[]) {
  return complete_many(
      __func__, count, requests, flag, [&] { return PMPI_Testall(count, requests, flag, statuses); },
      [&](RequestArray& array) { return array.test_all(statuses); });
}

int MPI_Waitany(int count, MPI_Request requests[], int* index, MPI_Status* status) {
  return complete_many(
      __func__, count, requests, nullptr, [&] { return PMPI_Waitany(count, requests, index, status); },
      [&](RequestArray& array) { return array.test_any(index, status); });
}

int MPI_Testany(int count, MPI_Request requests[], int* index, int* flag, MPI_Status* status) {
  return complete_many(
      __func__, count, requests, flag, [&] { return PMPI_Testany(count, requests, index, flag, status); },
      [&](RequestArray& array) { return array.test_any(index, status); });
}

int MPI_Waitsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status statuses[]) {
  return complete_many(
      __func__, count, requests, nullptr, [&] { return PMPI_Waitsome(count, requests, done, indices, statuses); },
      [&](RequestArray& array) { return array.test_some(done, indices, statuses); });
}

int MPI_Testsome(int count, MPI_Request requests[], int* done, int indices[], MPI_Status statuses[]) {
  int any = 0;
  return complete_many(
      __func__, count, requests, &any,
      [&] {
        const int result = PMPI_Testsome(count, requests, done, indices, statuses);
        any = result == MPI_SUCCESS ? *done : 0;
        return result;
      },
      [&](RequestArray& array) { return array.test_some(done, indices, statuses); });
}

int MPI_Barrier(MPI_Comm comm) {
  return catch_as_mpi_error(__func__, comm, [&] { return progress_after_real_call(PMPI_Barrier(comm)); });
}

int MPI_Request_get_status(MPI_Request handle, int* flag, MPI_Status* status) {
  return catch_as_mpi_error(__func__, MPI_COMM_NULL, [&] {
    const Request* const request = active_request(&handle);
    if (request == nullptr) return progress_after_real_call(PMPI_Request_get_status(handle, flag, status), flag);
    test_or_wait(flag, [&] { return request->pending->poll(); });
    if (*flag != 0) request->pending->fill_status(status);
    return MPI_SUCCESS;
  });
}

int MPI_Cancel(MPI_Request* handle) {
  const LayerLock lock;
  const Request* const request = active_request(handle);
  return request != nullptr ? request->pending->cancel() : PMPI_Cancel(handle);
}

int MPI_Request_free(MPI_Request* handle) {
  return catch_as_mpi_error(__func__, MPI_COMM_NULL, [&] {
    Request* const request = own_request(handle);
    if (request == nullptr) return PMPI_Request_free(handle);
    const LayerLock lock;
    free_request(*request);
    *handle = MPI_REQUEST_NULL;
    return MPI_SUCCESS;
  });
}

int MPI_Start(MPI_Request* handle) {
  Request* const request = own_request(handle);
  if (request == nullptr) return PMPI_Start(handle);
  const LayerLock lock;
  return start_request(*request);
}

int MPI_Startall(int count, MPI_Request requests[]) {
  if (!layer_is_active() || count <= 0 || requests == nullptr) return PMPI_Startall(count, requests);
  int result = MPI_SUCCESS;
  for (int index = 0; index < count && result == MPI_SUCCESS; ++index) result = MPI_Start(&requests[index]);
  return result;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

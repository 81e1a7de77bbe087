#include "mpi/messages/requests.hpp"

#include <algorithm>
#include <unordered_map>
#include <utility>
#include <vector>

#include "mpi/errors.hpp"
#include "mpi/messages/layer_lock.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

struct Requests {
  std::unordered_map<MPI_Request, Request> by_handle;
  std::vector<Request*> spare;
  std::vector<PendingRef> freed;
};

Requests& requests() {
  static auto* const all = new Requests;  // Never destroyed: that would call MPI after its end.
  return *all;
}

Request& new_request(MPI_Comm comm) {
  Requests& all = requests();
  if (!all.spare.empty()) {
    Request& request = *all.spare.back();
    all.spare.pop_back();
    return request;
  }
  MPI_Request handle = MPI_REQUEST_NULL;
  // A program that uses only sessions has no MPI_COMM_SELF.
  int has_self = 0;
  check_mpi(PMPI_Initialized(&has_self));
  check_mpi(PMPI_Recv_init(nullptr, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, has_self != 0 ? MPI_COMM_SELF : comm, &handle));
  Request& request = all.by_handle[handle];
  request.handle = handle;
  request.reusable = has_self != 0;
  return request;
}

Request& entry_for_real(MPI_Request handle) {
  Request& entry = requests().by_handle[handle];
  entry.handle = handle;
  entry.placeholder = false;
  return entry;
}

/// Returns its operation.
PendingRef release(Request& request) {
  PendingRef pending = std::move(request.pending);
  if (!request.placeholder || !request.reusable) {
    MPI_Request handle = request.handle;
    if (request.placeholder) PMPI_Request_free(&request.handle);
    requests().by_handle.erase(handle);
    return pending;
  }
  request.start = nullptr;
  request.hold.reset();
  requests().spare.push_back(&request);
  return pending;
}

/// A request of the real MPI with something to do afterwards. Its handle stays valid until it is concluded, as the
/// application holds it too: Open MPI's Fortran bindings store things in the request of a collective.
class ObservedRequest final : public Pending {
 public:
  ObservedRequest(const char* call, MPI_Comm comm, MPI_Request request, std::function<void()> finish)
      : Pending(call, communicator(comm)), request_(request), finish_(std::move(finish)) {}

  int cancel() override { return PMPI_Cancel(&request_); }

  int report_result() noexcept override {
    const int result = PMPI_Wait(&request_, MPI_STATUS_IGNORE);
    return result != MPI_SUCCESS ? result : Pending::report_result();
  }

 private:
  bool advance() override {
    int flag = 0;
    error_ = PMPI_Request_get_status(request_, &flag, &status_);
    if (error_ != MPI_SUCCESS) return true;
    if (flag != 0 && finish_) finish_();
    return flag != 0;
  }

  MPI_Request request_;
  std::function<void()> finish_;
};

/// A request of the real MPI that the application never sees.
class InternalRequest final : public Pending {
 public:
  InternalRequest(const char* call, MPI_Comm comm, MPI_Request request) : Pending(call, communicator(comm)) {
    real_ = request;
  }

 private:
  bool advance() override { return real_request_done(); }
};

}  // namespace

Request* find_request(MPI_Request handle) {
  const auto found = requests().by_handle.find(handle);
  return found == requests().by_handle.end() ? nullptr : &found->second;
}

MPI_Request make_request(PendingRef pending) {
  Request& request = new_request(pending->comm());
  request.pending = std::move(pending);
  return request.handle;
}

MPI_Request adopt_request(MPI_Request real, PendingRef pending) {
  entry_for_real(real).pending = std::move(pending);
  return real;
}

PendingRef take_over(const char* call, MPI_Comm comm, MPI_Request handle) {
  Request* const request = find_request(handle);
  return request ? release(*request) : std::make_unique<InternalRequest>(call, comm, handle);
}

int start_request(Request& request) {
  MPI_Comm comm = request.hold ? request.hold->get() : MPI_COMM_NULL;
  if (!request.start || request.pending) {
    return raise_error(comm, MPI_ERR_REQUEST, "MPI_Start", "the request is active, or not persistent");
  }
  return catch_as_mpi_error(request.call, comm, [&] { return request.start(request.pending); });
}

int retire(Request& request, MPI_Request* handle, MPI_Status* status) {
  const bool persistent = static_cast<bool>(request.start);
  const PendingRef pending = persistent ? std::move(request.pending) : release(request);
  if (!persistent) *handle = MPI_REQUEST_NULL;
  pending->fill_status(status);
  return pending->report_result();
}

void abandon(PendingRef pending) { requests().freed.push_back(std::move(pending)); }

void free_request(Request& request) {
  if (PendingRef pending = release(request)) abandon(std::move(pending));
}

void progress_freed_requests() {
  std::vector<PendingRef>& freed = requests().freed;
  if (freed.empty()) return;
  std::vector<PendingRef> polled = std::exchange(freed, {});
  std::vector<Pending*> all(polled.size());
  std::ranges::transform(polled, all.begin(), &PendingRef::get);
  Pending::test_together(all);
  for (PendingRef& pending : polled) {
    if (pending->update()) {
      pending->report_result();
    } else {
      freed.push_back(std::move(pending));
    }
  }
}

void finish_matched_freed_requests() {
  progress_freed_requests();
  while (std::ranges::any_of(requests().freed, &Pending::is_matched_receive)) {
    if (host_ranks() != nullptr) host_ranks()->group->progress();
    progress_freed_requests();
  }
}

bool has_freed_requests() { return !requests().freed.empty(); }

void free_placeholders() {
  for (const Request* const request : std::exchange(requests().spare, {})) {
    MPI_Request handle = request->handle;
    requests().by_handle.erase(handle);
    PMPI_Request_free(&handle);
  }
}

void finish_with(const MPI_Request* request, const char* call, MPI_Comm comm, std::function<void()> finish) {
  const LayerLock lock;
  static_cast<void>(
      adopt_request(*request, std::make_unique<ObservedRequest>(call, comm, *request, std::move(finish))));
}

MPI_Request make_persistent(const char* call, MPI_Comm comm, std::function<int(MPI_Request*)> start) {
  const LayerLock lock;
  Request& request = new_request(comm);
  request.hold.emplace(comm);
  request.start = [call, comm, start = std::move(start)](PendingRef& round) {
    MPI_Request started = MPI_REQUEST_NULL;
    const int result = start(&started);
    if (result == MPI_SUCCESS) round = take_over(call, comm, started);
    return result;
  };
  request.call = call;
  return request.handle;
}

void wrap_persistent(MPI_Request request, const char* call, MPI_Comm comm, std::function<void()> before,
                     std::function<void()> after) {
  const LayerLock lock;
  Request& entry = entry_for_real(request);
  entry.hold.emplace(comm);
  entry.start = [=, before = std::move(before), after = std::move(after)](PendingRef& round) mutable {
    before();
    const int result = PMPI_Start(&request);
    if (result == MPI_SUCCESS) round = std::make_unique<ObservedRequest>(call, comm, request, after);
    return result;
  };
  entry.call = call;
}

}  // namespace gpupeer::mpi

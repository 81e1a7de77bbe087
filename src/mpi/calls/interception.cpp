#include "mpi/calls/interception.hpp"

#include <cstdio>
#include <memory>
#include <utility>

#include "base/error.hpp"
#include "mpi/calls/windows.hpp"
#include "mpi/collectives/log.hpp"
#include "mpi/errors.hpp"
#include "mpi/memory/residence.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/requests.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// The real request is made once, on the substitutes: another rank's persistent call matches no other kind.
struct PersistentCollective {
  PersistentCollective(HostSubstitutes substitutes, MPI_Request request)
      : staging(std::move(substitutes)), real(request) {}
  PersistentCollective(const PersistentCollective&) = delete;
  PersistentCollective& operator=(const PersistentCollective&) = delete;
  ~PersistentCollective() { PMPI_Request_free(&real); }

  HostSubstitutes staging;
  MPI_Request real;
};

/// ROMIO's requests advance only when they are tested, which also frees them; so the application gets another handle.
class FileAccess final : public Pending {
 public:
  FileAccess(const char* call, MPI_Request request, HostSubstitutes staging)
      : Pending(call, communicator(MPI_COMM_SELF)), staging_(std::move(staging)) {
    real_ = request;
  }

 private:
  bool advance() override {
    if (real_request_done() && error_ == MPI_SUCCESS) staging_.upload();
    return real_request_done();
  }

  HostSubstitutes staging_;
};

}  // namespace

bool Interception::may_see_gpu() const noexcept {
  return is_cuda_loaded() && layer_is_active() && target_.comm != MPI_COMM_NULL;
}

bool Interception::begin(bool is_blocking) {
  if (!staging_.empty()) log_carrier(call_, "is carried by your MPI, on copies in host memory");
  if (is_blocking && target_.comm && !staging_.done()) {
    staging_.download_for_round_trip();
  } else {
    staging_.download();
  }
  return !staging_.done();
}

int Interception::fail() const noexcept {
  if (!target_.window && !target_.file) {
    MPI_Comm comm = target_.comm.value_or(MPI_COMM_WORLD);
    try {
      throw;
    } catch (const Reported& error) {
      return error.code;
    } catch (...) {
      return raise_error(comm, call_, std::current_exception());
    }
  }
  const auto [code, text] = name_error(call_, std::current_exception());
  // A file's errors are returned by default, and few programs look; a rank that aborts often loses MPI's own message.
  std::fprintf(stderr, "%s\n", text.data());
  if (target_.window) PMPI_Win_call_errhandler(*target_.window, code);
  if (target_.file) PMPI_File_call_errhandler(*target_.file, code);
  return code;
}

int Interception::finished(int result) const noexcept {
  try {
    if (result == MPI_SUCCESS) staging_.upload();
    return progress_after_real_call(result);
  } catch (...) {
    return fail();
  }
}

int Interception::started(int result, MPI_Request* request) noexcept {
  if (result != MPI_SUCCESS || staging_.empty()) return result;
  try {
    if (target_.file) {
      const LayerLock lock;
      *request = make_request(std::make_unique<FileAccess>(call_, *request, std::move(staging_)));
      return result;
    }
    // A call with nothing to wait for may be given a handle that others share.
    int complete = 0;
    check_mpi(PMPI_Request_get_status(*request, &complete, MPI_STATUS_IGNORE));
    if (complete != 0) return finished(result);
    finish_with(request, call_, *target_.comm,
                [staging = std::make_shared<HostSubstitutes>(std::move(staging_))] { staging->upload(); });
    return result;
  } catch (...) {
    return fail();
  }
}

int Interception::accessed_window(int result, int target_rank) noexcept {
  try {
    if (result == MPI_SUCCESS && !staging_.empty())
      keep_until_synchronized(*target_.window, target_rank, std::move(staging_));
    return result;
  } catch (...) {
    return fail();
  }
}

int Interception::made_persistent(int result, const MPI_Request* request) noexcept {
  if (result != MPI_SUCCESS || staging_.empty()) return result;
  try {
    const auto collective = std::make_shared<PersistentCollective>(std::move(staging_), *request);
    wrap_persistent(
        *request, call_, *target_.comm, [collective] { collective->staging.download(); },
        [collective] { collective->staging.upload(); });
    return result;
  } catch (...) {
    return fail();
  }
}

void refuse_gpu(const void* buffer) {
  if (is_gpu_only(reinterpret_cast<std::uintptr_t>(buffer))) {
    base::fail(base::ErrorKind::bad_input, "this call cannot take GPU memory; copy the data to host memory first");
  }
}

void refuse_gpu(const void* buffer, MPI_Count count, MPI_Datatype type) {
  if (touches_gpu(buffer, count, type))
    refuse_gpu(reinterpret_cast<void*>(Elements(buffer, count, type).gpu_address()));
}

}  // namespace gpupeer::mpi

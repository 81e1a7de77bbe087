// The base of every operation that the layer must see to completion, usually around a request of the real MPI.
#pragma once

#include <mpi.h>

#include <exception>
#include <memory>
#include <span>

#include "mpi/messages/communicators.hpp"

namespace gpupeer::mpi {

/// All of its functions need the LayerLock.
class Pending {
 public:
  Pending(const char* call, CommunicatorRef comm);
  Pending(const Pending&) = delete;
  Pending& operator=(const Pending&) = delete;
  virtual ~Pending() = default;

  /// Whether it is done. `poll` tests the real request, and `update` goes by the last test.
  bool poll() noexcept;
  bool update() noexcept;
  /// Whether the real request has completed, and left `status_` and `error_`.
  [[nodiscard]] bool real_request_done() const { return real_ == MPI_REQUEST_NULL; }
  /// Tests the real request, and does nothing else. Returns whether it has completed.
  bool test_real_request() noexcept;
  /// Tests the real requests of all with one call.
  static void test_together(std::span<Pending* const> all);

  /// Null once it has been freed.
  [[nodiscard]] MPI_Comm comm() const { return comm_->handle; }

  /// Says that the application has begun to wait for it.
  virtual void on_wait_started() {}
  virtual int cancel();
  /// Whether it is a receive that has met its message, and now waits for nothing but work on GPUs.
  [[nodiscard]] virtual bool is_matched_receive() const { return false; }

  /// Once it is done: the status, but for its error field.
  void fill_status(MPI_Status* status) const;
  /// Once it is done, and only once: its error code, of which the error handler has then heard.
  virtual int report_result() noexcept;

 protected:
  /// Takes over the outcome of a part that is done.
  void take_result_of(const Pending& part);

  const char* call_;
  CommunicatorRef comm_;
  MPI_Request real_ = MPI_REQUEST_NULL;
  MPI_Status status_{};
  int error_ = MPI_SUCCESS;  ///< The real MPI's, which has called the error handler itself.
  bool truncated_ = false;

 private:
  /// Does what has become possible. Returns whether it is done.
  virtual bool advance() = 0;
  void end_test() noexcept;

  std::exception_ptr failure_;
  bool done_ = false;
  /// A test may free the real request and then call an error handler, which may call the layer again. Until the test
  /// has returned, the request counts as not completed, and is not given to the real MPI a second time.
  bool is_being_tested_ = false;
  bool cancels_after_test_ = false;
};

/// All but the error field, which only calls that complete several requests may write.
void copy_status(const MPI_Status& from, MPI_Status* to);

using PendingRef = std::unique_ptr<Pending>;

}  // namespace gpupeer::mpi

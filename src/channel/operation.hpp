// One send or one receive, from its start until it is done.
#pragma once

#include <atomic>
#include <exception>
#include <memory>
#include <optional>

#include "base/recycling.hpp"
#include "channel/shared/protocol.hpp"
#include "driver/default_stream.hpp"
#include "driver/handles.hpp"
#include "transfer/region.hpp"
#include "transfer/routing/route.hpp"

namespace gpupeer::channel {

struct Operation {
  CUdeviceptr address = 0;
  std::size_t capacity = 0;  ///< For a send, the length of the message.
  transfer::Region region;
  CUcontext context = nullptr;      ///< Where its copies run. Null for host memory, which the CPU copies.
  std::shared_ptr<void> storage;    ///< Owns the buffer, if the caller does not.
  driver::Event after;              ///< Work on the caller's stream that must finish first.
  driver::StreamMark earlier_work;  ///< A send is offered at once, but nobody reads its buffer before this.
  bool is_blocking = false;         ///< The call that has started it returns only once it is done.

  std::optional<std::uint32_t> offer_id;  ///< Set once the other process is involved.
  std::size_t bytes = 0;                  ///< The size of the message.
  std::size_t moved = 0;                  ///< How much has been put into the ring, or taken from it.
  bool peer_may_access =
      false;  ///< Once the offer is accepted, the other process may copy from or to the buffer itself.

  /// Once set, the members below are final, and nothing more happens to the buffer unless `error` is `buffer_lost`.
  std::atomic<bool> done = false;
  transfer::Route route{transfer::RouteKind::host, ""};
  std::exception_ptr error;

  void finish(std::exception_ptr failure = nullptr) noexcept {
    after.reset();
    error = std::move(failure);
    done.store(true, std::memory_order_release);
  }
};

using OperationRef = std::shared_ptr<Operation>;

/// An operation on memory whose region and context are known. Throws as `check_end` does.
[[nodiscard]] inline OperationRef make_operation(CUdeviceptr address, std::size_t bytes, const transfer::Region& region,
                                                 CUcontext context) {
  if (bytes != 0) transfer::check_end("buffer", address, bytes, region);
  auto operation = std::allocate_shared<Operation>(base::RecyclingAllocator<Operation>());
  operation->address = address;
  operation->capacity = bytes;
  operation->region = region;
  operation->context = context;
  return operation;
}

/// An error to finish an operation with.
[[nodiscard]] inline std::exception_ptr make_error(base::ErrorKind kind, std::string_view message) {
  return std::make_exception_ptr(base::Error(kind, std::string(message)));
}

}  // namespace gpupeer::channel

// The copy engine, which copies between any two pointers by the fastest route that is known to work. It also supplies
// channels and the MPI layer with pinned memory and with copies.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "driver/default_stream.hpp"
#include "driver/streams.hpp"
#include "transfer/batch/end_report.hpp"
#include "transfer/copy.hpp"
#include "transfer/region.hpp"
#include "transfer/routing/route.hpp"
#include "transfer/standby/round_trip.hpp"
#include "transfer/standby/standby_kernel.hpp"

namespace gpupeer::transfer {

enum class Force { none, direct, staged };

/// Is told of each route as it is taken, with the names of the two places.
using RouteObserver = std::function<void(const std::string& from, const std::string& to, const Route& route)>;

struct EngineOptions {
  RouteResolver resolver;     ///< Chooses the route between two GPUs. It is not asked while a route is forced.
  Force force = Force::none;  ///< Staging applies to any two GPU pointers, even within one context.
  RouteObserver observer;
  bool calibrate = true;  ///< Without calibration, staging uses a slot size that is fair on most hosts.
  /// Answers from stored results alone, at once. It is asked about forced routes, and about each GPU's own link to the
  /// host, with that GPU named twice.
  RouteResolver stored_resolver = nothing_known;
  std::optional<std::size_t> pinned_budget;  ///< In place of `default_pinned_budget()`.
  /// Pinned memory is released after one to two idle periods. The period starts at this value, and grows whenever
  /// released memory must be pinned again.
  std::chrono::milliseconds idle_period{5000};
};

class PinnedBlock;

/// include/gpupeer/gpupeer.h states the contract of the first four functions. Errors are base::Error. Thread-safe. Its
/// copies must have finished before it is destroyed.
class Engine {
 public:
  explicit Engine(const EngineOptions& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  void copy(CUdeviceptr dst, CUdeviceptr src, std::size_t bytes, CUstream stream);
  void copy_batch(std::span<const Copy> copies, CUstream stream);
  [[nodiscard]] Route route(CUdeviceptr dst, CUdeviceptr src);
  void prepare(CUdeviceptr dst, CUdeviceptr src);

  /// Makes a pageable copy in place of the driver's own call, with that call's ordering and blocking. Returns false,
  /// or throws, if the driver should make it after all, as for any copy that is wrong, captured or not made faster.
  [[nodiscard]] bool copy_for_driver(const Copy& copy, CUstream stream, bool synchronous);

  // The next three serve messages. They load the engine's kernels only if `ContextState::may_set_up` agrees.

  /// A batch that is neither checked nor routed: kernels of the stream's context must be able to reach every end.
  void copy_reachable(std::span<const Copy> copies, CUstream stream);

  /// A copy that is neither checked nor routed: both ends must be in the memory of the stream's GPU. The stream's
  /// context must be current.
  [[nodiscard]] EndReport copy_within_gpu(const Copy& copy, const driver::BoundStream& stream);
  /// The same, but only if one of the engine's kernels suits the copy. That kernel also reports its start.
  [[nodiscard]] std::optional<EndReport> copy_by_kernel(const Copy& copy, const driver::BoundStream& stream);
  /// Has the GPU report the end of the work that is now on a stream, whose context must be current.
  [[nodiscard]] EndReport report_end_of(const driver::BoundStream& stream);
  /// These provide a kernel that waits for short copies to or from pinned memory. See standby_kernel.hpp and
  /// round_trip.hpp.
  [[nodiscard]] std::shared_ptr<StandbyKernel> reserve_standby(CUcontext context, const StandbyWork& work);
  [[nodiscard]] RoundTrip start_round_trip(std::span<const Copy> downloads, std::span<const Copy> uploads);

  /// Launches a kernel that does nothing, and so ends as soon as the GPU has room for a block of the engine's
  /// kernels.
  void launch_empty_kernel(CUstream stream);

  /// A stream of the engine's own, which waits for none of the application's, on the GPU that holds `gpu_address`.
  [[nodiscard]] driver::BoundStream own_stream(CUdeviceptr gpu_address);
  [[nodiscard]] driver::BoundStream own_stream_in(CUcontext context);
  /// Makes a batch of copies on that stream, and waits for them. It too may put off loading the kernels.
  void copy_and_wait(std::span<const Copy> copies, CUdeviceptr gpu_address);

  /// What the engine keeps in a context. It is made at the first call.
  [[nodiscard]] std::shared_ptr<ContextState> state_of(CUcontext context);

  /// Loads the engine's kernels into a context now, since that waits for every kernel that is running there. The
  /// context does not count as used yet. Returns false if this driver cannot load them.
  bool preload(CUcontext context);
  [[nodiscard]] bool has_loaded_kernels(CUcontext context);

  /// Whether the program has destroyed or reset a context that the engine had used. It is sure to notice only this
  /// one, which counts as used from now on.
  [[nodiscard]] bool has_lost_a_context(CUcontext context);

  /// A pinned buffer near the GPU that holds `gpu_address`, for a whole message. Null if no more can be pinned.
  [[nodiscard]] std::shared_ptr<std::byte> borrow_pinned(std::size_t bytes, CUdeviceptr gpu_address);

  /// Pins a channel's shared memory near a context's GPU, within the engine's budget. Null if no more can be pinned.
  [[nodiscard]] std::shared_ptr<PinnedBlock> pin(std::span<std::byte> memory, CUcontext context);

  /// The best size for the chunks in which a message of `bytes` leaves a context's GPU through `room` bytes of pinned
  /// memory. The first long message calibrates, for a second at most, where the memory for that can be given back and
  /// `ContextState::may_set_up` agrees.
  [[nodiscard]] std::size_t chunk_size(CUcontext context, std::size_t bytes, std::size_t room);

  /// Gives a stream its context, by the rule of `bind_stream` in call.hpp, for a call that names one buffer.
  [[nodiscard]] driver::BoundStream bind(CUstream stream, CUdeviceptr buffer);
  /// The same for a caller who means a default stream of the buffer's own GPU, whichever context is current.
  [[nodiscard]] driver::BoundStream bind_to_buffer(CUstream stream, CUdeviceptr buffer);

  /// Lets a caller mark points in a context's default stream, until that context is reset.
  [[nodiscard]] driver::DefaultStream& default_stream_of(CUcontext context);

  /// A context that can work on GPU memory: its own, or else the primary one of its GPU.
  [[nodiscard]] CUcontext context_for(const Region& region);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace gpupeer::transfer

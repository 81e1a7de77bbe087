// This file defines the per-process state of the simulated libcuda.so.1, and `run_call`, through which the entry points
// in sim/cuda/calls reach that state.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <string>
#include <type_traits>

#include "sim/cuda/links/interconnect.hpp"
#include "sim/cuda/status.hpp"
#include "sim/cuda/streams/capture.hpp"
#include "sim/state/call_tracker.hpp"
#include "sim/state/export.hpp"
#include "sim/translator/ptx.hpp"

namespace gpupeer::sim {

struct Event {
  Context* context = nullptr;
  unsigned flags = 0;
  std::shared_ptr<const Completion> completion;  ///< Null until it is recorded outside a capture.
  std::shared_ptr<Capture> capture;              ///< The capture in which it was last recorded, if any.
  std::set<std::size_t> captured;
  SharedEvent* shared = nullptr;  ///< Null unless it is an interprocess event.
};

struct HostKernel;

struct Module {
  Context* context = nullptr;
  std::vector<PtxKernel> kernels;
  std::map<std::string, CUfunction> functions;
  std::map<std::string, CUdeviceptr> variables;
};

struct Function {
  Context* context = nullptr;
  const Module* module = nullptr;
  std::string name;
  const HostKernel* kernel = nullptr;
};

/// Owns the objects that callers hold handles to. A handle is its object's address, so it may be reused after the
/// object is destroyed.
template <class Handle, class Object>
class HandleTable {
 public:
  Handle add(Object object) { return add(std::make_shared<Object>(std::move(object))); }
  Handle add(std::shared_ptr<Object> owned) {
    const auto handle = reinterpret_cast<Handle>(owned.get());
    objects_[handle] = std::move(owned);
    return handle;
  }
  std::shared_ptr<Object> at(Handle handle) const {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }
  void remove(Handle handle) { require(objects_.erase(handle) == 1, CUDA_ERROR_INVALID_HANDLE); }
  template <class Predicate>
  void remove_if(Predicate predicate) {
    std::erase_if(objects_, [&](const auto& entry) { return predicate(*entry.second); });
  }

 private:
  std::map<Handle, std::shared_ptr<Object>> objects_;
};

/// The state of the simulated driver in one process. Lock `scheduler` before using any member but `state` and `calls`.
class Driver {
 public:
  /// Throws if the process does not run under gpupeer-sim.
  [[nodiscard]] static Driver& instance();

  StateFile state = StateFile::from_environment();
  const Hardware& hardware = state->hardware;
  CallTracker calls{state};
  Scheduler scheduler;
  AddressSpace memory;
  Interconnect interconnect{state, scheduler};
  CaptureTracker captures;

  HandleTable<CUstream, Stream> streams;
  HandleTable<CUevent, Event> events;
  HandleTable<CUmodule, Module> modules;
  HandleTable<CUfunction, Function> functions;
  HandleTable<CUmemoryPool, Pool> pools;
  HandleTable<CUmemGenericAllocationHandle, PhysicalAllocation> physical_allocations;
  HandleTable<CUgraph, Graph> graphs;
  HandleTable<CUgraphExec, ExecutableGraph> executables;
  std::map<int, CUmemoryPool> default_pools;  ///< The default pool of each GPU, created on first use.
  std::map<int, CUmemoryPool> current_pools;

  /// Implements cuInit.
  void start();
  [[nodiscard]] bool started() const { return client_ != nullptr; }

  [[nodiscard]] int device_count() const { return static_cast<int>(visible_.size()); }
  [[nodiscard]] int gpu_of(CUdevice device) const;
  [[nodiscard]] CUdevice device_of(int gpu) const;
  [[nodiscard]] bool can_peer(int from, int to) const { return hardware.links[from][to].status == P2pStatus::ok; }

  /// Returns the calling thread's stack of contexts. The last one is current.
  [[nodiscard]] static std::vector<Context*>& context_stack();
  /// Returns the current context. Throws if there is none, if it was destroyed or if it has a sticky error.
  static Context& current();
  Context& context_of(CUcontext handle);
  [[nodiscard]] Context& primary_context(CUdevice device);
  [[nodiscard]] Context& create_context(CUdevice device);
  void activate(Context& context);
  /// Waits for the context's work, then frees everything that the context owns.
  void deactivate(Context& context);

  void enable_peer(Context& context, const Context& peer);
  void disable_peer(Context& context, const Context& peer);
  /// Throws unless the two GPUs support peer access and the connection keeps both within the limit of eight peers.
  void check_peering(int from, int to) const;

  [[nodiscard]] std::shared_ptr<Storage> allocate(int gpu, std::size_t bytes);
  /// Waits for every context that could be using the region, then removes it.
  void free_after_use(const std::shared_ptr<Region>& region);
  /// Applies `descriptions` to the access rights of memory that lies on the GPU `owner`.
  void set_access(AccessRights& access_rights, int owner, const CUmemAccessDesc* descriptions, std::size_t count) const;
  [[nodiscard]] int gpu_at(const CUmemLocation* location) const;

  [[nodiscard]] Stream make_stream(Context& context, unsigned flags) { return {&context, flags, ++ids_}; }
  /// Looks up a stream, including the null, legacy and per-thread ones. Throws if its context has a sticky error.
  [[nodiscard]] std::shared_ptr<Stream> stream_of(CUstream handle);
  /// Queues work and returns its completion. If the stream is capturing, records the work instead and returns null.
  std::shared_ptr<const Completion> submit(const std::shared_ptr<Stream>& stream, Work work, Completions after = {});
  /// Returns the work on other streams that new work on `stream` must wait for, by the rules of the legacy stream.
  [[nodiscard]] Completions implicit_dependencies(const Stream& stream) const;
  /// These wait, and then throw if the context has a sticky error.
  void wait(const Completions& completions, const Context& context);
  void wait_for_all(const Context& context);

 private:
  Driver();
  void publish_peers();

  ClientProcess* client_ = nullptr;
  std::vector<int> visible_;
  std::deque<Context> contexts_;  ///< The GPUs' primary contexts, then the others.
  std::uint64_t ids_ = 0;
};

/// This flag is set while the thread runs a host function, in which CUDA forbids every driver call.
[[nodiscard]] bool& in_host_function();

enum class Needs { nothing, init };

CUresult dispatch(const char* function, Needs needs, CUresult (*invoke)(const void*, Driver&), const void* body);

/// What a null stream means in the call that this thread is making. The `_ptsz` and `_ptds` entry points change it.
inline thread_local CUstream null_stream = CU_STREAM_LEGACY;

/// Runs the body of the exported `function` under the driver's lock, unless a fault applies to the call. The body
/// returns nothing or a status, or throws a CudaError.
template <class Body>
CUresult run_call(const char* function, const Body& body, Needs needs = Needs::init) {
  const auto invoke = [](const void* erased, Driver& driver) -> CUresult {
    if constexpr (std::is_void_v<std::invoke_result_t<Body, Driver&>>) {
      (*static_cast<const Body*>(erased))(driver);
      return CUDA_SUCCESS;
    } else {
      return (*static_cast<const Body*>(erased))(driver);
    }
  };
  return dispatch(function, needs, invoke, &body);
}

}  // namespace gpupeer::sim

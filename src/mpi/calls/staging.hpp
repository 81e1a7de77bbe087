// Gives a collective or file call host memory in place of its GPU buffers, and copies the data before and after.
#pragma once

#include <mpi.h>

#include <cstdint>
#include <span>
#include <vector>

#include "mpi/calls/arguments.hpp"
#include "mpi/datatypes/elements.hpp"
#include "mpi/datatypes/packed_type.hpp"
#include "mpi/memory/host_memory.hpp"
#include "transfer/standby/round_trip.hpp"

namespace gpupeer::mpi {

/// What a call does with part of a buffer. It may touch `scratch`, but nothing there matters before or after.
enum class Use { read, written, both, scratch };

/// `count` elements of a buffer, from element `first` on; in the w forms `first` counts bytes.
struct Block {
  Use use;
  std::int64_t count;
  std::int64_t first = 0;
};

/// Holds the host substitutes of one call. Each method that takes a buffer replaces the arguments that name it,
/// or does nothing if it is in host memory or is MPI_IN_PLACE.
class HostSubstitutes {
 public:
  /// The substitute has no holes, and a datatype of the same size. For data that MPI only moves. Elements that
  /// interleave and lie far apart are mirrored instead.
  void pack(BufferArgument buffer, MPI_Datatype& type, std::span<const Block> blocks);
  void pack(BufferArgument buffer, MPI_Datatype& type, Block block) { pack(buffer, type, {&block, 1}); }

  /// The same for a w form, where block i has type i.
  void pack_each(BufferArgument buffer, const MPI_Datatype*& types, std::span<const Block> blocks);

  /// The substitute has the buffer's own layout. For data that MPI or the user's operation interprets.
  void mirror(BufferArgument buffer, MPI_Datatype type, std::span<const Block> blocks);
  void mirror(BufferArgument buffer, MPI_Datatype type, Block block) { mirror(buffer, type, {&block, 1}); }

  /// The plan has done the call's work itself.
  void mark_done() { done_ = true; }
  [[nodiscard]] bool done() const { return done_; }

  [[nodiscard]] bool empty() const { return memory_.empty(); }
  /// Waits for the earlier work on every buffer, and fills the substitutes that the call reads.
  void download() const;
  /// The same for a blocking collective, whose upload is likely to follow within microseconds.
  void download_for_round_trip();
  void upload() const;

 private:
  struct Part {
    Elements elements;
    void* substitute;
    Use use;
    bool packed;

    [[nodiscard]] bool is_read() const { return use == Use::read || use == Use::both; }
    [[nodiscard]] bool is_written() const { return use == Use::written || use == Use::both; }
  };

  std::byte* allocate(std::size_t bytes, std::size_t used, std::uintptr_t gpu_address);
  /// Returns the context of the last buffer, or null if there is none.
  [[nodiscard]] CUcontext wait_for_all_earlier_work() const;
  void download_parts() const;
  [[nodiscard]] transfer::RoundTrip start_round_trip() const;

  std::vector<Part> parts_;
  std::vector<HostMemory> memory_;
  std::vector<std::uintptr_t> gpu_addresses_;  ///< One for each substitute.
  // Open MPI reads a non-blocking call's types, and its arrays of them, until the call completes.
  std::vector<PackedType> packed_types_;
  std::vector<OwnedDatatype> placed_types_;
  std::vector<std::vector<MPI_Datatype>> type_arrays_;
  transfer::RoundTrip round_trip_;
  bool done_ = false;
};

}  // namespace gpupeer::mpi

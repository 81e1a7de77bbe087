#include "mpi/calls/staging.hpp"

#include <algorithm>
#include <cstdlib>
#include <limits>
#include <utility>

#include "base/units.hpp"
#include "mpi/errors.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/memory/earlier_work.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// An address of the blocks that is on a GPU, or 0.
std::uintptr_t gpu_address_in(BufferArgument buffer, MPI_Datatype type, std::span<const Block> blocks) {
  if (buffer.get() == MPI_IN_PLACE || is_no_datatype(type)) return 0;
  for (const Block& block : blocks) {
    const void* const first = buffer.at(block.first == 0 ? 0 : block.first * Layout::of(type)->extent);
    if (touches_gpu(first, block.count, type)) return Elements(first, block.count, type).gpu_address();
  }
  return 0;
}

/// Drops empty blocks and joins those that follow each other, since each costs a wait for the GPU.
std::vector<Block> joined(std::span<const Block> blocks) {
  std::vector<Block> result;
  for (const Block& block : blocks) {
    if (block.count <= 0) continue;
    if (!result.empty() && result.back().use == block.use && result.back().first + result.back().count == block.first) {
      result.back().count += block.count;
    } else {
      result.push_back(block);
    }
  }
  return result;
}

/// The smallest range that holds the included blocks.
struct Hull {
  void include(std::int64_t from, std::int64_t to) {
    begin = std::min({begin, from, to});
    end = std::max({end, from, to});
  }
  [[nodiscard]] std::size_t size() const { return end - begin; }

  std::int64_t begin = std::numeric_limits<std::int64_t>::max();
  std::int64_t end = std::numeric_limits<std::int64_t>::min();
};

}  // namespace

std::byte* HostSubstitutes::allocate(std::size_t bytes, std::size_t used, std::uintptr_t gpu_address) {
  gpu_addresses_.push_back(gpu_address);
  const bool sparse = bytes > 16 * base::mib && bytes / 4 > used;
  return memory_.emplace_back(sparse ? pageable_memory(bytes) : pinned_memory(bytes, gpu_address)).get();
}

void HostSubstitutes::pack(BufferArgument buffer, MPI_Datatype& type, std::span<const Block> blocks) {
  const std::uintptr_t gpu_address = gpu_address_in(buffer, type, blocks);
  if (gpu_address == 0) return;
  const auto layout = Layout::of(type);
  const auto size = static_cast<std::int64_t>(layout->size);
  const std::vector<Block> parts = joined(blocks);
  // The displacements stay as they are, so the substitute has the gaps between blocks.
  Hull hull;
  std::size_t used = 0;
  for (const Block& block : parts) {
    hull.include(block.first, block.first + block.count);
    used += block.count;
  }
  // Where elements interleave, as a matrix's tiles do, packing widens each gap: possibly past all address space.
  if (size > std::abs(layout->extent) && hull.size() / 4 > used) {
    mirror(buffer, type, blocks);
    return;
  }
  std::byte* const memory = allocate(hull.size() * size, used * size, gpu_address);
  for (const Block& block : parts) {
    parts_.push_back({Elements(buffer.at(block.first * layout->extent), block.count, type),
                      memory + (block.first - hull.begin) * size, block.use, true});
  }
  buffer.place(hull.begin * size, memory);
  type = packed_types_.emplace_back(type, *layout).get();
}

void HostSubstitutes::pack_each(BufferArgument buffer, const MPI_Datatype*& types, std::span<const Block> blocks) {
  if (buffer.get() == MPI_IN_PLACE || types == nullptr) return;
  std::vector<MPI_Datatype> replaced;
  for (std::size_t i = 0; i < blocks.size(); ++i) {
    void* const first = buffer.at(blocks[i].first);
    if (!touches_gpu(first, blocks[i].count, types[i])) continue;
    const Elements elements(first, blocks[i].count, types[i]);
    std::byte* const memory = allocate(elements.bytes(), elements.bytes(), elements.gpu_address());
    parts_.push_back({elements, memory, blocks[i].use, true});

    // A displacement may be only an int, so the new type is what leads from the block to its substitute.
    const PackedType packed(types[i], elements.layout());
    const auto distance =
        static_cast<MPI_Aint>(reinterpret_cast<std::uintptr_t>(memory) - reinterpret_cast<std::uintptr_t>(first));
    MPI_Datatype placed = MPI_DATATYPE_NULL;
    check_mpi(PMPI_Type_create_hindexed_block(1, 1, &distance, packed.get(), &placed));
    if (replaced.empty()) replaced.assign(types, types + blocks.size());
    replaced[i] = placed_types_.emplace_back(committed(placed)).get();
  }
  if (!replaced.empty()) types = type_arrays_.emplace_back(std::move(replaced)).data();
}

void HostSubstitutes::mirror(BufferArgument buffer, MPI_Datatype type, std::span<const Block> blocks) {
  const std::uintptr_t gpu_address = gpu_address_in(buffer, type, blocks);
  if (gpu_address == 0) return;
  MPI_Count lower = 0;
  MPI_Count extent = 0;
  check_mpi(PMPI_Type_get_extent_x(type, &lower, &extent));
  const std::vector<Block> parts = joined(blocks);
  Hull hull;
  std::size_t used = 0;
  for (const Block& block : parts) {
    const std::int64_t first = block.first * extent;
    const Elements elements(buffer.at(first), block.count, type);
    hull.include(first + elements.span().first, first + elements.span().second);
    // The user's operation may copy whole structures, padding included.
    hull.include(first + lower, first + lower + block.count * extent);
    used += elements.bytes();
  }
  // It may also rely on their alignment.
  hull.begin -= static_cast<std::int64_t>(reinterpret_cast<std::uintptr_t>(buffer.at(hull.begin)) % 64);

  void* original = buffer.get();
  buffer.place(hull.begin, allocate(hull.size(), used, gpu_address));
  for (const Block& block : parts) {
    const std::int64_t first = block.first * extent;
    parts_.push_back(
        {Elements(BufferArgument(original).at(first), block.count, type), buffer.at(first), block.use, false});
  }
}

CUcontext HostSubstitutes::wait_for_all_earlier_work() const {
  // A wait takes over a microsecond even on an idle stream, so buffers of one context share it.
  CUcontext waited_for = nullptr;
  for (const std::uintptr_t address : gpu_addresses_) {
    CUcontext context = context_at(address);
    if (std::exchange(waited_for, context) != context) wait_for_earlier_work(context);
  }
  return waited_for;
}

void HostSubstitutes::download_parts() const {
  for (const Part& part : parts_) {
    if (part.is_read()) part.packed ? part.elements.gather(part.substitute) : part.elements.copy_to(part.substitute);
  }
}

void HostSubstitutes::download() const {
  static_cast<void>(wait_for_all_earlier_work());
  download_parts();
}

transfer::RoundTrip HostSubstitutes::start_round_trip() const {
  std::vector<transfer::Copy> downloads;
  std::vector<transfer::Copy> uploads;
  for (const Part& part : parts_) {
    const auto on_gpu = part.elements.contiguous_address();
    if (!on_gpu || part.elements.bytes() == 0) return nullptr;
    const std::uintptr_t on_host = driver::to_address(part.substitute) + (part.packed ? 0 : part.elements.span().first);
    if (part.is_read()) downloads.push_back({on_host, *on_gpu, part.elements.bytes()});
    if (part.is_written()) uploads.push_back({*on_gpu, on_host, part.elements.bytes()});
  }
  // Where ranks take turns on a GPU, a kernel that waits for one of them holds the others up.
  const HostRanks* const host = host_ranks();
  if (uploads.empty() || host == nullptr || host->ranks_taking_turns(uploads.front().dst) != 1) return nullptr;
  return library().start_round_trip(downloads, uploads);
}

void HostSubstitutes::download_for_round_trip() {
  CUcontext context = wait_for_all_earlier_work();
  if (context != nullptr && library().has_loaded_kernels(context)) round_trip_ = start_round_trip();
  if (!round_trip_ || !round_trip_(transfer::Direction::download)) download_parts();
}

void HostSubstitutes::upload() const {
  if (round_trip_ && round_trip_(transfer::Direction::upload)) return;
  for (const Part& part : parts_) {
    if (!part.is_written()) continue;
    part.packed ? part.elements.scatter(part.substitute, part.elements.bytes())
                : part.elements.copy_from(part.substitute);
  }
}

}  // namespace gpupeer::mpi

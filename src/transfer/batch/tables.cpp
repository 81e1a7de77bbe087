#include "transfer/batch/tables.hpp"

#include <algorithm>
#include <cstring>
#include <optional>

#include "transfer/batch/warp_copy.hpp"
#include "transfer/staging/pipeline.hpp"

namespace gpupeer::transfer {
namespace {

/// The stream's context must be current.
void launch_table(const EngineStream& on, std::span<const Copy> table) {
  constexpr unsigned warps_per_block = 4;
  driver::launch(on.state->kernel(CopyKernel::table),
                 static_cast<unsigned>(base::divide_up(table.size(), warps_per_block)), warps_per_block * warp_size,
                 on.stream, table.data(), static_cast<unsigned>(table.size()));
}

void run_table_on_cpu(std::span<const Copy> table) {
  for (const Copy& copy : table) std::memcpy(driver::to_pointer(copy.dst), driver::to_pointer(copy.src), copy.bytes);
}

/// The copies that pack some pieces into a buffer, and those that unpack them again.
struct StagedTables {
  std::span<Copy> pack;
  std::span<Copy> unpack;
};

/// Writes the tables for as many pieces as fit. In the buffer, each piece is aligned like its end on a GPU, so that the
/// kernel can move whole words.
StagedTables write_tables(std::span<const Copy> pieces, bool src_is_on_gpu, const BufferLease& data,
                          const BufferLease& tables) {
  constexpr std::size_t word = 16;
  const std::size_t capacity = tables.bytes() / sizeof(Copy) / 2;
  auto* const pack = reinterpret_cast<Copy*>(tables.data());
  Copy* const unpack = pack + capacity;
  std::size_t used = 0;
  std::size_t count = 0;
  for (; count < std::min(pieces.size(), capacity); ++count) {
    const Copy& piece = pieces[count];
    const std::size_t offset = base::round_up(used, word) + (src_is_on_gpu ? piece.src : piece.dst) % word;
    used = offset + piece.bytes;
    if (used > data.bytes()) break;
    pack[count] = {data.address() + offset, piece.src, piece.bytes};
    unpack[count] = {piece.dst, data.address() + offset, piece.bytes};
  }
  return {{pack, count}, {unpack, count}};
}

void pack_and_unpack(const StagedTables& tables, const ContextPair& contexts, BufferLease& data) {
  const EngineStream& caller = data.caller();
  if (!contexts.src) {
    run_table_on_cpu(tables.pack);
    launch_table(caller, tables.unpack);
  } else if (!contexts.dst) {
    launch_table(caller, tables.pack);
    caller.synchronize();
    run_table_on_cpu(tables.unpack);
  } else {
    Pipeline(contexts, data, {1, data.bytes()}, 1)
        .pass([&](const EngineStream& on, CUdeviceptr /*slot*/) { launch_table(on, tables.pack); },
              [&](const EngineStream& on, CUdeviceptr /*slot*/) { launch_table(on, tables.unpack); });
  }
}

}  // namespace

bool suits_table(const Copy& copy) {
  const bool bytewise = (copy.dst ^ copy.src) % sizeof(unsigned) != 0;
  return copy.bytes <= (bytewise ? table_piece : max_kernel_copy_bytes);
}

void cut_into_pieces(const Copy& copy, std::vector<Copy>& pieces) {
  for_each_part(copy, table_piece, [&](const Copy& piece) { pieces.push_back(piece); });
}

std::size_t run_table(std::span<const Copy> pieces, const EngineStream& caller, StagingBufferPool& pool) {
  if (caller.state->kernel(CopyKernel::table) == nullptr) return 0;
  std::size_t done = 0;
  while (done < pieces.size()) {
    const auto rest = pieces.subspan(done);
    BufferLease lease({pool, caller.state}, caller, rest.size_bytes(), FirstUse::table);
    if (!lease) break;
    const std::span table(reinterpret_cast<Copy*>(lease.data()), std::min(rest.size(), lease.bytes() / sizeof(Copy)));
    std::memcpy(table.data(), rest.data(), table.size_bytes());
    launch_table(caller, table);
    lease.finish();
    done += table.size();
  }
  return done;
}

std::size_t run_staged_table(std::span<const Copy> pieces, const ContextPair& contexts, const EngineStream& caller,
                             StagingBufferPool& pool) {
  for (const ContextStateRef& side : {contexts.src, contexts.dst}) {
    if (side && side->kernel(CopyKernel::table) == nullptr) return 0;
  }
  if (!contexts.src) caller.synchronize();  // Earlier work may write the pageable source.
  const BufferSource source{pool, contexts.src ? contexts.src : contexts.dst};
  std::size_t bytes = 0;
  for (const Copy& piece : pieces) bytes += piece.bytes + 32;
  std::size_t done = 0;
  while (done < pieces.size()) {
    const auto rest = pieces.subspan(done);
    // After an error `data` must be destroyed first, because it waits for the kernels that read the tables.
    std::optional<BufferLease> tables;
    BufferLease data(source, caller, bytes, contexts.src ? FirstUse::stream : FirstUse::host);
    if (!data) break;
    if (!tables.emplace(source, caller, 2 * rest.size_bytes(), FirstUse::table)) {
      data.finish();
      break;
    }
    const StagedTables written = write_tables(rest, contexts.src != nullptr, data, *tables);
    pack_and_unpack(written, contexts, data);
    tables->finish();
    data.finish();
    done += written.pack.size();
  }
  return done;
}

}  // namespace gpupeer::transfer

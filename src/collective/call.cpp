#include "collective/call.hpp"

#include "base/error.hpp"
#include "driver/context.hpp"
#include "transfer/region.hpp"

namespace gpupeer::collective {
namespace {

using base::ErrorKind;

void check_buffer(const char* name, Range range) {
  if (range.bytes == 0) return;
  const transfer::Region region = transfer::find_region(range.address);
  transfer::check_end(name, range.address, range.bytes, region);
  if (region.kind == transfer::MemoryKind::pageable)
    base::fail(ErrorKind::bad_input, "the {} is in pageable host memory, which no kernel can reach", name);
  // Even with peer access, a kernel must not use a link that nobody has proven.
  const CUdevice own = driver::current_device();
  if (region.only_on_gpu() && region.device != own)
    base::fail(ErrorKind::bad_input, "the {} is on device {}, but this rank is on device {}", name, region.device, own);
  if (!region.addressable)
    base::fail(ErrorKind::bad_input, "the {} is not in memory that this rank's GPU can reach", name);
}

bool overlap(Range one, Range other) {
  return one.bytes != 0 && other.bytes != 0 && one.address < other.address + other.bytes &&
         other.address < one.address + one.bytes;
}

[[noreturn]] void refuse_overlap() {
  base::fail(ErrorKind::bad_input, "the source and the destination overlap, but the call is not in place");
}

Word sum_of(Word address, std::size_t offset) {
  if (offset > SIZE_MAX - address) base::fail(ErrorKind::bad_input, "a part's offset is too large");
  return address + offset;
}

void check_parts(const Call& call, unsigned rank) {
  const auto sent = [&](const Part& part) { return Range{sum_of(call.src, part.send_offset), part.send_bytes}; };
  const auto received = [&](const Part& part) {
    return Range{sum_of(call.dst, part.receive_offset), part.receive_bytes};
  };
  if (const Part& own = call.parts[rank]; own.send_bytes != own.receive_bytes) {
    base::fail(ErrorKind::bad_input, "this rank sends itself {} bytes, but expects {}", own.send_bytes,
               own.receive_bytes);
  }
  for (const Part& part : call.parts) {
    check_buffer("source", sent(part));
    check_buffer("destination", received(part));
    for (const Part& other : call.parts) {
      const bool same = &other == &part;
      if (!same && overlap(received(part), received(other))) refuse_overlap();
      const bool in_place = same && sent(part).address == received(part).address;
      if (!in_place && overlap(received(part), sent(other))) refuse_overlap();
    }
  }
}

}  // namespace

void check_call(const Call& call, unsigned rank, unsigned ranks) {
  using enum Kind;
  if (call.root >= ranks) base::fail(ErrorKind::bad_input, "the root must be one of the group's {} ranks", ranks);
  if (call.kind == all_to_all_v) {
    check_parts(call, rank);
    return;
  }
  if (call.bytes > SIZE_MAX / ranks)
    base::fail(ErrorKind::bad_input, "{} bytes for each rank are too many", call.bytes);
  Range src{call.src, call.bytes};
  Range dst{call.dst, call.bytes};
  if (has_src_parts(call.kind)) src.bytes *= ranks;
  if (has_dst_parts(call.kind)) dst.bytes *= ranks;
  if (call.kind == broadcast && rank != call.root) src.bytes = 0;
  if (call.kind == reduce && rank != call.root) dst.bytes = 0;
  check_buffer("source", src);
  check_buffer("destination", dst);
  const Word own_part = rank * call.bytes;
  const bool in_place = src.address + (call.kind == reduce_scatter ? own_part : 0) ==
                        dst.address + (call.kind == all_gather ? own_part : 0);
  if (!in_place && overlap(src, dst)) refuse_overlap();
}

}  // namespace gpupeer::collective

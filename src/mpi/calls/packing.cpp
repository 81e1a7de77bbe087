// Calls that turn elements into a stream of bytes, in memory or in a file.

#include "base/error.hpp"
#include "mpi/calls/plans.hpp"
#include "mpi/errors.hpp"
#include "mpi/memory/earlier_work.hpp"

namespace gpupeer::mpi::plans {
namespace {

/// Both MPIs pack a type's bytes and nothing else, so elements on a GPU go straight to or from the packed buffer.
/// Elements in host memory are left to MPI. `use` is that of the packed buffer.
void stage_packing(HostSubstitutes& staging, Buffer typed, Count count, MPI_Datatype type, Buffer packed, Count size,
                   Position position, Use use) {
  if (count <= 0 || position.get() < 0 || size < 0 || packed.get() == nullptr || is_no_datatype(type)) return;
  const Elements elements(typed.get(), count, type);
  const auto bytes = static_cast<Count>(elements.bytes());
  if (elements.gpu_address() == 0 && !touches_gpu(packed.get(), bytes, MPI_BYTE)) return;
  if (bytes > size - position.get()) {
    throw TooLong(
        fmt::format("{} bytes from position {} pass the end of a packed buffer of {}", bytes, position.get(), size));
  }
  if (elements.gpu_address() == 0) {
    staging.mirror(packed, MPI_BYTE, {use, bytes, position.get()});
    return;
  }
  void* const at = packed.at(position.get());
  wait_for_earlier_work(context_of(elements));
  use == Use::written ? elements.gather(at) : elements.scatter(at, bytes);
  position.set(position.get() + bytes);
  staging.mark_done();
}

/// Only MPI knows how long the external form is, so all that follows the position is staged.
void stage_external(HostSubstitutes& staging, Buffer packed, Count size, Position position, Use use) {
  if (position.get() >= 0) staging.mirror(packed, MPI_BYTE, {use, size - position.get(), position.get()});
}

}  // namespace

void pack(HostSubstitutes& staging, Buffer in, Count count, MPI_Datatype type, Buffer out, Count size,
          Position position, MPI_Comm /*comm*/) {
  stage_packing(staging, in, count, type, out, size, position, Use::written);
}

void unpack(HostSubstitutes& staging, Buffer in, Count size, Position position, Buffer out, Count count,
            MPI_Datatype type, MPI_Comm /*comm*/) {
  stage_packing(staging, out, count, type, in, size, position, Use::read);
}

void pack_external(HostSubstitutes& staging, Buffer in, Count count, MPI_Datatype type, Buffer out, Count size,
                   Position position) {
  staging.mirror(in, type, {Use::read, count});
  stage_external(staging, out, size, position, Use::both);
}

void unpack_external(HostSubstitutes& staging, Buffer in, Count size, Position position, Buffer out, Count count,
                     MPI_Datatype type) {
  stage_external(staging, in, size, position, Use::read);
  staging.mirror(out, type, {Use::both, count});
}

/// A read may end early, at the end of the file, and what it does not reach must stay as it was.
void read_file(HostSubstitutes& staging, Buffer buffer, Count count, MPI_Datatype type) {
  staging.mirror(buffer, type, {Use::both, count});
}

void write_file(HostSubstitutes& staging, Buffer buffer, Count count, MPI_Datatype type) {
  staging.mirror(buffer, type, {Use::read, count});
}

}  // namespace gpupeer::mpi::plans

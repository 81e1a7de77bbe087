#include "mpi/memory/earlier_work.hpp"

#include "base/text.hpp"
#include "mpi/loading/library.hpp"

namespace gpupeer::mpi {
namespace {

bool is_wanted() {
  static const bool wanted = base::setting("GPUPEER_MPI_WAIT") != "0";
  return wanted;
}

}  // namespace

CUcontext context_at(std::uintptr_t gpu_address) {
  return gpu_address != 0 ? library().bind_to_buffer(nullptr, gpu_address).context : nullptr;
}

CUcontext context_of(const Elements& elements) {
  CUcontext own = elements.gpu_region().context;
  return own != nullptr ? own : context_at(elements.gpu_address());
}

driver::StreamMark mark_earlier_work(CUcontext context) {
  return context != nullptr && is_wanted() ? library().mark_default_stream(context) : driver::StreamMark();
}

void wait_for_earlier_work(CUcontext context) {
  if (context != nullptr && is_wanted()) driver::wait_for_default_stream(context);
}

}  // namespace gpupeer::mpi

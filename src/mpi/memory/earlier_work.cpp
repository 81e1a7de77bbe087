#include "mpi/memory/earlier_work.hpp"

#include "base/text.hpp"

namespace gpupeer::mpi {
namespace {

bool is_wanted() {
  static const bool wanted = base::setting("GPUPEER_MPI_WAIT") != "0";
  return wanted;
}

}  // namespace

driver::StreamMark mark_earlier_work(const Elements& elements) {
  if (elements.gpu_address() == 0 || !is_wanted()) return {};
  return driver::StreamMark(default_stream_of(elements));
}

bool has_earlier_work(CUcontext context) {
  return context != nullptr && is_wanted() && !driver::is_default_stream_idle(context);
}

void wait_for_earlier_work(CUcontext context) {
  if (context != nullptr && is_wanted()) driver::wait_for_default_stream(context);
}

}  // namespace gpupeer::mpi

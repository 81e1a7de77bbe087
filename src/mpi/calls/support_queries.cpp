// The calls by which a program asks whether its MPI takes GPU pointers.
#include <mpi.h>

#include <array>
#include <string>

#include "mpi/errors.hpp"
#include "mpi/loading/binding.hpp"
#include "mpi/messages/startup.hpp"

namespace gpupeer::mpi {
namespace {

/// MPI 4.1 lists the kinds of memory that a communicator takes under this key.
void add_cuda_memory_kinds(MPI_Info info) {
  const char* const key = "mpi_memory_alloc_kinds";
  std::array<char, MPI_MAX_INFO_VAL + 1> value{};
  int found = 0;
  check_mpi(PMPI_Info_get(info, key, MPI_MAX_INFO_VAL, value.data(), &found));
  const std::string kinds = found != 0 ? value.data() : "mpi,system";
  if (kinds.find("cuda") == std::string::npos)
    check_mpi(PMPI_Info_set(info, key, (kinds + ",cuda,cuda:device,cuda:host,cuda:managed").c_str()));
}

}  // namespace
}  // namespace gpupeer::mpi

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int MPI_Comm_get_info(MPI_Comm comm, MPI_Info* info) {
  using namespace gpupeer::mpi;
  return catch_as_mpi_error(__func__, comm, [&] {
    throw_if_reported(PMPI_Comm_get_info(comm, info));
    if (layer_is_active()) add_cuda_memory_kinds(*info);
    return MPI_SUCCESS;
  });
}

#ifdef MPICH_VERSION
int MPIX_Query_cuda_support() { return 1; }

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
int MPIX_GPU_query_support(int kind, int* supported) {
  // Intel MPI has no such call.
  const bool exists = gpupeer::mpi::find_in_real_mpi("PMPIX_GPU_query_support") != nullptr;
  *supported = 0;
  const int result = exists ? PMPIX_GPU_query_support(kind, supported) : MPI_SUCCESS;
  if (result == MPI_SUCCESS && kind == MPIX_GPU_SUPPORT_CUDA) *supported = 1;
  return result;
}
#else
extern "C" __attribute__((visibility("default"))) int MPIX_Query_cuda_support() { return 1; }
#endif

// Checks the MPI layer's calls other than point-to-point, on the simulator or a real GPU.
// usage: mpirun -np 3 gpupeer run --mpi -- mpi-calls-ABI SEED SUITE...
#include <dlfcn.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <map>

#include "trial.hpp"

namespace gpupeer::mpi_calls {
namespace {

/// As an interpreter would load it: after MPI has started.
void try_loaded_fortran(Trial& /*trial*/) {
  std::string path = std::filesystem::read_symlink("/proc/self/exe");
  path.replace(path.rfind("calls"), 5, "fortran");
  void* const library = ::dlopen((path + ".so").c_str(), RTLD_NOW);
  require(library != nullptr, "cannot load " + path + ".so");
  reinterpret_cast<void (*)()>(::dlsym(library, "with_each_binding"))();
}

}  // namespace
}  // namespace gpupeer::mpi_calls

int main(int argc, char** argv) try {
  using namespace gpupeer;
  using namespace gpupeer::mpi_calls;
  const std::map<std::string, void (*)(Trial&)> suites{{"across-hosts", try_across_hosts},
                                                       {"after-reset", try_after_reset},
                                                       {"carried", try_carried},
                                                       {"long-reduction", try_long_reduction},
                                                       {"progress", try_progress},
                                                       {"collectives", try_collectives},
                                                       {"datatypes", try_datatypes},
                                                       {"failed-gpu", try_failed_gpu},
                                                       {"failures-across-hosts", try_failures_across_hosts},
                                                       {"files", try_files},
                                                       {"fortran", try_loaded_fortran},
                                                       {"freed-buffer", try_freed_buffer},
                                                       {"freed-short-buffer", try_freed_short_buffer},
                                                       {"large", try_large},
                                                       {"later", try_later_release},
                                                       {"mismatched-counts", try_mismatched_counts},
                                                       {"refusals", try_refusals},
                                                       {"resets", try_messages_after_resets},
                                                       {"round-trips", try_round_trips},
                                                       {"huge", try_huge},
                                                       {"threads", try_threads},
                                                       {"turns", try_turns}};
  const auto has_suite = [&](const std::string& name) { return std::find(argv, argv + argc, name) != argv + argc; };
  // A context that is current in MPI_Init gets the layer's kernels at once.
  if (has_suite("round-trips")) driver::cuda().ctx_set_current(driver::retain_primary_context(0).disown());
  int level = 0;
  MPI_Init_thread(&argc, &argv, has_suite("threads") ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE, &level);
  const auto context = driver::retain_primary_context(0);
  driver::cuda().ctx_set_current(context.get());
  Trial trial(context.get(), std::stoul(argc > 1 ? argv[1] : ""));
  for (int i = 2; i < argc; ++i) {
    const int before = trial.count();
    const double start = MPI_Wtime();
    require(suites.contains(argv[i]), fmt::format("there is no suite named {}", argv[i]));
    suites.at(argv[i])(trial);
    std::printf("%s passed: %d comparisons in %.2f s\n", argv[i], trial.count() - before, MPI_Wtime() - start);
    std::fflush(stdout);
  }
  return MPI_Finalize();
} catch (const std::exception& error) {
  std::fprintf(stderr, "FAILED: %s\n", error.what());
  return 1;
}

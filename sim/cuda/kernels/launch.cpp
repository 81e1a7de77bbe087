#include "sim/cuda/kernels/launch.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace gpupeer::sim {
namespace {

constexpr double launch_latency = 1e-6;
constexpr std::size_t max_threads_per_block = 1024;
constexpr std::size_t eager_resident_blocks = 16;

std::map<std::string, HostKernel>& host_kernels() {
  static auto* const all = new std::map<std::string, HostKernel>;  // Kernels may still run during exit.
  return *all;
}

/// Chooses how a launch is timed; only the benchmark's kernels are special. The pointer chase is timed as dependent
/// reads. The copy kernels take a repeat count as their fourth argument. To save CPU time this lowers it to 1, and the
/// single pass is timed as if it had been repeated.
KernelTiming choose_timing(const Function& function, std::vector<std::byte>& arguments) {
  if (function.name == "gpupeer_bench_chase") return {.dependent_read_bytes = 2 * sizeof(std::uint64_t)};
  if (function.name != "gpupeer_bench_stream" && function.name != "gpupeer_bench_spread") return {};
  const auto& sizes = function.kernel->parameter_sizes;
  std::byte* const argument = &arguments.at(std::reduce(sizes.begin(), sizes.begin() + 3));
  unsigned repeats = 0;
  std::memcpy(&repeats, argument, sizeof repeats);
  const unsigned passes = std::min(repeats, 1U);
  std::memcpy(argument, &passes, sizeof passes);
  return {.repeats = repeats};
}

}  // namespace

KernelRegistration::KernelRegistration(const char* name, HostKernel kernel) {
  host_kernels()[name] = std::move(kernel);
}

const HostKernel* find_host_kernel(const std::string& name) {
  const auto found = host_kernels().find(name);
  return found == host_kernels().end() ? nullptr : &found->second;
}

Work launch_work(Driver& driver, const Function& function, Dimensions blocks, Dimensions threads,
                 void* const* arguments) {
  const auto count = [](Dimensions size) { return std::size_t{size.x} * size.y * size.z; };
  require(count(blocks) > 0 && blocks.x <= INT32_MAX && count(threads) > 0 && count(threads) <= max_threads_per_block);
  std::vector<std::byte> packed;
  for (const std::size_t size : function.kernel->parameter_sizes) {
    require(arguments != nullptr && *arguments != nullptr);
    const auto* const bytes = static_cast<const std::byte*>(*arguments++);
    packed.insert(packed.end(), bytes, bytes + size);
  }
  const KernelTiming timing = choose_timing(function, packed);
  const auto run = [&driver, function, blocks, threads, timing, packed = std::move(packed)](double& clock) {
    clock += launch_latency;
    KernelMemory memory(driver, *function.context, timing, clock);
    const int gpu = function.context->gpu;
    driver.interconnect.kernel_started(gpu);
    // `kernel_ended` applies deferred writes and can throw, so it must not be called from a destructor.
    try {
      function.kernel->run({memory, packed.data(), blocks, threads}, Scheduler::is_eager() ? eager_resident_blocks : 1);
      memory.account_accesses();
    } catch (...) {
      driver.interconnect.kernel_ended(gpu);
      throw;
    }
    driver.interconnect.kernel_ended(gpu);
  };
  return {.run = run, .kind = Work::Kind::kernel};
}

}  // namespace gpupeer::sim

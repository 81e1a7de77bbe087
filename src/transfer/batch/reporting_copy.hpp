// A copy within one GPU whose kernel reports its end in host memory. A thread that polls sees that report about two
// microseconds before the driver says that the stream is idle, which is a fifth of a short message's time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <span>

#include "driver/cuda.hpp"
#include "transfer/copy.hpp"

namespace gpupeer::transfer {

class ContextState;

/// Launches take turns with these rows. Each block of a kernel writes the launch's stamp to its own word of the row.
using ReportWords = std::array<std::array<std::uint32_t, 128>, 8>;

/// The most threads in a block of that kernel.
inline constexpr unsigned reporting_threads = 512;

class ReportingCopy {
 public:
  /// One that never reports.
  ReportingCopy() = default;
  /// Queues a copy between two buffers in the memory of the context's own GPU. The context must be current. A copy
  /// that does not suit the kernel is left to the driver, and never reports.
  ReportingCopy(std::shared_ptr<ContextState> context, const Copy& copy, CUstream stream);

  [[nodiscard]] bool will_report() const { return context_ != nullptr; }
  /// True only if the copy has finished. A later launch may overwrite the report, and a kernel that fails makes none,
  /// so the caller must ask the stream as well.
  [[nodiscard]] bool has_reported() const;

 private:
  std::shared_ptr<ContextState> context_;  ///< Owns the words.
  std::span<std::uint32_t> words_;
  std::uint32_t stamp_ = 0;
};

}  // namespace gpupeer::transfer

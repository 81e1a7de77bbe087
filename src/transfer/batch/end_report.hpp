// Lets the GPU report the end of some work by writing to host memory. A thread that polls there learns of the end a
// microsecond or two before the driver says that the stream is idle, which is much of a short message's time.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/deadline.hpp"
#include "driver/cuda.hpp"
#include "transfer/copy.hpp"

namespace gpupeer::transfer {

class ContextState;

/// Reports take turns with these words, to which the GPU writes a report's stamp.
struct ReportWords {
  std::array<std::array<std::uint32_t, 1>, 1024> of_streams;
  std::array<std::uint32_t, 1024> of_starts;
  std::array<std::array<std::uint32_t, 128>, 8> of_kernels;  ///< A row has a word for each block.
};

/// The most threads in a block of the kernel that reports.
inline constexpr unsigned reporting_threads = 512;

/// The functions that make one need its context to be current.
class EndReport {
 public:
  /// One that never comes.
  EndReport() = default;
  /// For the work that is now on the stream. It never comes if the driver cannot write a value from a stream.
  [[nodiscard]] static EndReport for_stream(std::shared_ptr<ContextState> context, CUstream stream);
  /// Queues a kernel that copies between two buffers in the memory of the context's own GPU, and that also reports its
  /// start. If no kernel suits the copy, it queues nothing and returns nothing.
  [[nodiscard]] static std::optional<EndReport> for_new_kernel(std::shared_ptr<ContextState> context, const Copy& copy,
                                                               CUstream stream);

  [[nodiscard]] bool is_expected() const { return !words_.empty(); }
  /// Whether it is for a kernel that has not yet been seen to start.
  [[nodiscard]] bool awaits_start() const { return start_word_ != nullptr; }
  /// Call this or `has_finished` often, because a later report takes over the word that tells of the start.
  void look_for_start();

  /// Whether the work has finished. A later report may overwrite this one, and work that fails makes none, so
  /// `ask_driver` is called too. That happens seldom while a report is expected, since the call would delay seeing it.
  template <class Ask>
  [[nodiscard]] bool has_finished(Ask ask_driver) {
    look_for_start();
    return has_come() || (is_time_to_ask() && ask_driver());
  }

 private:
  template <class Rows>
  EndReport(std::shared_ptr<ContextState> context, Rows& rows, std::size_t words);

  static std::optional<EndReport> for_short_copy(std::shared_ptr<ContextState> context, const Copy& copy,
                                                 CUstream stream);
  static std::optional<EndReport> for_long_copy(std::shared_ptr<ContextState> context, const Copy& copy,
                                                CUstream stream);

  void expect_start();
  void request_from(CUstream stream);
  [[nodiscard]] bool has_come() const;
  [[nodiscard]] bool is_time_to_ask();

  std::shared_ptr<ContextState> context_;  ///< Keeps the words, unless the program resets the context.
  std::uint32_t stamp_ = 0;
  std::span<std::uint32_t> words_;
  std::uint32_t* start_word_ = nullptr;
  base::Clock::time_point last_asked_;
};

}  // namespace gpupeer::transfer

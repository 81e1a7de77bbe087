#include "transfer/batch/end_report.hpp"

#include <algorithm>
#include <atomic>

#include "base/units.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::transfer {

template <class Rows>
EndReport::EndReport(std::shared_ptr<ContextState> context, Rows& rows, std::size_t words)
    : context_(std::move(context)), stamp_(context_->next_report_stamp()), last_asked_(base::Clock::now()) {
  words_ = std::span(rows.at(stamp_ % rows.size())).first(words);
  // The row may still hold this stamp from before the stamps wrapped around.
  for (std::uint32_t& each : words_) std::atomic_ref(each).store(stamp_ - 1, std::memory_order_relaxed);
}

EndReport EndReport::for_stream(std::shared_ptr<ContextState> context, CUstream stream) {
  auto& rows = context->report_words().of_streams;
  EndReport report(std::move(context), rows, 1);
  report.request_from(stream);
  return report;
}

std::optional<EndReport> EndReport::for_new_kernel(std::shared_ptr<ContextState> context, const Copy& copy,
                                                   CUstream stream) {
  // The reporting kernel has few blocks. Beyond this size, one with many blocks and a separate report ends sooner.
  constexpr std::size_t longest_short_copy = 32 * base::mib;
  if (copy.bytes == 0 || (copy.dst ^ copy.src) % sizeof(Quad) != 0) return std::nullopt;
  return copy.bytes <= longest_short_copy ? for_short_copy(std::move(context), copy, stream)
                                          : for_long_copy(std::move(context), copy, stream);
}

/// Uses the kernel only if it is loaded already, since a load waits for running kernels and this gains only
/// microseconds.
std::optional<EndReport> EndReport::for_long_copy(std::shared_ptr<ContextState> context, const Copy& copy,
                                                  CUstream stream) {
  constexpr unsigned threads = 256;
  if ((copy.dst | copy.bytes) % sizeof(Quad) != 0 || !context->has_loaded_kernels()) return std::nullopt;
  const std::size_t count = copy.bytes / sizeof(Quad);
  auto& rows = context->report_words().of_streams;
  EndReport report(std::move(context), rows, 1);
  report.expect_start();
  report.context_->graph_launcher().launch(report.context_->kernel(CopyKernel::quads), base::divide_up(count, threads),
                                           threads, stream, copy.dst, copy.src, count, report.start_word_,
                                           report.stamp_);
  report.request_from(stream);
  return report;
}

std::optional<EndReport> EndReport::for_short_copy(std::shared_ptr<ContextState> context, const Copy& copy,
                                                   CUstream stream) {
  CUfunction kernel = context->must_put_off_kernels() ? nullptr : context->kernel(CopyKernel::reporting);
  if (kernel == nullptr) return std::nullopt;
  auto& rows = context->report_words().of_kernels;
  const std::size_t most_blocks = rows.front().size();
  constexpr std::size_t most_warps_in_block = reporting_threads / warp_size;
  const std::size_t piece =
      base::round_up(base::divide_up(copy.bytes, most_blocks * most_warps_in_block), warp_size * sizeof(Quad));
  const std::size_t pieces = base::divide_up(copy.bytes, piece);
  const std::size_t warps = std::min(pieces, most_warps_in_block);
  EndReport report(std::move(context), rows, base::divide_up(pieces, warps));
  report.expect_start();
  report.context_->graph_launcher().launch(kernel, report.words_.size(), warps * warp_size, stream, copy.dst, copy.src,
                                           copy.bytes, piece, report.words_.data(), report.start_word_, report.stamp_);
  return report;
}

void EndReport::expect_start() {
  auto& words = context_->report_words().of_starts;
  start_word_ = &words.at(stamp_ % words.size());
  std::atomic_ref(*start_word_).store(stamp_ - 1, std::memory_order_relaxed);
}

void EndReport::request_from(CUstream stream) {
  const CUdeviceptr word = driver::to_address(words_.data());
  if (driver::cuda().stream_write_value32.attempt(stream, word, stamp_, 0) != CUDA_SUCCESS) words_ = {};
}

void EndReport::look_for_start() {
  if (awaits_start() && std::atomic_ref(*start_word_).load(std::memory_order_relaxed) == stamp_) start_word_ = nullptr;
}

bool EndReport::has_come() const {
  const auto has_stamp = [&](std::uint32_t& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire) == stamp_;
  };
  return is_expected() && std::ranges::all_of(words_, has_stamp);
}

bool EndReport::is_time_to_ask() {
  constexpr std::chrono::microseconds interval(30);
  if (!is_expected()) return true;
  const auto now = base::Clock::now();
  if (now - last_asked_ < interval) return false;
  last_asked_ = now;
  return true;
}

}  // namespace gpupeer::transfer

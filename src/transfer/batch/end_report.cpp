#include "transfer/batch/end_report.hpp"

#include <algorithm>
#include <atomic>

#include "base/units.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::transfer {
namespace {

/// Uses the kernel only if it is loaded already, since a load waits for running kernels and this gains only
/// microseconds.
void copy_without_report(ContextState& context, const Copy& copy, CUstream stream) {
  constexpr unsigned threads = 256;
  const bool is_aligned = copy.bytes != 0 && (copy.dst | copy.src | copy.bytes) % sizeof(Quad) == 0;
  if (CUfunction kernel = is_aligned && context.has_loaded_kernels() ? context.kernel(CopyKernel::quads) : nullptr) {
    const std::size_t count = copy.bytes / sizeof(Quad);
    context.graph_launcher().launch(kernel, base::divide_up(count, threads), threads, stream, copy.dst, copy.src,
                                    count);
  } else {
    driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, stream);
  }
}

}  // namespace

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
  const CUdeviceptr word = driver::to_address(report.words_.data());
  if (driver::cuda().stream_write_value32.attempt(stream, word, report.stamp_, 0) != CUDA_SUCCESS) return {};
  return report;
}

EndReport EndReport::for_new_copy(std::shared_ptr<ContextState> context, const Copy& copy, CUstream stream) {
  constexpr std::size_t word = sizeof(Quad);
  // The reporting kernel has few blocks. Beyond this size, one with many blocks and a separate report ends sooner.
  constexpr std::size_t longest = 32 * base::mib;
  const bool suits = copy.bytes != 0 && copy.bytes <= longest && (copy.dst ^ copy.src) % word == 0;
  CUfunction kernel = suits ? context->kernel(CopyKernel::reporting) : nullptr;
  if (kernel == nullptr) {
    copy_without_report(*context, copy, stream);
    return for_stream(std::move(context), stream);
  }
  auto& rows = context->report_words().of_kernels;
  const std::size_t most_blocks = rows.front().size();
  constexpr std::size_t most_warps_in_block = reporting_threads / warp_size;
  const std::size_t piece =
      base::round_up(base::divide_up(copy.bytes, most_blocks * most_warps_in_block), warp_size * word);
  const std::size_t pieces = base::divide_up(copy.bytes, piece);
  const std::size_t warps = std::min(pieces, most_warps_in_block);
  EndReport report(std::move(context), rows, base::divide_up(pieces, warps));
  report.context_->graph_launcher().launch(kernel, report.words_.size(), warps * warp_size, stream, copy.dst, copy.src,
                                           copy.bytes, piece, report.words_.data(), report.stamp_);
  return report;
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

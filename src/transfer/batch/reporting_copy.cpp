#include "transfer/batch/reporting_copy.hpp"

#include <algorithm>
#include <atomic>

#include "base/units.hpp"
#include "transfer/batch/warp_copy.hpp"
#include "transfer/context_state.hpp"

namespace gpupeer::transfer {

ReportingCopy::ReportingCopy(std::shared_ptr<ContextState> context, const Copy& copy, CUstream stream) {
  constexpr std::size_t word = 16;
  constexpr std::size_t longest = 64 * base::mib;  // Beyond this, the driver's kernel makes up for its late report.
  const bool suits = copy.bytes != 0 && copy.bytes <= longest && (copy.dst ^ copy.src) % word == 0;
  CUfunction kernel = suits ? context->reporting_kernel() : nullptr;
  if (kernel == nullptr) {
    driver::cuda().memcpy_async(copy.dst, copy.src, copy.bytes, stream);
    return;
  }
  stamp_ = context->next_report_stamp();
  ReportWords& rows = context->report_words();
  auto& row = rows.at(stamp_ % rows.size());

  constexpr std::size_t most_warps_in_block = reporting_threads / warp_size;
  const std::size_t piece =
      base::round_up(base::divide_up(copy.bytes, row.size() * most_warps_in_block), warp_size * word);
  const std::size_t pieces = base::divide_up(copy.bytes, piece);
  const std::size_t warps = std::min(pieces, most_warps_in_block);
  words_ = std::span(row).first(base::divide_up(pieces, warps));
  // The row may still hold this stamp from before the stamps wrapped around.
  for (std::uint32_t& each : words_) std::atomic_ref(each).store(stamp_ - 1, std::memory_order_relaxed);
  driver::launch(kernel, words_.size(), warps * warp_size, stream, copy.dst, copy.src, copy.bytes, piece, words_.data(),
                 stamp_);
  context_ = std::move(context);
}

bool ReportingCopy::has_reported() const {
  const auto has_stamp = [&](std::uint32_t& word) {
    return std::atomic_ref(word).load(std::memory_order_acquire) == stamp_;
  };
  return context_ && std::ranges::all_of(words_, has_stamp);
}

}  // namespace gpupeer::transfer

#include <cstring>

#include "kernels/two_streams.hpp"
#include "transfer/batch/standby_words.hpp"

namespace gpupeer::test {
namespace {

constexpr const char* copy_ptx =
#include "copy_kernel.ptx.inc"
    ;

class CopyKernel : public TwoStreams {
 protected:
  CopyKernel() : TwoStreams(copy_ptx) {}
};

TEST_F(CopyKernel, CarriesOutEachCountedRowExactlyAndNoOther) {
  constexpr std::size_t row_bytes = 8192;
  constexpr unsigned count = 6;
  constexpr std::size_t words = (count + 1) * row_bytes / sizeof(std::uint64_t);
  // The offsets of the target and the source, and the length. They take in each width of word, and the lengths lie
  // on and around the ends of the unrolled loop. The last row is beyond the count.
  constexpr std::array<std::array<std::size_t, 3>, count + 1> rows{
      {{0, 0, 4096}, {0, 0, 1536 + 16}, {3, 19, 5000}, {1, 5, 777}, {2, 1, 97}, {7, 7, 1}, {0, 0, 64}}};
  const Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  const CUdeviceptr from = place(source);
  const CUdeviceptr to = place(expected);
  Data table;
  for (std::size_t row = 0; row < rows.size(); ++row) {
    const std::size_t target = row * row_bytes + rows[row][0];
    const std::size_t origin = row * row_bytes + rows[row][1];
    table.insert(table.end(), {to + target, from + origin, rows[row][2]});
    if (row == count) continue;
    std::memcpy(reinterpret_cast<char*>(expected.data()) + target,
                reinterpret_cast<const char*>(source.data()) + origin, rows[row][2]);
  }
  driver::launch(kernel("gpupeer_copy_table"), 2, 128, streams()[1], place(table), count);
  EXPECT_TRUE(read(to, words) == expected);
}

TEST_F(CopyKernel, CopiesAllPiecesAndReportsForEachBlock) {
  constexpr std::size_t words = 1024;
  constexpr std::size_t offset = 3;
  constexpr std::size_t piece = 1024;
  constexpr std::size_t bytes = 4 * piece + 77;  // So the third block has a short piece, and a warp with none.
  const Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  const CUdeviceptr to = place(expected);
  const CUdeviceptr reports = place(Data(2));
  std::memcpy(reinterpret_cast<char*>(expected.data()) + offset, reinterpret_cast<const char*>(source.data()) + offset,
              bytes);
  driver::launch(kernel("gpupeer_copy_and_report"), 3, 64, streams()[1], to + offset, place(source) + offset, bytes,
                 piece, reports, 7U);
  EXPECT_TRUE(read(to, words) == expected);
  EXPECT_TRUE(read(reports, 2) == (Data{0x7'0000'0007, 7}));
}

TEST_F(CopyKernel, CopiesExactlyTheCountedQuads) {
  constexpr std::size_t words = 1024;
  constexpr std::size_t quads = 300;  // So the last block has threads with none.
  const Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  const CUdeviceptr to = place(expected);
  std::copy_n(source.begin(), 2 * quads, expected.begin());
  driver::launch(kernel("gpupeer_copy_quads"), 2, 256, streams()[1], to, place(source), quads);
  EXPECT_TRUE(read(to, words) == expected);
}

TEST_F(CopyKernel, OnStandbyCarriesOutOnlyCompleteOrdersAndAlwaysEnds) {
  using transfer::StandbyWords;
  constexpr std::size_t words = 8192;
  const Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  const CUdeviceptr from = place(source);
  const CUdeviceptr to = place(expected);
  const auto order = [&](std::size_t target, std::size_t origin, std::size_t bytes) {
    std::memcpy(reinterpret_cast<char*>(expected.data()) + target,
                reinterpret_cast<const char*>(source.data()) + origin, bytes);
    return StandbyWords::Order{{to + target, from + origin, from + origin + bytes}};
  };
  const driver::PinnedMemory pinned = driver::allocate_pinned(sizeof(StandbyWords));
  StandbyWords& shared = *new (pinned.get()) StandbyWords{};
  // The first block has all its orders, of which one is empty. The second is dismissed after one, and must not look
  // further. The third has an order that lacks its last word, and the fourth has none.
  std::ranges::copy(std::array{order(0, 0, 20000), order(20003, 7, 4099), order(25000, 0, 0), order(26001, 2, 97)},
                    shared.orders[0]);
  shared.orders[1][0] = order(30000, 16, 1);
  shared.orders[1][1] = {{StandbyWords::dismissal, StandbyWords::dismissal, StandbyWords::dismissal}};
  shared.orders[1][2] = {{to + 40000, from, from + 64}};
  shared.orders[2][0] = {{to + 50000, from, 0}};
  std::ranges::fill(shared.states, StandbyWords::queued);
  driver::launch(kernel("gpupeer_copy_on_order"), 4, 256, streams()[1], &shared, 3U, 1U);
  EXPECT_TRUE(read(to, words) == expected);
  EXPECT_EQ(std::vector(shared.states, shared.states + 5), (std::vector{4U, 1U, 0U, 0U, StandbyWords::queued}));
}

}  // namespace
}  // namespace gpupeer::test

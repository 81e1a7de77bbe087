#include <cstring>

#include "kernels/two_streams.hpp"
#include "transfer/standby/words.hpp"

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
  const CUdeviceptr started = place(Data(1));
  std::memcpy(reinterpret_cast<char*>(expected.data()) + offset, reinterpret_cast<const char*>(source.data()) + offset,
              bytes);
  driver::launch(kernel("gpupeer_copy_and_report"), 3, 64, streams()[1], to + offset, place(source) + offset, bytes,
                 piece, reports, started, 7U);
  EXPECT_TRUE(read(to, words) == expected);
  EXPECT_TRUE(read(reports, 2) == (Data{0x7'0000'0007, 7}));
  EXPECT_TRUE(read(started, 1) == Data{7});
}

TEST_F(CopyKernel, CopiesExactlyTheCountedQuads) {
  constexpr std::size_t words = 1024;
  constexpr std::size_t quads = 300;  // So the last block has threads with none.
  const Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  const CUdeviceptr to = place(expected);
  std::copy_n(source.begin(), 2 * quads, expected.begin());
  const CUdeviceptr started = place(Data(1));
  driver::launch(kernel("gpupeer_copy_quads"), 2, 256, streams()[1], to, place(source), quads, started, 7U);
  EXPECT_TRUE(read(started, 1) == Data{7});
  EXPECT_TRUE(read(to, words) == expected);
}

class StandbyBlocks : public CopyKernel {
 protected:
  using Words = transfer::StandbyWords;
  static constexpr std::size_t words = 16384;

  /// Only the first `arriving` bytes are expected at the target.
  Words::Order order(std::size_t target, std::size_t origin, std::size_t bytes, std::size_t arriving = SIZE_MAX) {
    std::memcpy(reinterpret_cast<char*>(expected.data()) + target,
                reinterpret_cast<const char*>(source.data()) + origin, std::min(bytes, arriving));
    Words::Order made{{to + target, from + origin, bytes}};
    for (auto& word : made.words) word |= Words::given;
    return made;
  }
  Words::Order streamed(Words::Order plain, unsigned block, bool is_download) {
    plain.words[Words::count] |= driver::to_address(&shared.counts.at(block));
    plain.words[Words::is_download] |= is_download ? 1 : 0;
    return plain;
  }
  /// Returns the states in which the blocks have ended, and that of one more.
  std::vector<unsigned> run(unsigned blocks) {
    std::ranges::fill(shared.words.states, Words::queued);
    driver::launch(kernel("gpupeer_copy_on_order"), blocks, 256, streams()[1], &shared.words);
    EXPECT_TRUE(read(to, words) == expected);
    return {shared.words.states, shared.words.states + blocks + 1};
  }

  struct Shared {
    Words words;
    std::array<transfer::StreamedCount, Words::most_blocks> counts;
  };
  Data source = data_of_run(1, words);
  Data expected = data_of_run(2, words);
  CUdeviceptr from = place(source);
  CUdeviceptr to = place(expected);
  driver::PinnedMemory pinned = driver::allocate_pinned(sizeof(Shared));
  Shared& shared = *new (pinned.get()) Shared{};
};

TEST_F(StandbyBlocks, CarryOutOnlyCompleteOrdersAndAlwaysEnd) {
  auto& orders = shared.words.orders;
  // The first block has all its orders, of which one is empty. The second is dismissed after one, and must not look
  // further. The third has an order that lacks its last word, and the fourth has none.
  for (std::size_t number = 0; number < Words::most_orders; ++number)
    orders[number][0] = order(number * 3001, number * 5, number * 90);
  orders[0][1] = order(100'000, 16, 20'000);
  orders[2][1] = order(121'000, 0, 64, 0);
  orders[0][2] = order(122'000, 0, 64, 0);
  orders[0][2].words[Words::order_words - 1] = 3;
  std::ranges::fill(orders[0][3].words, 3);
  EXPECT_EQ(run(4), (std::vector{Words::most_orders, 1U, 0U, 0U, Words::queued}));
}

TEST_F(StandbyBlocks, CountAllOfAStreamedDownload) {
  const std::array<unsigned, 4> lengths{40'007, 2048, 1, 0};
  for (unsigned block = 0; block < lengths.size(); ++block) {
    // The second order shows that nothing is left over from the first.
    shared.words.orders[0][block] = streamed(order(64'000 + block * 9600, 0, 9000), block + 4, true);
    shared.words.orders[1][block] =
        streamed(order(block == 0 ? 0 : 40'000 + block * 4000, 32, lengths.at(block)), block, true);
  }
  EXPECT_EQ(run(4), (std::vector{2U, 2U, 2U, 2U, Words::queued}));
  for (unsigned block = 0; block < lengths.size(); ++block) EXPECT_EQ(shared.counts.at(block).bytes, lengths.at(block));
}

TEST_F(StandbyBlocks, UploadNoMoreThanHasBeenCountedAndGiveUpOnTheRest) {
  const std::array<unsigned, 4> counts{20'003, 6144, 0, UINT_MAX};
  for (unsigned block = 0; block < counts.size(); ++block) {
    shared.counts.at(block).bytes = counts.at(block);
    shared.words.orders[0][block] =
        streamed(order(std::size_t{block} * 32'000, 48, 20'003, counts.at(block)), block, false);
  }
  EXPECT_EQ(run(4), (std::vector{1U, 0U, 0U, 1U, Words::queued}));
}

}  // namespace
}  // namespace gpupeer::test

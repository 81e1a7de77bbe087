#include <cstring>

#include "kernels/two_streams.hpp"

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

}  // namespace
}  // namespace gpupeer::test

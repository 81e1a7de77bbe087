// Two logs over the same memory stand in for two ranks.
#include "mpi/messages/marker_log.hpp"

#include <gtest/gtest.h>

namespace gpupeer::mpi {
namespace {

class MarkerLogs : public testing::Test {
 protected:
  struct alignas(64) CacheLine {
    std::array<std::byte, 64> bytes;
  };
  static constexpr Envelope envelope{1, 2};
  static constexpr Envelope other{1, 3};

  static MarkerRecord marker(std::uint32_t offer_id, Envelope of = envelope) {
    return {of, MarkerRecord::Kind::marker, offer_id, 8};
  }

  std::vector<CacheLine> memory{MarkerLog::shared_bytes(2) / sizeof(CacheLine) + 1};
  MarkerLog sender{memory.front().bytes.data(), 2, 0};
  MarkerLog receiver{memory.front().bytes.data(), 2, 1};
};

TEST_F(MarkerLogs, GiveEachEnvelopesRecordsInOrder) {
  for (const MarkerRecord& record : {marker(1), marker(2, other), marker(3), marker(4)}) sender.record(1, record);
  EXPECT_EQ(receiver.take(0, envelope).offer_id, 1U);
  EXPECT_EQ(receiver.take(0, envelope).offer_id, 3U);
  EXPECT_EQ(receiver.take(0, other).offer_id, 2U);
  EXPECT_TRUE(receiver.expects_markers());
  EXPECT_EQ(receiver.take(0, envelope).offer_id, 4U);
  EXPECT_FALSE(receiver.expects_markers());
}

TEST_F(MarkerLogs, NeverGiveARecordThatWasRetractedAfterItHadBeenRead) {
  sender.record(1, marker(1));
  EXPECT_TRUE(receiver.has_marker(0, envelope));
  sender.retract(1, marker(1));
  sender.record(1, marker(2));
  EXPECT_EQ(receiver.take(0, envelope).offer_id, 2U);
  EXPECT_FALSE(receiver.expects_markers());
}

}  // namespace
}  // namespace gpupeer::mpi

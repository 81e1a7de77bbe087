#include "channel/streaming_race.hpp"

#include <gtest/gtest.h>

#include <string>

namespace gpupeer::channel {
namespace {

/// Has a letter for each message: `c` if it went in chunks, `s` if it was streamed, `x` if the receiver did not follow.
std::string ways_of(StreamingRace& race, std::size_t bytes, int messages, int chunked_us, int streamed_us) {
  using enum StreamingRace::Outcome;
  std::string ways;
  for (int message = 0; message < messages; ++message) {
    const auto if_offered = streamed_us == 0 ? not_followed : streamed;
    const auto outcome = race.should_offer(bytes) ? if_offered : not_offered;
    race.note(bytes, outcome, std::chrono::microseconds(outcome == streamed ? streamed_us : chunked_us));
    ways += "cxs"[static_cast<int>(outcome)];
  }
  return ways;
}

TEST(StreamingRace, KeepsTheFasterWayForEachSize) {
  StreamingRace race;
  EXPECT_EQ(ways_of(race, 1 << 20, 9, 60, 50), "cccssssss");
  EXPECT_EQ(ways_of(race, 4 << 20, 9, 150, 400), "cccsssccc");
  EXPECT_EQ(ways_of(race, (1 << 20) - 99, 2, 60, 50), "ss");
}

TEST(StreamingRace, IsNotMisledByMessagesThatWereHeldUp) {
  StreamingRace race;
  EXPECT_EQ(ways_of(race, 1 << 20, 2, 9000, 0), "cc");
  EXPECT_EQ(ways_of(race, 1 << 20, 6, 60, 90), "cssscc");
  EXPECT_EQ(ways_of(race, 2 << 20, 4, 100, 80), "cccs");
  EXPECT_EQ(ways_of(race, 2 << 20, 4, 100, 9000), "ssss");
}

TEST(StreamingRace, RecoversFromASpellThatHeldUpAllTriesOfOneWay) {
  constexpr int sends = StreamingRace::sends_between_races;
  StreamingRace race;
  EXPECT_EQ(ways_of(race, 1 << 20, 6, 60, 9000), "cccsss");
  EXPECT_EQ(ways_of(race, 1 << 20, sends + 2, 60, 50), std::string(sends - 3, 'c') + "sssss");
  EXPECT_EQ(ways_of(race, 2 << 20, 3, 9000, 0), "ccc");
  EXPECT_EQ(ways_of(race, 2 << 20, sends + 5, 100, 200), std::string(sends - 3, 's') + "cccssscc");
}

TEST(StreamingRace, OffersEverMoreSeldomWhileTheReceiverDoesNotFollowAndRecovers) {
  StreamingRace race;
  EXPECT_EQ(ways_of(race, 1 << 20, 10, 60, 0), "cccxcxcccx");
  EXPECT_EQ(ways_of(race, 1 << 20, 11, 60, 50), "cccccccssss");
}

}  // namespace
}  // namespace gpupeer::channel

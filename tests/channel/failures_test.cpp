#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>

#include <csignal>
#include <future>

#include "channel/duo.hpp"

namespace gpupeer::channel {
namespace {

TEST_P(EveryWay, OperationGivenUpInTimeLeavesNoTrace) {
  both([](End& end) {
    const Buffer abandoned = end.buffer(mib);
    abandoned.write(noise(mib, 1));
    for (const bool my_turn : {end.first, !end.first}) {
      const auto attempt = [&] {
        end.finish(end.first ? end.start_send(abandoned, mib) : end.start_receive(abandoned, mib), 20ms);
      };
      EXPECT_TRUE(!my_turn || fails_with(ErrorKind::timeout, "in time", attempt));
      end.meet();
    }
    end.pass(end.first, end.buffer(mib), mib, 2);
    EXPECT_TRUE(abandoned.read() == noise(mib, 1));
  });
}

TEST_P(EveryWay, StoppedSenderNeverWritesAfterTheReceiveHasTimedOut) {
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    end.pass(!end.first, buffer, mib, 1);
    if (!end.first) {
      buffer.write(noise(mib, 2));
      const OperationRef send = end.start_send(buffer, mib);
      std::raise(SIGSTOP);
      EXPECT_TRUE(end.channel.wait(*send, Clock::now() + 60s));
      end.meet();
      return;
    }
    int status = 0;
    ASSERT_EQ(::waitpid(end.partner.pid(), &status, WUNTRACED), end.partner.pid());
    // This has the same offer_id as the peer's offer.
    const Buffer other = end.buffer(8);
    const OperationRef unrelated = end.start_send(other, 8);
    // On one GPU this side makes the copy, and needs nothing of the sender.
    const bool failed =
        fails_with(ErrorKind::closed, "timed out", [&] { end.finish(end.start_receive(buffer, mib), 100ms); });
    ::kill(end.partner.pid(), SIGCONT);
    end.meet();
    end.channel.give_up(*unrelated);
    EXPECT_TRUE(buffer.read() == noise(mib, failed ? 1 : 2));
  });
}

TEST_P(EveryWay, ClosingFailsThePeersOperationsButNotFinishedOnes) {
  both([](End& end) {
    const Buffer buffer = end.buffer(mib);
    end.pass(end.first, buffer, mib, 1);
    if (end.first) return;
    EXPECT_TRUE(
        fails_with(ErrorKind::closed, "closed the channel", [&] { end.finish(end.start_receive(buffer, mib)); }));
    EXPECT_TRUE(fails_with(ErrorKind::closed, "closed the channel", [&] { end.start_send(buffer, mib); }));
  });
}

TEST(ChannelClose, LetsGoOfTheContextThoughOperationsAreHeld) {
  EXPECT_EQ(in_two_processes({.force = transfer::Force::staged},
                             [](End& end) {
                               const driver::Context passing = driver::create_context(0);
                               const std::uint64_t pinned = simulator() != nullptr ? simulator()->pinned_bytes() : 0;
                               const Buffer buffer(passing.get(), Kind::device, mib);
                               end.pass(end.first, buffer, mib, 1);
                               const OperationRef held = end.start_receive(buffer, mib);
                               end.meet();
                               end.channel.close();
                               EXPECT_TRUE(held->done);
                               EXPECT_TRUE(simulator() == nullptr || simulator()->pinned_bytes() < pinned + ring_bytes);
                             }),
            0);
}

TEST_P(EveryWay, KilledPeerIsAnErrorAndNeverAPartialMessage) {
  constexpr std::size_t bytes = 6 * mib;
  const auto talk = [](End& end) {
    const Buffer buffer = end.buffer(bytes);
    for (std::uint64_t round = 0;; ++round) end.pass(end.first == (round % 2 == 0), buffer, bytes, round);
  };
  // The second process starts from the top of this test, so every one of them is the same.
  for (const auto delay : {0ms, 3ms, 11ms, 29ms, 47ms, 83ms}) {
    const int status = in_two_processes(GetParam(), [&](End& end) {
      end.meet();
      if (!end.first) talk(end);
      const std::jthread killer([&] {
        std::this_thread::sleep_for(delay);
        ::kill(end.partner.pid(), SIGKILL);
      });
      EXPECT_TRUE(fails_with(ErrorKind::closed, "has ended", [&] { talk(end); }));
    });
    EXPECT_TRUE(WIFSIGNALED(status));
  }
}

TEST(ChannelWithNoRoute, MessageFailsAtBothEndsAndLeavesTheChannelUsable) {
  if (simulator() == nullptr || driver::device_count() < 2) GTEST_SKIP() << "it needs two simulated GPUs";
  const auto refuse_all = [](ChannelOptions& options) {
    options.resolver = [](auto&, auto&, pid_t) { return links::Choice{links::Route::none, "every route is broken"}; };
  };
  const auto body = [](End& end) {
    const Buffer buffer = end.buffer(mib);
    const Bytes before = noise(mib, end.first ? 1 : 2);
    buffer.write(before);
    for (const bool sending : {end.first, !end.first}) {
      EXPECT_TRUE(fails_with(ErrorKind::no_route, "every route is broken", [&] {
        end.finish(sending ? end.start_send(buffer, mib) : end.start_receive(buffer, mib));
      }));
      end.pass(sending, end.buffer(mib, Kind::pinned), mib, 3);
    }
    EXPECT_TRUE(buffer.read() == before);
  };
  EXPECT_EQ(in_two_processes({.two_gpus = true, .adjust = refuse_all}, body), 0);
}

std::string own_name() { return fmt::format("solo-{}", ::getpid()); }

/// Connects as anything but a channel would.
base::Socket dial(const std::string& name, uid_t owner = ::geteuid()) {
  const std::string path = fmt::format("gpupeer/{}/{}", owner, name);
  sockaddr_un address{AF_UNIX};
  path.copy(&address.sun_path[1], path.size());
  base::Descriptor line(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size());
  EXPECT_TRUE(base::Deadline(60s).wait_for(
      [&] { return ::connect(line.get(), reinterpret_cast<sockaddr*>(&address), length) == 0; }));
  return base::Socket(std::move(line));
}

std::future<Connection> listen_meanwhile() {
  return std::async(std::launch::async, [] { return Connection::listen(own_name(), base::Deadline(60s)); });
}

TEST(ChannelHandshake, TurnsAwayBadCallersAndTakesTheNextGoodOne) {
  auto listener = listen_meanwhile();
  const base::Descriptor unsealed(::memfd_create("test", MFD_CLOEXEC));
  ASSERT_EQ(::ftruncate(unsealed.get(), sizeof(SharedMemory)), 0);
  const std::vector<std::pair<std::string_view, int>> attempts{
      {"hello", -1}, {"gpupeer channel, version 99", -1}, {greeting, -1}, {greeting, unsealed.get()}};
  for (const auto& [words, memory] : attempts) {
    const base::Socket caller = dial(own_name());
    EXPECT_TRUE(caller.send(words, memory));
    EXPECT_TRUE(caller.wait_for_hang_up(base::Deadline(60s)));
  }
  EXPECT_TRUE(fails_with(ErrorKind::bad_input, "another process is listening",
                         [] { static_cast<void>(Connection::listen(own_name(), base::Deadline(0ms))); }));
  const Connection good = Connection::connect(own_name(), base::Deadline(60s));
  EXPECT_FALSE(listener.get().peer_left());
}

TEST(ChannelHandshake, TurnsAwayAnotherUser) {
  if (::geteuid() != 0) GTEST_SKIP() << "only root can become another user";
  if (test::Partner::play([](test::Partner& parent) {
        ASSERT_EQ(::seteuid(65534), 0);
        base::Socket caller = dial(fmt::format("solo-{}", ::getppid()), 0);
        EXPECT_FALSE(caller.receive(base::Deadline(60s)));
        EXPECT_TRUE(caller.closed());
        ASSERT_EQ(::seteuid(0), 0);
        parent.send();
      })) {
    return;
  }
  auto listener = listen_meanwhile();
  test::Partner stranger;
  stranger.receive();
  EXPECT_EQ(stranger.finish(), 0);
  const Connection good = Connection::connect(own_name(), base::Deadline(60s));
  EXPECT_EQ(listener.get().peer_pid(), ::getpid());
}

TEST(ChannelHandshake, NamesBadNamesAndAbsentPeers) {
  const base::Deadline soon(10ms);
  EXPECT_TRUE(
      fails_with(ErrorKind::bad_input, "1 to 80 bytes", [&] { static_cast<void>(Connection::listen("", soon)); }));
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "no process connected",
                         [&] { static_cast<void>(Connection::listen(own_name(), soon)); }));
  EXPECT_TRUE(fails_with(ErrorKind::timeout, "no process listened",
                         [&] { static_cast<void>(Connection::connect(own_name(), soon)); }));
}

/// Plays a peer that sends these control messages, while a blocking receive waits with a buffer of this kind.
void expect_malformed(const std::vector<ControlMessage>& script, Kind kind, std::size_t bytes) {
  transfer::Engine engine({});
  auto listener = listen_meanwhile();
  const Connection forger = Connection::connect(own_name(), base::Deadline(60s));
  const Buffer buffer(transfer::contexts()[0], kind, bytes);
  buffer.write(Bytes(bytes, 7));
  Channel channel(listener.get(), engine, {});
  const OperationRef receive = channel.start_receive(buffer.at(), bytes, std::nullopt, true);
  forger.mine().offers[0] = OfferState::open;
  for (const ControlMessage& message : script) {
    forger.mine().control.put(message);
    forger.theirs().notifier.notify();
    EXPECT_TRUE(base::Deadline(60s).wait_for([&] { return receive->done || forger.theirs().control.take(); }));
  }
  ASSERT_TRUE(channel.wait(*receive, Clock::now() + 60s));
  ASSERT_TRUE(receive->error);
  EXPECT_TRUE(fails_with(ErrorKind::closed, "malformed", [&] { std::rethrow_exception(receive->error); }));
  EXPECT_TRUE(buffer.read() == Bytes(bytes, 7));
}

TEST(ChannelHandshake, MalformedNotesCloseTheChannelAndWriteNothing) {
  using enum ControlType;
  const ControlMessage short_offer{.type = offer, .bytes = 8};
  const std::vector<std::vector<ControlMessage>> scripts{
      {{.type = static_cast<ControlType>(99)}},  // NOLINT(*EnumCastOutOfRange)
      {{.type = offer, .offer_id = offer_ids}},
      {{.type = ControlType::accept, .offer_id = 5}},
      {{.type = pushed, .offer_id = 5, .position = 1}},
      {{.type = pushed, .offer_id = offer_ids - 1, .position = 2}},
      {{.type = no_route, .offer_id = 5}},
      {{.type = offer, .route = 9999, .bytes = 8}},
      {short_offer, {.type = pushed, .position = 1}},
      {short_offer, {.type = streaming, .bytes = 8, .position = 1024}},
      {short_offer, {.type = streamed}},
      {short_offer, {.type = chunk_in_gpu_ring, .bytes = 8, .position = 8}},
      {short_offer, {.type = chunk, .bytes = 9, .position = 9}},
      {short_offer, {.type = chunk, .bytes = 8, .position = ring_bytes + 4}}};
  for (const auto& script : scripts) expect_malformed(script, Kind::pageable, 8);
}

TEST(ChannelHandshake, AStreamedMessageInAMisalignedPlaceClosesTheChannel) {
  expect_malformed({{.type = ControlType::offer, .bytes = mib},
                    {.type = ControlType::streaming, .bytes = mib, .position = 2 * mib + 1}},
                   Kind::device, mib);
}

}  // namespace
}  // namespace gpupeer::channel

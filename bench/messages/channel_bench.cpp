// The message patterns between two processes on the first GPU, over a channel or over bare CUDA IPC.
// usage: channel-bench channel|ipc-pull|ipc-one-side|ipc-polled PATTERN...
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>

#include "driver/handles.hpp"
#include "driver/streams.hpp"
#include "gpupeer/channel.hpp"
#include "patterns.hpp"

namespace gpupeer::bench {
namespace {

using driver::cuda;

/// Each process counts its steps where the other can see them.
class Lockstep {
 public:
  struct Shared {
    std::array<std::atomic<long>, 2> steps;
    std::array<std::array<CUipcMemHandle, 2>, 2> handles;
  };

  Lockstep(Shared& shared, int rank) : shared_(shared), rank_(rank) {}
  void meet() {
    const long mine = ++shared_.steps.at(rank_);
    while (shared_.steps.at(1 - rank_) < mine) ::sched_yield();
  }
  [[nodiscard]] auto& handles(bool own) const { return shared_.handles.at(own ? rank_ : 1 - rank_); }
  [[nodiscard]] int rank() const { return rank_; }

 private:
  Shared& shared_;
  int rank_;
};

class ChannelTransport final : public Transport {
 public:
  ChannelTransport(Lockstep lockstep, const std::string& name)
      : lockstep_(lockstep), channel_(lockstep.rank() == 0 ? Channel::listen(name) : Channel::connect(name)) {}

  void attach(std::byte* outgoing, std::byte* incoming) override { prepare(incoming, outgoing); }
  void send(const void* buffer, std::size_t bytes) override { channel_.send(buffer, bytes, no_stream); }
  void receive(void* buffer, std::size_t bytes) override { channel_.receive(buffer, bytes, no_stream); }
  void start_send(const void* buffer, std::size_t bytes) override {
    requests_.push_back(channel_.start_send(buffer, bytes, no_stream));
  }
  void start_receive(void* buffer, std::size_t bytes) override {
    requests_.push_back(channel_.start_receive(buffer, bytes, no_stream));
  }
  void wait_all() override {
    for (Request& request : requests_) request.wait();
    requests_.clear();
  }
  void barrier() override { lockstep_.meet(); }

 private:
  Lockstep lockstep_;
  Channel channel_;
  std::vector<Request> requests_;
};

/// The least that a ping-pong can cost: both buffers mapped beforehand, one copy, one synchronise, and flags.
/// If `polled`, it asks the stream in place of the synchronise, as a channel must to keep its timeouts.
class BareIpc final : public Transport {
 public:
  BareIpc(Lockstep lockstep, bool one_side, bool polled) : lockstep_(lockstep), one_side_(one_side), polled_(polled) {}

  void attach(std::byte* outgoing, std::byte* incoming) override {
    stream_ = driver::make_stream();
    cuda().ipc_get_mem_handle(&lockstep_.handles(true).front(), driver::to_address(outgoing));
    cuda().ipc_get_mem_handle(&lockstep_.handles(true).back(), driver::to_address(incoming));
    lockstep_.meet();
    cuda().ipc_open_mem_handle(&their_outgoing_, lockstep_.handles(false).front(), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    cuda().ipc_open_mem_handle(&their_incoming_, lockstep_.handles(false).back(), CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
  }
  void send(const void* buffer, std::size_t bytes) override {
    move(one_side_ && lockstep_.rank() == 0, their_incoming_, driver::to_address(buffer), bytes);
  }
  void receive(void* buffer, std::size_t bytes) override {
    move(!one_side_ || lockstep_.rank() == 0, driver::to_address(buffer), their_outgoing_, bytes);
  }
  void barrier() override { lockstep_.meet(); }

 private:
  void move(bool my_turn, CUdeviceptr dst, CUdeviceptr src, std::size_t bytes) {
    if (my_turn) {
      cuda().memcpy_async(dst, src, bytes, stream_.get());
      if (!polled_) cuda().stream_synchronize(stream_.get());
      while (polled_ && !driver::is_idle(stream_.get())) {
      }
    }
    lockstep_.meet();
  }

  Lockstep lockstep_;
  bool one_side_;
  bool polled_;
  driver::Stream stream_;
  CUdeviceptr their_outgoing_ = 0;
  CUdeviceptr their_incoming_ = 0;
};

int run(const std::string& transport, const std::vector<std::string>& patterns) {
  void* const shared =
      ::mmap(nullptr, sizeof(Lockstep::Shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const std::string name = "bench-" + std::to_string(::getpid());
  const pid_t child = shared == MAP_FAILED ? -1 : ::fork();
  if (child < 0) base::fail_with_errno("cannot start the second process");
  if (child == 0) ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  const Lockstep lockstep(*static_cast<Lockstep::Shared*>(shared), child == 0 ? 1 : 0);
  std::unique_ptr<Transport> way;
  if (transport == "channel") {
    way = std::make_unique<ChannelTransport>(lockstep, name);
  } else {
    way = std::make_unique<BareIpc>(lockstep, transport != "ipc-pull", transport == "ipc-polled");
  }
  try {
    run_patterns(*way, lockstep.rank(), patterns);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "channel-bench: %s\n", error.what());
    if (child == 0) ::kill(::getppid(), SIGTERM);  // It would wait for this one for ever.
    return 3;
  }
  int status = 0;
  if (child != 0) ::waitpid(child, &status, 0);
  return status == 0 ? 0 : 3;
}

}  // namespace
}  // namespace gpupeer::bench

int main(int argc, char** argv) try {
  const std::string transport = argc > 2 ? argv[1] : "";
  if (transport == "channel" || transport == "ipc-pull" || transport == "ipc-one-side" || transport == "ipc-polled") {
    return gpupeer::bench::run(transport, {argv + 2, argv + argc});
  }
  std::fputs("usage: channel-bench channel|ipc-pull|ipc-one-side|ipc-polled ping-pong|stream|burst|halo...\n", stderr);
  return 2;
} catch (const std::exception& error) {
  std::fprintf(stderr, "channel-bench: %s\n", error.what());
  return 3;
}

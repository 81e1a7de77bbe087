#include "patterns.hpp"

#include <chrono>
#include <functional>
#include <map>
#include <span>

#include "base/text.hpp"
#include "base/units.hpp"
#include "support/buffer.hpp"

namespace gpupeer::bench {
namespace {

using base::kib;
using base::mib;
using support::Buffer;
using support::Kind;

constexpr std::size_t largest = 256 * mib;
constexpr std::array sizes{std::size_t{8}, 4 * kib, 64 * kib, 256 * kib, mib, 4 * mib, 16 * mib, 64 * mib, largest};

constexpr std::array collective_sizes{std::size_t{8}, kib,       4 * kib, 16 * kib, 32 * kib,
                                      64 * kib,       256 * kib, mib,     4 * mib,  16 * mib};

constexpr const char* smooth_ptx =
#include "smooth.ptx.inc"
    ;

class Patterns {
 public:
  Patterns(Transport& transport, int rank) : transport_(transport), rank_(rank) {
    driver::cuda().ctx_set_current(context_.get());
    stream_ = driver::make_stream();
    outgoing_.write(support::noise(largest, rank));
    transport.attach(out(0), in(0));
  }

  void leave_out_below(std::size_t bytes) { shortest_ = bytes; }

  /// Half a round trip.
  void ping_pong() {
    for (const std::size_t bytes : chosen(sizes)) {
      report("ping-pong", bytes, 0.5 * time(bytes, true, [&] {
                                   if (rank_ == 0) transport_.send(out(0), bytes);
                                   transport_.receive(in(0), bytes);
                                   if (rank_ == 1) transport_.send(out(0), bytes);
                                 }));
    }
  }

  /// Per message, with up to 64 in flight.
  void stream() {
    for (const std::size_t bytes : chosen(sizes)) {
      const std::size_t window = std::clamp<std::size_t>(largest / bytes, 1, 64);
      report("stream", bytes, time_window(bytes, window) / static_cast<double>(window));
    }
  }

  /// For all of 256 messages in flight.
  void burst() {
    for (const std::size_t bytes : chosen(std::array{4 * kib, 64 * kib}))
      report("burst", bytes, time_window(bytes, 256));
  }

  void allreduce() {
    const auto lengths = collective_sizes;
    support::Bytes sums = support::noise(lengths.back(), rank_);
    for (std::size_t offset = 0; offset < sums.size(); offset += sizeof(std::uint32_t)) {
      std::array<std::uint32_t, 2> words{};
      std::memcpy(&words.front(), &sums[offset], sizeof(std::uint32_t));
      std::memcpy(&words.back(), &expected_[offset], sizeof(std::uint32_t));
      words.front() += words.back();
      std::memcpy(&sums[offset], &words.front(), sizeof(std::uint32_t));
    }
    expected_.swap(sums);
    for (const std::size_t bytes : chosen(lengths)) {
      report("allreduce", bytes, time(bytes, true, [&] { transport_.add_up(out(0), in(0), bytes); }));
    }
    expected_.swap(sums);
  }

  /// The size is that of the block for one rank.
  void alltoall() {
    const support::Bytes theirs = expected_;
    const support::Bytes mine = support::noise(2 * collective_sizes.back(), rank_);
    for (const std::size_t bytes : chosen(collective_sizes)) {
      for (int rank = 0; rank < 2; ++rank)
        std::memcpy(&expected_[rank * bytes], &(rank == rank_ ? mine : theirs)[rank_ * bytes], bytes);
      report("alltoall", bytes, time(2 * bytes, true, [&] { transport_.all_to_all(out(0), in(0), bytes); }));
    }
    expected_ = theirs;
  }

  void ping_pong_vmm() { ping_pong_in(Kind::vmm, "ping-pong-vmm"); }
  void ping_pong_pool() { ping_pong_in(Kind::pool, "ping-pong-pool"); }
  void ping_pong_variable() { ping_pong_in(Kind::variable, "ping-pong-variable"); }

  /// For a step in which both ranks run a kernel over 16 MiB, then swap two edges.
  void halo() {
    constexpr unsigned count = 4 * mib;
    const Buffer field(context_.get(), Kind::device, count * sizeof(float));
    const driver::Module module = driver::load_module(smooth_ptx);
    CUfunction smooth = driver::find_kernel(module, "smooth");
    for (const std::size_t bytes : chosen(std::array{4 * kib, 64 * kib, mib})) {
      report("halo", bytes, time(2 * bytes, true, [&] {
               driver::launch(smooth, count / 256, 256, stream_.get(), field.at(), incoming_.at(), count);
               driver::cuda().stream_synchronize(stream_.get());
               for (const std::size_t edge : {std::size_t{0}, bytes}) transport_.start_receive(in(edge), bytes);
               for (const std::size_t edge : {std::size_t{0}, bytes}) transport_.start_send(out(edge), bytes);
               transport_.wait_all();
             }));
    }
  }

 private:
  /// Half a round trip between buffers that CUDA IPC cannot map.
  void ping_pong_in(Kind kind, const char* name) {
    const auto lengths = std::array{mib, 16 * mib};
    const Buffer sent(context_.get(), kind, lengths.back());
    const Buffer received(context_.get(), kind, lengths.back());
    sent.write(support::noise(lengths.back(), rank_));
    for (const std::size_t bytes : chosen(lengths)) {
      const auto round_trip = [&] {
        if (rank_ == 0) transport_.send(sent.pointer(), bytes);
        transport_.receive(received.pointer(), bytes);
        if (rank_ == 1) transport_.send(sent.pointer(), bytes);
      };
      destination_ = received.at();
      report(name, bytes, 0.5 * time(bytes, true, round_trip));
    }
    destination_ = incoming_.at();
  }

  [[nodiscard]] std::byte* out(std::size_t offset) const { return driver::to_pointer(outgoing_.at(offset)); }
  [[nodiscard]] std::byte* in(std::size_t offset) const { return driver::to_pointer(incoming_.at(offset)); }

  [[nodiscard]] std::vector<std::size_t> chosen(std::span<const std::size_t> lengths) const {
    return {std::ranges::lower_bound(lengths, shortest_), lengths.end()};
  }

  [[nodiscard]] bool has_arrived(std::size_t bytes) const {
    driver::cuda().memcpy_async(readback_.at(), destination_, bytes, stream_.get());
    driver::cuda().stream_synchronize(stream_.get());
    return std::memcmp(readback_.pointer(), expected_.data(), bytes) == 0;
  }

  double time_window(std::size_t bytes, std::size_t window) {
    return time(bytes * window, false, [&] {
      for (std::size_t offset = 0; offset < bytes * window; offset += bytes) {
        if (rank_ == 0) transport_.start_send(out(offset), bytes);
        if (rank_ == 1) transport_.start_receive(in(offset), bytes);
      }
      transport_.wait_all();
      transport_.barrier();
    });
  }

  /// The median seconds of a step that brings the first `bytes` of one rank's buffer to the other, or both ways.
  double time(std::size_t bytes, bool both_ways, const std::function<void()>& step) {
    using Clock = std::chrono::steady_clock;
    const int rounds = static_cast<int>(std::clamp<std::size_t>(512 * mib / bytes, 11, 101)) | 1;
    for (int round = 0; round < 3; ++round) step();
    driver::cuda().memset_d8_async(destination_, 0, bytes, stream_.get());
    driver::cuda().stream_synchronize(stream_.get());
    transport_.barrier();
    std::vector<double> times;
    for (int round = 0; round < rounds; ++round) {
      const auto start = Clock::now();
      step();
      times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
    }
    transport_.barrier();
    if ((both_ways || rank_ == 1) && !has_arrived(bytes)) {
      throw std::runtime_error(fmt::format("wrong data in {} bytes", bytes));
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  void report(const char* pattern, std::size_t bytes, double seconds) const {
    if (rank_ == 0) fmt::print("{} {} {:.2f}\n", pattern, bytes, seconds * 1e6);
    std::fflush(stdout);
  }

  Transport& transport_;
  int rank_;
  driver::Context context_ = driver::retain_primary_context(0);
  Buffer outgoing_{context_.get(), Kind::device, largest};
  Buffer incoming_{context_.get(), Kind::device, largest};
  Buffer readback_{context_.get(), Kind::pinned, largest};
  CUdeviceptr destination_ = incoming_.at();  ///< The buffer whose data is checked.
  driver::Stream stream_;
  std::size_t shortest_ = 0;
  support::Bytes expected_ = support::noise(largest, 1 - rank_);
};

}  // namespace

void run_patterns(Transport& transport, int rank, const std::vector<std::string>& names) {
  const std::map<std::string, void (Patterns::*)()> known{{"ping-pong", &Patterns::ping_pong},
                                                          {"stream", &Patterns::stream},
                                                          {"burst", &Patterns::burst},
                                                          {"halo", &Patterns::halo},
                                                          {"allreduce", &Patterns::allreduce},
                                                          {"alltoall", &Patterns::alltoall},
                                                          {"ping-pong-vmm", &Patterns::ping_pong_vmm},
                                                          {"ping-pong-pool", &Patterns::ping_pong_pool},
                                                          {"ping-pong-variable", &Patterns::ping_pong_variable}};
  // The transport may still use the context when this returns.
  driver::retain_primary_context(0).disown();
  Patterns patterns(transport, rank);
  for (const std::string& word : names) {
    const std::size_t colon = word.find(':');
    const std::string name = word.substr(0, colon);
    const auto shortest = base::parse_number<std::size_t>(colon == std::string::npos ? "0" : word.substr(colon + 1));
    if (!known.contains(name) || !shortest) throw std::runtime_error("there is no pattern called " + word);
    patterns.leave_out_below(*shortest);
    (patterns.*known.at(name))();
  }
  transport.barrier();
}

}  // namespace gpupeer::bench

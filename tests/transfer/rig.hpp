#pragma once

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string_view>

#include "base/units.hpp"
#include "support/buffer.hpp"
#include "support/simulator.hpp"
#include "transfer/engine.hpp"

// These tests run unchanged on the simulator and on real GPUs, skipping what a machine cannot show.
namespace gpupeer::transfer {

using base::kib;
using base::mib;
using driver::cuda;
using support::Buffer;
using support::Bytes;
using support::Kind;
using support::noise;
using support::simulator;

/// The primary context of GPU 0, a second context on that GPU, then the primary context of each other GPU.
inline const std::vector<CUcontext>& contexts() {
  static const std::vector<CUcontext> all = [] {
    std::vector found{driver::retain_primary_context(0).disown(), driver::create_context(0).disown()};
    for (int gpu = 1; gpu < driver::device_count(); ++gpu)
      found.push_back(driver::retain_primary_context(gpu).disown());
    return found;
  }();
  return all;
}
inline CUcontext context_of_gpu(int gpu) { return contexts().at(gpu == 0 ? 0 : gpu + 1); }

inline RouteResolver answering(bool direct) {
  return [=](const std::string&, const std::string&) {
    return links::Choice{direct ? links::Route::direct : links::Route::staged, direct ? "proven" : "not proven"};
  };
}

/// A stream with its context.
class TestStream {
 public:
  explicit TestStream(CUcontext context = contexts()[0]) : context_(context) {
    const driver::ContextScope scope(context);
    stream_ = driver::make_stream();
  }
  [[nodiscard]] CUstream get() const { return stream_.get(); }
  [[nodiscard]] CUcontext context() const { return context_; }
  void wait() const {
    const driver::ContextScope scope(context_);
    cuda().stream_synchronize(get());
  }

 private:
  CUcontext context_;
  driver::Stream stream_;
};

/// Holds streams up until it is opened. It opens by itself after a while, so that a failing test ends.
class Gate {
 public:
  Gate() = default;
  Gate(const Gate&) = delete;
  Gate& operator=(const Gate&) = delete;
  ~Gate() {
    open();
    for (const driver::BoundStream& stream : held_) stream.synchronize();
  }

  void hold(const TestStream& stream) { hold(driver::BoundStream{stream.context(), stream.get()}); }
  void hold(const driver::BoundStream& stream) {
    const driver::ContextScope scope(stream.context);
    test_cuda().launch_host_func(stream.stream, [](void* gate) { static_cast<Gate*>(gate)->pass(); }, this);
    held_.push_back(stream);
  }
  void open() {
    const std::lock_guard lock(mutex_);
    open_ = true;
    opened_.notify_all();
  }
  [[nodiscard]] bool is_open() {
    const std::lock_guard lock(mutex_);
    return open_;
  }

 private:
  void pass() {
    std::unique_lock lock(mutex_);
    opened_.wait_for(lock, std::chrono::seconds(simulator() != nullptr ? 60 : 5), [&] { return open_; });
    open_ = true;
  }

  std::mutex mutex_;
  std::condition_variable opened_;
  bool open_ = false;
  std::vector<driver::BoundStream> held_;
};

/// A source full of noise, and a destination to bring it to.
struct Transfer {
  Transfer(CUcontext to, CUcontext from, std::size_t size, Kind dst_kind = Kind::device, Kind src_kind = Kind::device)
      : dst(to, dst_kind, size), src(from, src_kind, size) {
    refill();
  }
  void refill() {
    static std::atomic<std::uint64_t> seed = 0;
    data = noise(src.size(), ++seed);
    src.write(data);
  }
  void start(Engine& engine, CUstream stream) const { engine.copy(dst.at(), src.at(), src.size(), stream); }
  /// The same bytes as a batch of many small copies.
  void start_batch(Engine& engine, CUstream stream, std::size_t piece = 4 * kib) const {
    std::vector<Copy> copies;
    for (std::size_t at = 0; at < src.size(); at += piece)
      copies.push_back({dst.at(at), src.at(at), std::min(piece, src.size() - at)});
    engine.copy_batch(copies, stream);
  }
  [[nodiscard]] bool arrived() const { return dst.read() == data; }
  [[nodiscard]] bool run(Engine& engine, const TestStream& stream) {
    refill();
    start(engine, stream.get());
    stream.wait();
    return arrived();
  }

  Buffer dst;
  Buffer src;
  Bytes data;
};

inline constexpr std::string_view did_not_throw = "it did not throw";

/// Whether `action` throws an error of that kind whose message holds `words`.
inline testing::AssertionResult fails_with(base::ErrorKind kind, const std::string& words,
                                           const std::function<void()>& action) {
  try {
    action();
  } catch (const base::Error& error) {
    if (error.kind() == kind && std::string(error.what()).find(words) != std::string::npos)
      return testing::AssertionSuccess();
    return testing::AssertionFailure() << "it threw: " << error.what();
  }
  return testing::AssertionFailure() << did_not_throw;
}

}  // namespace gpupeer::transfer

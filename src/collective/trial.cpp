#include "collective/trial.hpp"

#include <algorithm>
#include <vector>

#include "base/scramble.hpp"

namespace gpupeer::collective {
namespace {

using driver::cuda;

/// Test data is whole numbers so small that their sum is exact in any order.
float test_value(unsigned run, unsigned rank, std::size_t index) {
  return static_cast<float>(base::scramble((Word{run} * max_ranks + rank) << 40 | index) % (1U << 19));
}

/// What a rank should find at an index of its destination. `count` is the number of floats in `Call::bytes`.
float expected_value(Kind kind, unsigned run, const Roster& roster, std::size_t count, std::size_t index) {
  const auto part = static_cast<unsigned>(index / count);
  const std::size_t own_part = roster.rank() * count;
  if (kind == Kind::broadcast || kind == Kind::all_gather) return test_value(run, part, index % count);
  if (kind == Kind::all_to_all) return test_value(run, part, own_part + index % count);
  float sum = 0;
  for (unsigned rank = 0; rank < roster.size(); ++rank)
    sum += test_value(run, rank, index + (kind == Kind::reduce_scatter ? own_part : 0));
  return sum;
}

}  // namespace

Trial::Trial(Communicator& communicator, std::size_t most_bytes)
    : communicator_(communicator),
      src_(driver::allocate_device(most_bytes)),
      dst_(driver::allocate_device(most_bytes)),
      stream_(driver::make_stream()),
      start_(driver::make_event(CU_EVENT_DEFAULT)),
      stop_(driver::make_event(CU_EVENT_DEFAULT)) {
  // Allocating may wait for the GPU, so no rank that shares it may have begun to spin yet.
  communicator_.roster().barrier();
}

Trial::~Trial() {
  if (!hangs_) return;
  // Freeing would wait for the work that hangs.
  src_.disown();
  dst_.disown();
}

Call Trial::make_call(Kind kind, std::size_t bytes) const {
  return {kind, dst_.get(), src_.get(), bytes, {Encoding::float32, Reduction::sum, 32}};
}

Trial::Run Trial::run_by_gpupeer() const {
  return [this](const Call& call, CUstream stream) { communicator_.run(call, stream); };
}

void Trial::finish() {
  hangs_ = !base::Deadline::ignoring_pauses(2 * trial_timeout).wait_for([&] { return driver::is_idle(stream_.get()); });
  if (hangs_) base::fail(base::ErrorKind::buffer_lost, "a test of the group hangs on the GPU");
  communicator_.roster().check();
}

bool Trial::gives_right_result(const Call& call, const Run& run) {
  return std::ranges::max(wrong_parts_of(call, run)) == 0;
}

std::vector<unsigned> Trial::wrong_parts_of(const Call& call, const Run& run) {
  Roster& roster = communicator_.roster();
  const std::size_t count = call.bytes / sizeof(float);
  std::vector<float> values(count * (has_src_parts(call.kind) ? roster.size() : 1));
  ++runs_;
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = test_value(runs_, roster.rank(), i);
  cuda().memcpy_async(src_.get(), driver::to_address(values.data()), values.size() * sizeof(float), stream_.get());
  finish();
  roster.barrier();
  run(call, stream_.get());
  finish();

  values.resize(count * (has_dst_parts(call.kind) ? roster.size() : 1));
  if (call.kind == Kind::reduce && roster.rank() != call.root) values.clear();
  cuda().memcpy_async(driver::to_address(values.data()), dst_.get(), values.size() * sizeof(float), stream_.get());
  finish();
  unsigned wrong = 0;
  for (std::size_t i = 0; i < values.size(); ++i)
    wrong |= values[i] != expected_value(call.kind, runs_, roster, count, i) ? 1U << i / count : 0;
  return roster.exchange(wrong);
}

double Trial::time(const Call& call, const Run& run, int repeats) {
  // In a shared hardware queue, whatever follows one rank's call would hold up another rank's part in that call.
  const bool goes_in_step = communicator_.may_ranks_share_a_queue();
  const auto let_all_queue_it = [&] {
    if (goes_in_step) communicator_.roster().barrier();
  };
  // The first call warms up. After one with a root, some ranks could start early, so an all-reduce brings all into
  // step.
  communicator_.roster().barrier();
  run(call, stream_.get());
  let_all_queue_it();
  communicator_.run(make_call(Kind::all_reduce, sizeof(float)), stream_.get());
  let_all_queue_it();
  cuda().event_record(start_.get(), stream_.get());
  let_all_queue_it();
  for (int repeat = 0; repeat < repeats; ++repeat) {
    run(call, stream_.get());
    let_all_queue_it();
  }
  cuda().event_record(stop_.get(), stream_.get());
  finish();
  return std::ranges::max(communicator_.roster().exchange(driver::seconds_between(start_, stop_) / repeats));
}

}  // namespace gpupeer::collective

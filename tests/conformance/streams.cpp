#include <array>
#include <atomic>
#include <thread>

#include "conformance/rig/rig.hpp"

namespace gpupeer::test {
namespace {

TEST(Streams, KnowTheirContextAndTheNullOnesMeanTheCurrent) {
  const Site a;
  const Site b;
  const auto context_of = [](CUstream stream) {
    CUcontext context = nullptr;
    cuda().stream_get_ctx(stream, &context);
    return context;
  };
  EXPECT_EQ(context_of(a.stream.get()), a.context.get());
  for (CUstream stream : {CUstream{}, CU_STREAM_LEGACY, CU_STREAM_PER_THREAD}) {
    EXPECT_EQ(context_of(stream), b.context.get());
  }
}

TEST(Streams, IdsAreNotReusedAndThreadsHaveTheirOwn) {
  if (!cuda().stream_get_id.available()) GTEST_SKIP() << "the driver is older than CUDA 12";
  const Site site;
  const auto id_of = [&](CUstream stream) {
    const driver::ContextScope scope(site.context.get());
    unsigned long long id = 0;
    cuda().stream_get_id(stream, &id);
    return id;
  };
  const auto first = id_of(driver::make_stream().get());
  EXPECT_NE(id_of(driver::make_stream().get()), first);
  const auto mine = id_of(CU_STREAM_PER_THREAD);
  std::thread([&] { EXPECT_NE(id_of(CU_STREAM_PER_THREAD), mine); }).join();
}

TEST(Streams, AStalledOneHoldsUpNoOther) {
  const Site site;
  const auto stalled = driver::make_stream();
  const auto event = driver::make_event();
  const auto pinned = driver::allocate_pinned(buffer_bytes);
  {
    const Stall stall(stalled.get());
    cuda().event_record(event.get(), stalled.get());
    site.copy(driver::to_address(pinned.get()), site.buffer);
    site.finish();
    EXPECT_EQ(cuda().stream_query.attempt(stalled.get()), CUDA_ERROR_NOT_READY);
    EXPECT_EQ(cuda().event_query.attempt(event.get()), CUDA_ERROR_NOT_READY);
  }
  EXPECT_EQ(cuda().event_query.attempt(event.get()), CUDA_SUCCESS);
}

driver::Stream make_blocking_stream() {
  CUstream handle = nullptr;
  cuda().stream_create(&handle, CU_STREAM_DEFAULT);
  return driver::Stream(handle);
}

TEST(Streams, TheLegacyOneIsOrderedWithBlockingOnes) {
  const Site site;
  const driver::Stream blocking = make_blocking_stream();
  for (CUstream other : {blocking.get(), CU_STREAM_PER_THREAD}) {
    site.upload(site.buffer, Words(3));
    cuda().memset_d8_async(site.buffer, 1, 12, other);
    cuda().memset_d8_async(site.buffer + 4, 2, 8, nullptr);
    cuda().memset_d8_async(site.buffer + 8, 3, 4, other);
    cuda().stream_synchronize(other);
    EXPECT_EQ(site.download(site.buffer, 3), (Words{0x01010101, 0x02020202, 0x03030303}));
  }
}

TEST(Streams, TheLegacyOneIsNotIdleWhileABlockingOneHasWork) {
  const Site site;
  const driver::Stream blocking = make_blocking_stream();
  for (CUstream other : {blocking.get(), CU_STREAM_PER_THREAD}) {
    cuda().stream_synchronize(nullptr);
    const Stall stall(other);
    EXPECT_EQ(cuda().stream_query.attempt(nullptr), CUDA_ERROR_NOT_READY);
  }
}

TEST(Streams, TheLegacyOneIgnoresNonBlockingOnes) {
  const Site site;
  const auto pinned = driver::allocate_pinned(buffer_bytes);
  const Stall stall(site.stream.get());
  cuda().memcpy_async(driver::to_address(pinned.get()), site.buffer, buffer_bytes, nullptr);
  cuda().stream_synchronize(nullptr);
  EXPECT_EQ(cuda().stream_query.attempt(site.stream.get()), CUDA_ERROR_NOT_READY);
}

TEST(Streams, WorkOutlivesItsStreamAndEvent) {
  const Site site;
  auto stream = driver::make_stream();
  auto event = driver::make_event();
  cuda().memset_d8_async(site.buffer, 9, buffer_bytes, stream.get());
  cuda().event_record(event.get(), stream.get());
  cuda().stream_wait_event(site.stream.get(), event.get(), 0);
  stream.reset();
  event.reset();
  EXPECT_EQ(site.download(site.buffer, 1), Words{0x09090909});
}

TEST(Streams, WorkRunsWithoutBeingWaitedFor) {
  const Site site;
  std::promise<void> ran;
  test_cuda().launch_host_func(
      site.stream.get(), [](void* to) { static_cast<std::promise<void>*>(to)->set_value(); }, &ran);
  EXPECT_EQ(ran.get_future().wait_for(std::chrono::milliseconds(patience_ms)), std::future_status::ready);
  site.finish();
}

TEST(Streams, OneWaitsForAValueThatTheHostWrites) {
  if (!cuda().stream_wait_value32.available()) GTEST_SKIP() << "the driver is older than CUDA 11.7";
  const Site site;
  const auto pinned = driver::allocate_pinned(sizeof(unsigned));
  const std::atomic_ref flag(*static_cast<unsigned*>(pinned.get()));
  flag = 0;
  cuda().stream_wait_value32(site.stream.get(), driver::to_address(pinned.get()), 5, CU_STREAM_WAIT_VALUE_GEQ);
  EXPECT_EQ(cuda().stream_query.attempt(site.stream.get()), CUDA_ERROR_NOT_READY);
  flag = 6;
  site.finish();
}

TEST(Events, OneNeverRecordedHasHappened) {
  const Site site;
  const auto event = driver::make_event();
  EXPECT_EQ(cuda().event_query.attempt(event.get()), CUDA_SUCCESS);
  cuda().stream_wait_event(site.stream.get(), event.get(), 0);
  site.finish();
}

TEST(Events, AWaitIsForTheRecordingBeforeIt) {
  const Site site;
  const auto later = driver::make_stream();
  const auto event = driver::make_event();
  cuda().event_record(event.get(), later.get());
  cuda().stream_wait_event(site.stream.get(), event.get(), 0);
  cuda().stream_synchronize(later.get());
  const Stall stall(later.get());
  cuda().event_record(event.get(), later.get());
  site.finish();
  EXPECT_EQ(cuda().event_query.attempt(event.get()), CUDA_ERROR_NOT_READY);
}

TEST(Events, TimeWorkOnlyIfMadeTo) {
  const Site site;
  const auto pinned = driver::allocate_pinned(buffer_bytes);
  const std::array events{driver::make_event(0), driver::make_event(0), driver::make_event()};
  for (const auto& event : events) {
    site.copy(site.buffer, driver::to_address(pinned.get()));
    cuda().event_record(event.get(), site.stream.get());
  }
  driver::cuda().event_synchronize(events[2].get());
  EXPECT_GT(driver::seconds_between(events[0], events[1]), 0);
  float milliseconds = 0;
  EXPECT_EQ(cuda().event_elapsed_time.attempt(&milliseconds, events[0].get(), events[2].get()),
            CUDA_ERROR_INVALID_HANDLE);
}

TEST(Kernels, OneThatIsNotInTheModuleIsNotFound) {
  const Site site;
  CUfunction kernel = nullptr;
  EXPECT_EQ(cuda().module_get_function.attempt(&kernel, site.module.get(), "rig_ad"), CUDA_ERROR_NOT_FOUND);
}

TEST(Kernels, ARunningOneSeesTheHostWrite) {
  const Site site;
  const auto pinned = driver::allocate_pinned(sizeof(unsigned));
  const std::atomic_ref flag(*static_cast<unsigned*>(pinned.get()));
  flag = 0;
  site.await(driver::to_address(pinned.get()), 7, site.buffer);
  EXPECT_EQ(cuda().stream_query.attempt(site.stream.get()), CUDA_ERROR_NOT_READY);
  flag = 7;
  EXPECT_EQ(site.download(site.buffer, 1), Words{1});
}

}  // namespace
}  // namespace gpupeer::test

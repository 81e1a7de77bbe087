#include "gpupeer/channel.h"

#include <algorithm>
#include <memory>

#include "api/process_engine.hpp"
#include "api/status.hpp"
#include "channel/channel.hpp"
#include "driver/context.hpp"

struct gpupeer_channel {
  std::shared_ptr<gpupeer::channel::Channel> channel;
};

struct gpupeer_request {
  std::shared_ptr<gpupeer::channel::Channel> channel;
  gpupeer::channel::OperationRef operation;
};

namespace gpupeer::api {
namespace {

using channel::Channel;
using channel::Connection;
using Start = decltype(&Channel::start_send);

void check_info(const gpupeer_message_info* info) {
  if (info == nullptr) return;
  require_size(info->size, offsetof(gpupeer_message_info, reason) + sizeof(const char*), "gpupeer_message_info");
}

void report_outcome(const channel::Operation& operation, gpupeer_message_info* info) {
  if (operation.error) std::rethrow_exception(operation.error);
  if (info == nullptr) return;
  info->bytes = operation.bytes;
  info->kind = static_cast<gpupeer_route_kind>(operation.route.kind);
  info->reason =
      operation.route.reason.data();  // NOLINT(bugprone-suspicious-stringview-data-usage): it ends in a null.
}

gpupeer_status open_channel(decltype(Connection::listen) meet, const char* name, double timeout,
                            gpupeer_channel** result) {
  return catch_as_status([&] {
    clear_handle(result, "place for the channel");
    require(name, "name");
    transfer::Engine& engine = process_engine();
    const base::Deadline deadline(std::chrono::ceil<std::chrono::milliseconds>(to_duration(timeout)));
    *result = new gpupeer_channel{std::make_shared<Channel>(meet(name, deadline), engine, channel_options())};
  });
}

channel::OperationRef start_operation(Start start, gpupeer_channel* handle, const void* buffer, size_t bytes,
                                      gpupeer_stream stream, bool is_blocking) {
  require(handle, "channel");
  handle->channel->require_owner();  // Before any call to CUDA, which does not survive a fork.
  std::optional<driver::ContextScope> scope;
  if (stream == GPUPEER_BUFFER_STREAM) {
    stream = nullptr;
    if (CUcontext context = process_engine().bind_to_buffer(stream, driver::to_address(buffer)).context)
      scope.emplace(context);
  }
  return (*handle->channel.*start)(driver::to_address(buffer), bytes,
                                   stream == GPUPEER_NO_STREAM ? std::nullopt : std::optional(stream), is_blocking);
}

gpupeer_status start_request(Start start, gpupeer_channel* handle, const void* buffer, size_t bytes,
                             gpupeer_stream stream, gpupeer_request** result) {
  return catch_as_status([&] {
    clear_handle(result, "place for the request");
    auto request = std::make_unique<gpupeer_request>();
    request->operation = start_operation(start, handle, buffer, bytes, stream, false);
    request->channel = handle->channel;
    *result = request.release();
  });
}

gpupeer_status run_blocking(Start start, gpupeer_channel* handle, const void* buffer, size_t bytes,
                            gpupeer_stream stream, double timeout, gpupeer_message_info* info) {
  return catch_as_status([&] {
    check_info(info);
    const auto deadline = base::Clock::now() + to_duration(timeout);
    const auto operation = start_operation(start, handle, buffer, bytes, stream, true);
    if (!handle->channel->wait(*operation, deadline)) handle->channel->give_up(*operation);
    report_outcome(*operation, info);
  });
}

/// Does `settle`, which says whether the request has completed, and gives the outcome.
template <class Settle>
gpupeer_status outcome_after(gpupeer_request* request, gpupeer_message_info* info, Settle settle) {
  bool done = false;
  const gpupeer_status status = catch_as_status([&] {
    require(request, "request");
    check_info(info);
    done = settle(*request->channel, *request->operation);
    if (done) report_outcome(*request->operation, info);
  });
  // An operation ends with a timeout only by being given up.
  if (done && status == GPUPEER_ERROR_TIMEOUT) return failure(GPUPEER_ERROR_CANCELLED, "the operation was cancelled");
  if (!done && status == GPUPEER_SUCCESS) return failure(GPUPEER_ERROR_TIMEOUT, "the operation is still under way");
  return status;
}

}  // namespace
}  // namespace gpupeer::api

namespace api = gpupeer::api;

gpupeer_status gpupeer_channel_listen(const char* name, double timeout, gpupeer_channel** channel) {
  return api::open_channel(api::Connection::listen, name, timeout, channel);
}

gpupeer_status gpupeer_channel_connect(const char* name, double timeout, gpupeer_channel** channel) {
  return api::open_channel(api::Connection::connect, name, timeout, channel);
}

void gpupeer_channel_close(gpupeer_channel* channel) {
  const std::unique_ptr<gpupeer_channel> owned(channel);
  if (owned) api::catch_as_status([&] { owned->channel->close(); });
}

gpupeer_status gpupeer_send(gpupeer_channel* channel, const void* buffer, size_t bytes, gpupeer_stream stream,
                            double timeout, gpupeer_message_info* info) {
  return api::run_blocking(&api::Channel::start_send, channel, buffer, bytes, stream, timeout, info);
}

gpupeer_status gpupeer_receive(gpupeer_channel* channel, void* buffer, size_t capacity, gpupeer_stream stream,
                               double timeout, gpupeer_message_info* info) {
  return api::run_blocking(&api::Channel::start_receive, channel, buffer, capacity, stream, timeout, info);
}

gpupeer_status gpupeer_start_send(gpupeer_channel* channel, const void* buffer, size_t bytes, gpupeer_stream stream,
                                  gpupeer_request** request) {
  return api::start_request(&api::Channel::start_send, channel, buffer, bytes, stream, request);
}

gpupeer_status gpupeer_start_receive(gpupeer_channel* channel, void* buffer, size_t capacity, gpupeer_stream stream,
                                     gpupeer_request** request) {
  return api::start_request(&api::Channel::start_receive, channel, buffer, capacity, stream, request);
}

gpupeer_status gpupeer_request_wait(gpupeer_request* request, double timeout, gpupeer_message_info* info) {
  return api::outcome_after(request, info, [&](api::Channel& channel, gpupeer::channel::Operation& operation) {
    return channel.wait(operation, gpupeer::base::Clock::now() + api::to_duration(timeout));
  });
}

gpupeer_status gpupeer_request_cancel(gpupeer_request* request, gpupeer_message_info* info) {
  return api::outcome_after(request, info, [](api::Channel& channel, gpupeer::channel::Operation& operation) {
    channel.give_up(operation);
    return true;
  });
}

void gpupeer_request_free(gpupeer_request* request) {
  const std::unique_ptr<gpupeer_request> owned(request);
  if (owned && !owned->operation->done) api::catch_as_status([&] { owned->channel->give_up(*owned->operation); });
}

#include "api/process_engine.hpp"

#include <cstdio>
#include <memory>
#include <mutex>
#include <set>

#include "base/text.hpp"
#include "prove/resolver.hpp"

namespace gpupeer::api {
namespace {

transfer::Force forced_route() {
  const std::string value = base::setting("GPUPEER_ROUTE").value_or("auto");
  if (value == "auto") return transfer::Force::none;
  if (value == "direct") return transfer::Force::direct;
  if (value == "staged") return transfer::Force::staged;
  base::fail(base::ErrorKind::bad_input, "GPUPEER_ROUTE is '{}', but must be auto, direct or staged", value);
}

transfer::RouteObserver route_log() {
  if (!base::switched_on("GPUPEER_LOG")) return nullptr;
  struct Printed {
    std::mutex mutex;
    std::set<std::string> lines;
  };
  return [printed = std::make_shared<Printed>()](const std::string& from, const std::string& to,
                                                 const transfer::Route& route) {
    const std::lock_guard lock(printed->mutex);
    const auto [line, first] = printed->lines.insert(
        fmt::format("gpupeer: {} -> {}: {} ({})\n", from, to, transfer::name_of(route.kind), route.reason));
    if (first) std::fputs(line->c_str(), stderr);
  };
}

}  // namespace

transfer::Engine& process_engine() {
  // Never destroyed: at exit the driver may be gone already, and other threads may still be copying.
  static auto* const engine = new transfer::Engine({.resolver = prove::resolve_for_copies,
                                                    .force = forced_route(),
                                                    .observer = route_log(),
                                                    .stored_resolver = prove::recall_choice});
  return *engine;
}

const channel::ChannelOptions& channel_options() {
  static const auto* const options = new channel::ChannelOptions{.resolver = prove::resolve_for_channel,
                                                                 .force = forced_route(),
                                                                 .observer = route_log(),
                                                                 .on_hang = prove::record_ipc_hang,
                                                                 .stored_resolver = prove::recall_choice};
  return *options;
}

collective::Options collective_options(double timeout, collective::Options options) {
  constexpr double year = 3e7;
  constexpr const char* variable = "GPUPEER_COLLECTIVE_TIMEOUT";
  if (const auto text = base::setting(variable); text && timeout == 0) {
    timeout = base::parse_number<double>(*text).value_or(0);
    if (!(timeout > 0))
      base::fail(base::ErrorKind::bad_input, "{} is '{}', but must be a number of seconds", variable, *text);
  }
  if (!(timeout >= 0)) base::fail(base::ErrorKind::bad_input, "a group's timeout must be a number of seconds, or 0");
  if (timeout > 0)
    options.timeout =
        std::chrono::ceil<std::chrono::milliseconds>(std::chrono::duration<double>(std::min(timeout, year)));
  options.links = channel_options();
  options.links.resolver = prove::resolve_for_collective;
  options.on_corruption = prove::record_corrupted_push;
  return options;
}

}  // namespace gpupeer::api

#include "channel/method_chooser.hpp"

#include <unistd.h>

#include <cstring>

#include "channel/copies/ring.hpp"
#include "driver/context.hpp"

namespace gpupeer::channel {
namespace {

using transfer::Route;
using transfer::RouteKind;
using Wait = transfer::ChoiceCache::Wait;

transfer::RouteResolver resolver_for(const ChannelOptions& options, pid_t peer) {
  if (options.force == transfer::Force::direct) return transfer::forcing_direct(options.stored_resolver);
  return [resolver = options.resolver, peer](const std::string& src, const std::string& dst) {
    return resolver(src, dst, peer);
  };
}

}  // namespace

MethodChooser::MethodChooser(ChannelOptions options, const Connection& connection)
    : options_(std::move(options)),
      one_process_(connection.peer_pid() == ::getpid()),
      listener_(connection.is_listener()),
      choices_(resolver_for(options_, connection.peer_pid())),
      stored_choices_(options_.stored_resolver) {}

std::optional<Route> MethodChooser::forced_route() const {
  if (options_.force != transfer::Force::staged) return std::nullopt;
  return Route{RouteKind::staged, "the staged route is forced"};
}

std::optional<MethodChoice> MethodChooser::choose(const BufferHandle& from, const BufferHandle& to,
                                                  const Operation& receive, std::size_t bytes,
                                                  bool is_receiver_busier) {
  if (from.gpu == Uuid{} || to.gpu == Uuid{})
    return through_host(from, to, {RouteKind::host, "an end is in host memory"});
  if (const auto forced = forced_route()) return through_host(from, to, *forced);
  if (one_process_) return through_host(from, to, {RouteKind::staged, "CUDA IPC does not work within one process"});
  const bool one_gpu = from.gpu == to.gpu;
  const bool takes_turns = take_turns(from.gpu, to.gpu, receive);
  const bool can_map = from.allocation != 0 || to.allocation != 0;
  // A ring has both processes copy, which is slow if they take turns on one GPU.
  if (!can_map && (bytes < GpuRing::least_message || takes_turns)) {
    return through_host(from, to, {RouteKind::staged, "neither buffer can be shared through CUDA IPC"});
  }
  const Route* const route = link_route(from.gpu, to.gpu);
  if (route == nullptr) return std::nullopt;
  if (route->kind == RouteKind::staged) return MethodChoice{Method::ring, *route};
  if (!can_map) return MethodChoice{Method::gpu_ring, *route};
  // Over PCIe a write is posted, while a read waits for its answer. Within a GPU a pull saves two control messages,
  // but a push takes work off a busy receiver. If the processes take turns, the switch costs more than either, so the
  // listener makes the copies of both directions.
  const bool prefers_pull = one_gpu && (takes_turns ? listener_ : !is_receiver_busier);
  const bool pull = to.allocation == 0 || (prefers_pull && from.allocation != 0);
  return MethodChoice{pull ? Method::pull : Method::push, *route};
}

bool MethodChooser::take_turns(const Uuid& from, const Uuid& to, const Operation& own_end) {
  if (from != to || one_process_) return false;
  if (!is_under_mps_) is_under_mps_ = driver::is_under_mps(own_end.region.device);
  return !*is_under_mps_;
}

bool MethodChooser::suits_standby(const Uuid& from, const Uuid& to, const Operation& own_end) {
  return from != Uuid{} && to != Uuid{} && !take_turns(from, to, own_end) &&
         !(options_.is_gpu_shared && options_.is_gpu_shared());
}

MethodChoice MethodChooser::through_host(const BufferHandle& from, const BufferHandle& to, Route route) {
  const Uuid& src = from.gpu != Uuid{} ? from.gpu : to.gpu;
  const Uuid& dst = to.gpu != Uuid{} ? to.gpu : from.gpu;
  if (src != Uuid{} && !last_staged_.holds_for(src, dst)) {
    const auto choice = stored_choices_.get(src.text(), dst.text(), Wait::for_first).value();
    transfer::require_route(choice);
    last_staged_ = {src, dst, choice.validity};
  }
  return {Method::ring, route};
}

const Route* MethodChooser::link_route(const Uuid& from, const Uuid& to) {
  if (last_link_.holds_for(from, to)) return &last_link_.route;
  const auto choice = from == to ? stored_choices_.get(from.text(), to.text(), Wait::for_first)
                                 : choices_.get(from.text(), to.text(), Wait::never);
  if (!choice) return nullptr;
  const bool is_local = from == to && choice->route == links::Route::direct;
  last_link_ = {from, to, choice->validity,
                is_local ? Route{RouteKind::local, "both ends are on one GPU"} : transfer::route_of(*choice)};
  return &last_link_.route;
}

void MethodChooser::announce(const BufferHandle& from, const BufferHandle& to, const Route& route) const {
  const auto place = [](const BufferHandle& end) { return end.gpu == Uuid{} ? "host memory" : end.gpu.text(); };
  if (options_.observer) options_.observer(place(from) + " of the peer", place(to), route);
}

std::uint16_t SharedRouteReasons::write(const Route& route) {
  const auto [entry, added] = written_.try_emplace({route.kind, route.reason.data()}, written_.size() + 1);
  if (entry->second >= mine_.routes.size()) return 0;
  if (added) {
    RouteText& text = mine_.routes.at(entry->second);
    text.kind = static_cast<std::uint32_t>(route.kind);
    route.reason.copy(text.reason.data(), text.reason.size());
  }
  return static_cast<std::uint16_t>(entry->second);
}

Route SharedRouteReasons::read(std::uint16_t index) {
  if (index == 0) return {RouteKind::staged, "the peer did not say why"};
  if (const auto found = read_.find(index); found != read_.end()) return found->second;
  const RouteText text = theirs_.routes.at(index);
  if (text.kind > static_cast<std::uint32_t>(RouteKind::staged)) fail_protocol("an unknown route");
  const std::string reason(text.reason.data(), ::strnlen(text.reason.data(), text.reason.size()));
  return read_[index] = lasting_route(static_cast<RouteKind>(text.kind), reason);
}

}  // namespace gpupeer::channel

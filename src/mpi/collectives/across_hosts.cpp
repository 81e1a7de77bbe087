#include "mpi/collectives/across_hosts.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>

#include "mpi/collectives/log.hpp"
#include "mpi/loading/library.hpp"
#include "mpi/messages/progress.hpp"
#include "mpi/messages/receive.hpp"
#include "mpi/messages/send.hpp"

namespace gpupeer::mpi {

struct Hosts {
  /// MPICH has room for only about 2,000 communicators, so few of the program's get two more.
  static constexpr int most_connected = 32;
  static inline std::atomic<int> connected = 0;

  Hosts() = default;
  Hosts(const Hosts&) = delete;
  Hosts& operator=(const Hosts&) = delete;
  ~Hosts() { connected -= host_of.empty() ? 0 : 1; }

  struct Pause {
    unsigned length = 0;  ///< How many votes are skipped after the next one against.
    unsigned left = 1;    ///< The first is skipped, so that a communicator for a single call is not connected.
  };
  std::array<Pause, 2> pauses;  ///< By CallClass.

  // The first vote for the layer sets the rest.
  MPI_Comm leaders = MPI_COMM_NULL;   ///< The other ranks have one too, on which nothing is sent.
  MPI_Comm messages = MPI_COMM_NULL;  ///< All ranks, for the layer's own messages.
  std::vector<int> host_of;           ///< By rank: its leader's rank among the `leaders`.
};

namespace {

constexpr std::size_t piece_bytes = 4 * base::mib;

/// The communicators are split off, since a duplicate would call the copy functions of the program's attributes.
void connect_hosts(MPI_Comm comm, const Team& team, Hosts& hosts) {
  check_mpi(PMPI_Comm_split(comm, team.me == 0 ? 0 : 1, team.rank, &hosts.leaders));
  check_mpi(PMPI_Comm_split(comm, 0, team.rank, &hosts.messages));
  register_communicator(hosts.messages);
  for (MPI_Comm own : {hosts.leaders, hosts.messages}) PMPI_Comm_set_errhandler(own, MPI_ERRORS_RETURN);
  std::vector<int> leader_of(team.size);
  check_mpi(PMPI_Allgather(team.ranks.data(), 1, MPI_INT, leader_of.data(), 1, MPI_INT, comm));
  int count = 0;
  for (int rank = 0; rank < team.size; ++rank)
    hosts.host_of.push_back(leader_of[rank] == rank ? count++ : hosts.host_of.at(leader_of[rank]));
  ++Hosts::connected;
  const LayerLock lock;
  communicator(comm)->dependants = {hosts.leaders, hosts.messages};
}

/// Starts to copy a piece of a run to or from host memory. There is no work if the run is null or the piece empty.
group::LocalWork start_copy(const OperationRef& run, std::size_t offset, std::size_t most, std::byte* host,
                            bool uploads) {
  if (!run || most == 0 || offset >= run->capacity) return {};
  const OperationRef piece = part_of(*run, offset, std::min(most, run->capacity - offset));
  const OperationRef slot = make_host_run(host, piece->capacity);
  group::LocalWork work = uploads ? library().make_local_copy(*piece, *slot) : library().make_local_copy(*slot, *piece);
  return work() ? group::LocalWork() : work;
}

void finish(const group::LocalWork& work) {
  while (work && !work()) std::this_thread::yield();
}

/// Calls `carry(input, output, bytes)` for each piece in turn, with host memory. Either run may be null. If they are on
/// a GPU, both addresses are one buffer's, and the next piece is downloaded and the last uploaded meanwhile.
template <class Carry>
void carry_in_pieces(const OperationRef& input, const OperationRef& output, Carry carry) {
  const OperationRef& either = input ? input : output;
  const std::size_t bytes = either->capacity;
  const auto length_at = [&](std::size_t offset) { return std::min(piece_bytes, bytes - offset); };
  if (either->context == nullptr) {
    for (std::size_t offset = 0; offset < bytes; offset += piece_bytes) {
      const auto piece_of = [&](const OperationRef& run) {
        return driver::to_pointer((run ? run : either)->address + offset);
      };
      throw_if_reported(carry(piece_of(input), piece_of(output), length_at(offset)));
    }
    return;
  }
  // The copies share a stream, so a slot is not filled again before it has been uploaded.
  const HostMemory slots = pinned_memory(2 * piece_bytes, either->address);
  const auto slot_at = [&](std::size_t offset) { return slots.get() + offset % (2 * piece_bytes); };
  const auto start = [&](const OperationRef& run, std::size_t offset, bool uploads) {
    return start_copy(run, offset, piece_bytes, slot_at(offset), uploads);
  };
  group::LocalWork download = start(input, 0, false);
  std::array<group::LocalWork, 2> uploads;  // By slot.
  int result = MPI_SUCCESS;
  for (std::size_t offset = 0; offset < bytes && result == MPI_SUCCESS; offset += piece_bytes) {
    group::LocalWork& upload = uploads.at(offset / piece_bytes % 2);
    finish(upload);
    finish(download);
    download = start(input, offset + piece_bytes, false);
    result = carry(slot_at(offset), slot_at(offset), length_at(offset));
    if (result == MPI_SUCCESS) upload = start(output, offset, true);
  }
  finish(download);
  std::ranges::for_each(uploads, finish);
  throw_if_reported(result);
}

/// The pieces of all blocks that an all-gather moves at once. The blocks that have data left share a slot equally.
struct GatherRound {
  GatherRound(std::span<const std::size_t> lengths, std::size_t from, std::size_t slot_bytes) : begin(from) {
    const std::size_t unfinished = std::ranges::count_if(lengths, [&](std::size_t length) { return length > begin; });
    const std::size_t piece = slot_bytes / std::max<std::size_t>(unfinished, 1) / 256 * 256;
    end = begin + piece;
    for (const std::size_t length : lengths) {
      places.push_back(places.empty() ? 0 : places.back() + counts.back());
      counts.push_back(static_cast<int>(std::clamp(length, begin, end) - begin));
    }
  }

  std::size_t begin;  ///< An offset in each block.
  std::size_t end = 0;
  std::vector<int> counts;  ///< By rank, in bytes.
  std::vector<int> places;  ///< The same for where each piece lies in the slot.
};

bool vote(const Invocation& call, Team& team, CallClass call_class, const std::function<Ballot()>& own_ballot) {
  constexpr unsigned longest_pause = 63;
  if (call.request != nullptr) return false;
  if (!team.hosts) team.hosts = std::make_shared<Hosts>();
  Hosts::Pause& pause = team.hosts->pauses.at(static_cast<std::size_t>(call_class));
  if (pause.left > 0) {
    --pause.left;
    return false;
  }
  Ballot ballot = is_cuda_loaded() ? own_ballot() : Ballot::indifferent;
  const bool can_connect = !team.hosts->host_of.empty() || Hosts::connected < Hosts::most_connected;
  if (!team.fits_layer() || !can_connect) ballot = Ballot::impossible;
  throw_if_reported(PMPI_Allreduce(MPI_IN_PLACE, &ballot, 1, MPI_INT, MPI_MAX, call.comm));
  if (ballot != Ballot::wanted) {
    // One call with host buffers among those with GPU buffers starts no pause.
    pause.left = pause.length;
    pause.length = std::min(2 * pause.length + 1, longest_pause);
    return false;
  }
  pause.length = 0;
  if (team.hosts->host_of.empty()) connect_hosts(call.comm, team, *team.hosts);
  return true;
}

}  // namespace

std::optional<int> vote_and_carry(const Invocation& call, Team& team, CallClass call_class,
                                  const std::function<Ballot()>& ballot, const std::function<void()>& carry) {
  if (!vote(call, team, call_class, ballot)) return std::nullopt;
  log_carrier(call.name, "is carried by the layer, which uses your MPI between hosts");
  try {
    carry();
    return MPI_SUCCESS;
  } catch (const Reported& error) {
    // It was reported on one of the layer's own communicators, which only return their errors.
    PMPI_Comm_call_errhandler(call.comm, error.code);
    return error.code;
  }
}

void run_among_members(Collective& collective) {
  const Team& team = collective.team();
  if (team.members() == 1) return;
  const auto schedule = collective.start();
  wait_until([&] {
    // This keeps the real MPI moving, which another host may be waiting for.
    int found = 0;
    PMPI_Iprobe(MPI_ANY_SOURCE, 0, team.hosts->leaders, &found, MPI_STATUS_IGNORE);
    return schedule->done.load(std::memory_order_acquire);
  });
  Collective::check(*schedule);
}

void broadcast_across_hosts(Team& team, const Elements& elements, int root) {
  const Hosts& hosts = *team.hosts;
  Collective collective(team);
  const OperationRef run = team.rank == root ? collective.source(elements) : collective.destination(elements);
  const auto root_member = static_cast<int>(std::ranges::find(team.ranks, root) - team.ranks.begin());
  const bool has_root = root_member < team.members();
  const auto spread_from = [&](int member) {
    collective.add_broadcast(run, member);
    run_among_members(collective);
  };
  if (has_root) spread_from(root_member);
  if (team.me == 0) {
    carry_in_pieces(has_root ? run : nullptr, has_root ? nullptr : run,
                    [&](void* piece, void* /*same*/, std::size_t bytes) {
                      return PMPI_Bcast(piece, static_cast<int>(bytes), MPI_BYTE, hosts.host_of[root], hosts.leaders);
                    });
  }
  if (!has_root) spread_from(0);
  collective.unpack();
}

void reduce_among_leaders(const Team& team, const OperationRef& input, const OperationRef& output, MPI_Datatype type,
                          MPI_Op op, std::optional<int> root) {
  const Hosts& hosts = *team.hosts;
  const bool gets_result = !root || hosts.host_of[*root] == hosts.host_of[team.rank];
  carry_in_pieces(input, gets_result ? output : nullptr, [&](void* from, void* to, std::size_t bytes) {
    const auto count = static_cast<int>(bytes / bytes_in(1, type));
    if (!root) return PMPI_Allreduce(from == to ? MPI_IN_PLACE : from, to, count, type, op, hosts.leaders);
    // MPICH 4.0 crashes in a long reduction in place at any root but the first rank.
    const HostMemory copy = gets_result && from == to ? pageable_memory(bytes) : nullptr;
    if (copy) from = std::memcpy(copy.get(), from, bytes);
    return PMPI_Reduce(from, gets_result ? to : nullptr, count, type, op, hosts.host_of[*root], hosts.leaders);
  });
}

// The real MPI gathers one piece of every block at a time, by whichever algorithm suits the network. Of three slots in
// host memory, one is being filled, one gathered and one uploaded.
void all_gather_across_hosts(Team& team, std::span<const BlockPair> blocks, bool in_place) {
  Collective collective(team);
  const auto sent = blocks[(team.rank + 1) % team.size].sent.elements();
  const OperationRef source = sent ? collective.source(*sent) : nullptr;
  std::vector<OperationRef> destinations;
  std::vector<std::size_t> lengths;
  std::uintptr_t gpu_address = source && source->context != nullptr ? source->address : 0;
  for (const BlockPair& block : blocks) {
    const auto received = block.received.elements();
    const OperationRef& run = destinations.emplace_back(received ? collective.destination(*received) : nullptr);
    lengths.push_back(run ? run->capacity : 0);
    if (run && run->context != nullptr) gpu_address = run->address;
  }
  // All ranks must go by the same lengths, even if this one sends more or less than they expect.
  const std::size_t sent_bytes = source ? source->capacity : 0;
  if (in_place) lengths[team.rank] = sent_bytes;

  const std::size_t slot_bytes = std::max(piece_bytes, 64 * base::kib * blocks.size());
  const std::size_t longest = std::ranges::max(lengths);
  std::array<std::vector<group::LocalWork>, 3> copies;  // By slot.
  const HostMemory slots = pinned_memory(copies.size() * slot_bytes, gpu_address);
  const auto slot_of = [&](std::size_t number) { return slots.get() + number % copies.size() * slot_bytes; };
  const auto finish_copies_of = [&](std::size_t number) -> std::vector<group::LocalWork>& {
    std::vector<group::LocalWork>& of_slot = copies.at(number % copies.size());
    std::ranges::for_each(std::exchange(of_slot, {}), finish);
    return of_slot;
  };
  const auto start_piece = [&](const GatherRound& round, std::size_t number, int rank, bool uploads) {
    return start_copy(uploads ? destinations[rank] : source, round.begin, round.counts[rank],
                      slot_of(number) + round.places[rank], uploads);
  };
  const auto start_round = [&](std::size_t number, std::size_t begin) {
    GatherRound round(lengths, begin, slot_bytes);
    auto& of_slot = finish_copies_of(number);
    of_slot.push_back(start_piece(round, number, team.rank, false));
    return round;
  };

  GatherRound next = start_round(0, 0);
  int result = MPI_SUCCESS;
  for (std::size_t number = 0; next.begin < longest && result == MPI_SUCCESS; ++number) {
    auto& of_slot = finish_copies_of(number);
    const GatherRound round = std::exchange(next, start_round(number + 1, next.end));
    result = PMPI_Allgatherv(MPI_IN_PLACE, 0, MPI_BYTE, slot_of(number), round.counts.data(), round.places.data(),
                             MPI_BYTE, team.hosts->messages);
    for (int rank = 0; rank < team.size && result == MPI_SUCCESS; ++rank)
      of_slot.push_back(start_piece(round, number, rank, true));
  }
  for (std::size_t slot = 0; slot < copies.size(); ++slot) finish_copies_of(slot);
  throw_if_reported(result);
  collective.unpack();
  if (sent_bytes > lengths[team.rank]) throw TooLong("this rank sends itself more than it has room for");
}

void exchange_by_messages(const Invocation& call, const Team& team, std::span<const BlockPair> blocks,
                          bool overwrites_sources) {
  MPI_Comm comm = team.hosts->messages;
  const auto arguments_of = [&](const BufferPart& block, int rank) {
    return MessageArguments{
        const_cast<void*>(block.buffer), static_cast<Count>(block.count), block.type, rank, 0, comm};
  };
  std::vector<PendingRef> messages;
  const auto are_all_done = [&] { return std::ranges::count_if(messages, &Pending::poll) == std::ssize(messages); };
  const auto post_receives = [&] {
    const LayerLock lock;
    for (int rank = 0; rank < team.size; ++rank) {
      const auto elements = blocks[rank].received.elements();
      if (!elements) continue;
      auto receive = std::make_unique<Receive>(call.name, communicator(comm), arguments_of(blocks[rank].received, rank),
                                               *elements);
      receive->post();
      messages.push_back(std::move(receive));
    }
  };
  if (!overwrites_sources) post_receives();
  for (int step = 1; step <= team.size; ++step) {
    const int rank = (team.rank + step) % team.size;
    const auto elements = blocks[rank].sent.elements();
    if (!elements) continue;
    messages.push_back(start_send(call.name, Mode::standard, arguments_of(blocks[rank].sent, rank), *elements,
                                  {.snapshot = overwrites_sources}));
    test_once(are_all_done);
  }
  if (overwrites_sources) post_receives();
  wait_until(are_all_done);
  int result = MPI_SUCCESS;
  for (PendingRef& message : messages) {
    if (const int own = complete(std::move(message), MPI_STATUS_IGNORE); result == MPI_SUCCESS) result = own;
  }
  throw_if_reported(result);
}

}  // namespace gpupeer::mpi

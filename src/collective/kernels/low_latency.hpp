// The protocol for short calls, which have a single step. Each 8-byte word carries seven bytes of data and a stamp of
// the call. Such a word arrives whole, so the reader polls the data itself and no fence is needed.
#pragma once

#include "collective/kernels/arithmetic.hpp"
#include "collective/kernels/division.hpp"
#include "collective/kernels/lane.hpp"

namespace gpupeer::collective {

/// Two bytes. A block collects the chunks of all ranks in its shared memory. A packet's data begins at any even offset
/// there.
using Pair = unsigned short __attribute__((may_alias));

/// The part of one thread that moves data. Those threads are divided evenly among the ranks.
class LowLatencyCall {
 public:
  DEVICE LowLatencyCall(const Arguments& arguments, const Lane& lane, Vector* collected, ThreadGroup all)
      : arguments_(arguments),
        lane_(lane),
        collected_(collected),
        all_(all),
        position_(position_of(arguments, 0)),
        rank_(all.index / threads_per_rank() < arguments.ranks ? all.index / threads_per_rank() : 0),
        group_{all.index - rank_ * threads_per_rank(), threads_per_rank()},
        peer_(arguments.peers[rank_]),
        sent_bytes_(has_rank() ? bytes_in_chunk(arguments, peer_.send, position_) : 0),
        received_bytes_(has_rank() ? bytes_in_chunk(arguments, destination(), position_) : 0) {}

  DEVICE void load() const {
    group_.for_each(sent_bytes_, vector_bytes,
                    [&](unsigned offset) { vector_of(rank_, offset) = load_vector(peer_.send, position_ + offset); });
  }

  /// Stamps repeat, and a word that only a longer call has written would keep its old one. So each slot is wiped twice
  /// in a round of the stamps, which this says when to do. A barrier must separate `wipe` from `send`.
  [[nodiscard]] DEVICE bool must_wipe() const { return stamp() % 64 == 0; }

  DEVICE void wipe() const {
    Word wiped = 0;
#pragma nounroll
    for (unsigned rank = 0; rank < arguments_.ranks; ++rank) {
      const Word outbox = arguments_.peers[rank].outbox;
      if (rank == arguments_.rank || outbox == wiped) continue;
      all_.for_each(low_latency_slot_bytes, vector_bytes,
                    [&](unsigned offset) { store_volatile(slot_in(outbox) + offset, {}); });
      wiped = outbox;
    }
  }

  DEVICE void send() const {
    if (rank_ == arguments_.rank) return;
    for_each_packet(sent_bytes_, peer_.outbox, rank_, [&](Word address, const Pair* data) {
      const Word middle = data[3];
      store_volatile(address, {pack(data, middle & 0xff), pack(data + 4, middle >> 8)});
    });
  }

  DEVICE void receive() const {
    if (rank_ == arguments_.rank) return;
    const Word expected = stamp();
    for_each_packet(received_bytes_, peer_.inbox, arguments_.rank, [&](Word address, Pair* data) {
      Vector packet{};
      lane_.wait_until(rank_, [&] {
        packet = load_volatile(address);
        return packet.low >> 56 == expected && packet.high >> 56 == expected ? Poll::done : Poll::unchanged;
      });
      data[3] = unpack(packet.low, data) | unpack(packet.high, data + 4) << 8;
    });
  }

  DEVICE void store() const {
    if (!arguments_.reduces && stays_in_place(arguments_, rank_)) return;
    // One rank's threads are enough for a reduction, since there are fewer vectors than packets.
    if (arguments_.reduces && rank_ != arguments_.rank) return;
    group_.for_each(received_bytes_, vector_bytes, [&](unsigned offset) {
      const auto load = [&](unsigned rank) { return vector_of(rank, offset); };
      store_vector(peer_.receive, position_ + offset,
                   arguments_.reduces ? reduce_in_rank_order(arguments_, load) : load(rank_));
    });
  }

 private:
  [[nodiscard]] DEVICE unsigned threads_per_rank() const { return all_.size / arguments_.ranks; }
  /// False for the few threads that the division leaves over.
  [[nodiscard]] DEVICE bool has_rank() const { return group_.index < group_.size; }
  [[nodiscard]] DEVICE Range destination() const {
    return arguments_.peers[arguments_.reduces ? arguments_.rank : rank_].receive;
  }

  /// From 1 to 128. A slot that is fresh or wiped has 0.
  [[nodiscard]] DEVICE Word stamp() const { return lane_.state().low_latency_calls / 2 + 1; }

  /// A word has three pairs of bytes, one half of the packet's middle pair, and the stamp.
  [[nodiscard]] DEVICE Word pack(const Pair* pairs, Word half) const {
    return Word{pairs[0]} | Word{pairs[1]} << 16 | Word{pairs[2]} << 32 | half << 48 | stamp() << 56;
  }
  DEVICE static unsigned unpack(Word word, Pair* pairs) {
    pairs[0] = word;
    pairs[1] = word >> 16;
    pairs[2] = word >> 32;
    return word >> 48 & 0xff;
  }

  [[nodiscard]] DEVICE Vector& vector_of(unsigned rank, unsigned offset) const {
    return collected_[(rank * arguments_.chunk_bytes + offset) / vector_bytes];
  }

  [[nodiscard]] DEVICE Word slot_in(Word mailbox) const {
    return Lane::header_in(mailbox) + (lane_flag_bytes + lane_.state().low_latency_calls % 2 * low_latency_slot_bytes);
  }

  /// Calls `visit` for this thread's share of the packets that carry a chunk to a reader. It gets the packet's address
  /// in the mailbox, and the place of its data in shared memory.
  template <class Visit>
  DEVICE void for_each_packet(unsigned bytes, Word mailbox, unsigned reader, Visit visit) const {
    const Word part = slot_in(mailbox) + Word{reader} * arguments_.part_bytes;
    Pair* const chunk = reinterpret_cast<Pair*>(&vector_of(rank_, 0));
#pragma nounroll
    for (unsigned packet = group_.index; packet * packet_payload < bytes; packet += group_.size)
      visit(part + Word{packet} * vector_bytes, chunk + packet * packet_payload / sizeof(Pair));
  }

  const Arguments& arguments_;
  const Lane& lane_;
  Vector* collected_;
  ThreadGroup all_;
  Word position_;
  unsigned rank_;      ///< The rank whose data this thread moves.
  ThreadGroup group_;  ///< The threads that move that rank's data.
  const Peer& peer_;
  unsigned sent_bytes_;
  unsigned received_bytes_;
};

}  // namespace gpupeer::collective

// The memory that the members of a process group share. It is an anonymous file, and a page of it takes memory only
// once it is used. It holds a header, each member's state, the user's part, and a channel's memory for each pair.
#pragma once

#include "group/process_group.hpp"

namespace gpupeer::group {

class GroupMemory {
 public:
  /// What one member publishes.
  struct Member {
    channel::Notifier notifier;  ///< Serves all of its connections.
    alignas(64) std::atomic<bool> has_published_gpu;
    driver::Uuid gpu;  ///< All zero if it uses none.
  };

  /// Member 0 creates it, and the others open it through that process's descriptor, unless they have been sent
  /// the `file` itself.
  explicit GroupMemory(Membership membership, base::Descriptor file = {});
  GroupMemory(const GroupMemory&) = delete;
  GroupMemory& operator=(const GroupMemory&) = delete;
  ~GroupMemory();

  [[nodiscard]] Invitation invitation() const { return {file_.get(), header_->token}; }
  [[nodiscard]] int me() const { return membership_.me; }
  [[nodiscard]] pid_t process_of(int index) const { return membership_.processes.at(index); }
  [[nodiscard]] int rank_of(int index) const { return membership_.ranks.at(index); }
  [[nodiscard]] int size() const { return static_cast<int>(membership_.processes.size()); }

  [[nodiscard]] Member& member(int index) const { return reinterpret_cast<Member*>(header_ + 1)[index]; }
  [[nodiscard]] std::byte* user_memory() const { return reinterpret_cast<std::byte*>(&member(size())); }
  [[nodiscard]] channel::Connection connection_to(int peer) const;

  /// Returns true to one caller in the whole group.
  [[nodiscard]] bool take_warning() const { return !header_->warned.exchange(true); }

 private:
  struct alignas(64) Header {
    std::uint64_t token;
    std::atomic<bool> warned;
  };

  [[nodiscard]] std::size_t offset_of_pair(std::size_t pair) const;
  void create();

  Membership membership_;
  base::Descriptor file_;
  Header* header_ = nullptr;
};

}  // namespace gpupeer::group

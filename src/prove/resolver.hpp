// Answers the library's question of which route to use between two GPUs, from stored results or by testing the link.
// GPUs are named by UUID, and may be hidden from this process.
#pragma once

#include <sys/types.h>

#include <string>

#include "links/choice.hpp"

namespace gpupeer::prove {

/// The route for the copy engine. It comes from stored results if they settle it, which starts no process. Otherwise
/// the pending tests run first, while the caller waits.
[[nodiscard]] links::Choice resolve_for_copies(const std::string& src_uuid, const std::string& dst_uuid);

/// The same for a channel to the process `peer`, whose use of one of the GPUs does not count as making it busy.
[[nodiscard]] links::Choice resolve_for_channel(const std::string& src_uuid, const std::string& dst_uuid, pid_t peer);

/// The same for a collective.
[[nodiscard]] links::Choice resolve_for_collective(const std::string& src_uuid, const std::string& dst_uuid,
                                                   pid_t peer);

/// A channel's route by stored results alone. Both UUIDs may be the same.
[[nodiscard]] links::Choice recall_choice(const std::string& src_uuid, const std::string& dst_uuid);

/// Stores that a program's copy through CUDA IPC hung, so that everybody keeps off that link from now on.
void record_ipc_hang(const std::string& src_uuid, const std::string& dst_uuid);
/// The same for wrong data that a collective's kernel pushed over a link.
void record_corrupted_push(const std::string& src_uuid, const std::string& dst_uuid);

}  // namespace gpupeer::prove

// Makes a rank of a group that has been seen to work on this machine.
#pragma once

#include <memory>

#include "collective/communicator.hpp"

namespace gpupeer::collective {

/// Meets the other ranks in the current context, runs each protocol with checked data, and times the ways between which
/// the group can choose. If the test fails with pushes, the group starts again without them and warns on standard
/// error. Throws a `no_route` error if data is wrong through host memory too.
[[nodiscard]] std::unique_ptr<Communicator> join(const Identity& identity, transfer::Engine& engine, Options options);

}  // namespace gpupeer::collective

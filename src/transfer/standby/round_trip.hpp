// Takes a little data from a GPU to pinned memory and, microseconds later, a result back, with at most one launch.
#pragma once

#include <functional>
#include <span>

#include "transfer/copy.hpp"

namespace gpupeer::transfer {

class Resources;

/// Makes the copies of one direction and waits for them. Call it once for the downloads and then once for the uploads.
/// If it returns false, the caller must make those copies itself.
using RoundTrip = std::function<bool(Direction)>;

/// Has a StandbyKernel wait for these copies. The result is empty if they do not suit one, or there is none.
[[nodiscard]] RoundTrip start_round_trip(Resources& resources, std::span<const Copy> downloads,
                                         std::span<const Copy> uploads);

}  // namespace gpupeer::transfer

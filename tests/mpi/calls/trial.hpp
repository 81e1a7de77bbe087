#pragma once

#include <mpi.h>

#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "support/buffer.hpp"

namespace gpupeer::mpi_calls {

/// Ends the job with a message unless `holds`.
void require(bool holds, const std::string& what);

/// This rank, and the number of ranks, in MPI_COMM_WORLD.
struct World {
  World() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
  }

  int rank = 0;
  int size = 0;
};

/// Holds a call on GPU buffers against the same call on host buffers, which the layer leaves to the real MPI.
class Trial {
 public:
  /// A call is given the middle of each buffer, so that it may reach this far either way.
  static constexpr std::size_t reach = 32768;
  using Call = std::function<void(char* send, char* receive)>;

  /// With `own_reach`, its calls may reach that far instead.
  Trial(CUcontext context, unsigned seed, std::size_t own_reach = reach);

  /// Requires every byte of both buffers to end up the same. Each rank picks the kinds of its memory by itself.
  void compare(const std::string& name, const Call& call);

  /// A number from `least` to `most`, the same on every rank.
  int pick(int least, int most) { return least + static_cast<int>(shared_() % (most - least + 1)); }

  [[nodiscard]] CUcontext context() const { return context_; }
  [[nodiscard]] int count() const { return count_; }

 private:
  using Buffers = std::vector<std::unique_ptr<support::Buffer>>;

  CUcontext context_;
  std::size_t reach_;
  std::mt19937 shared_;
  std::mt19937 own_;
  Buffers send_;
  Buffers receive_;
  int count_ = 0;
};

void try_across_hosts(Trial& trial);
void try_after_reset(Trial& trial);
void try_messages_after_resets(Trial& trial);
void try_carried(Trial& trial);
void try_collectives(Trial& trial);
void try_datatypes(Trial& trial);
void try_failed_gpu(Trial& trial);
void try_failures_across_hosts(Trial& trial);
void try_files(Trial& trial);
void try_freed_buffer(Trial& trial);
void try_freed_short_buffer(Trial& trial);
void try_huge(Trial& trial);
void try_large(Trial& trial);
void try_later_release(Trial& trial);
void try_long_reduction(Trial& trial);
void try_mismatched_counts(Trial& trial);
void try_progress(Trial& trial);
void try_refusals(Trial& trial);
void try_round_trips(Trial& trial);
void try_threads(Trial& trial);
void try_turns(Trial& trial);

}  // namespace gpupeer::mpi_calls

// The pipelined protocol as a rank that writes data runs it. tests/e2e/test_fences.py reads its PTX, from which the
// compiler has removed what only other ranks do.
#include "collective/kernels/pipelined.hpp"

namespace gpupeer::collective {

KERNEL writing_rank(const Arguments given) {
  SHARED BlockState block;
  SHARED Progress progress;
  Arguments arguments = given;
  arguments.only_reads = false;
  const Lane lane(arguments, block);
  PipelinedCall(arguments, lane, progress).run();
}

}  // namespace gpupeer::collective

// This file parses the kernels in PTX as clang writes it. It does not check the syntax.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace gpupeer::sim {

struct PtxParameter {
  std::string name;
  std::size_t size = 0;
};

/// An instruction or a directive.
struct PtxStatement {
  std::vector<std::string> labels;
  std::string guard;                  ///< "%p1" or "!%p1"; empty if it always runs.
  std::string opcode;                 ///< With its suffixes, as in "ld.global.v2.u64".
  std::vector<std::string> operands;  ///< Brackets are removed, and each element of a vector is an operand.
};

struct PtxKernel {
  std::string name;
  std::vector<PtxParameter> parameters;
  std::vector<PtxStatement> body;
};

[[nodiscard]] std::vector<PtxKernel> read_ptx(std::string_view ptx);
/// Reads only the kernels' names and parameters, which is much faster.
[[nodiscard]] std::vector<PtxKernel> read_ptx_signatures(std::string_view ptx);
/// The names and sizes of the `__device__` variables. Those that are given a value are left out.
[[nodiscard]] std::vector<PtxParameter> read_ptx_variables(std::string_view ptx);

}  // namespace gpupeer::sim

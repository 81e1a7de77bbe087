// Describes an array of any framework, as far as copying its bytes needs.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <string>
#include <vector>

#include "gpupeer/gpupeer.hpp"

namespace gpupeer::python {

namespace nb = nanobind;

/// _native.pyi describes the members that Python sets.
struct Array {
  void* data = nullptr;
  std::string dtype;  ///< As NumPy names it.
  std::int64_t itemsize = 0;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;  ///< In bytes. Empty for C order.
  bool on_gpu = false;
  int device = -1;  ///< CUDA's ordinal, if known.
  bool writable = true;
  Stream stream = nullptr;
  bool private_stream = false;
  nb::object object;  ///< What the user passed.
  nb::object loan;    ///< A capsule, a view or another object that must live while the memory is in use.
};

/// The bytes to copy. Raises TypeError or ValueError unless copying them gives `dst` the elements of `src`.
[[nodiscard]] std::size_t bytes_to_copy(const Array& dst, const Array& src);

/// Raises ValueError unless the elements lie in C order without gaps. `user` names what needs that, as in "a channel".
[[nodiscard]] std::size_t contiguous_bytes(const Array& array, const std::string& user);

}  // namespace gpupeer::python

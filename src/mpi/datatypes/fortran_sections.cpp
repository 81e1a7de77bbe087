// Lets a gfortran program pass a strided section of a GPU array to MPI. Most of MPI's Fortran bindings take only
// contiguous arrays, so the program first has libgfortran copy the section to the heap, and afterwards copy it back.
// The CPU would fault on GPU memory, so the layer stands in for those two functions, and hands them every other array.
#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "mpi/memory/earlier_work.hpp"
#include "mpi/memory/run_copier.hpp"

namespace gpupeer::mpi {
namespace {

struct FortranDimension {
  std::ptrdiff_t stride;  ///< In elements.
  std::ptrdiff_t lower_bound;
  std::ptrdiff_t upper_bound;

  [[nodiscard]] std::ptrdiff_t extent() const { return upper_bound - lower_bound + 1; }
};

}  // namespace

/// The array descriptor of gfortran 8 and later. A FortranDimension for each of `rank` follows it.
struct FortranArray {  // NOLINT(misc-use-internal-linkage): exported functions take it.
  void* first_element;
  std::size_t offset;
  std::size_t element_bytes;
  int version;
  signed char rank;
  signed char type;
  short attribute;
  std::ptrdiff_t span;
};

namespace {

std::span<const FortranDimension> dimensions_of(const FortranArray& array) {
  return {reinterpret_cast<const FortranDimension*>(&array + 1), static_cast<std::size_t>(array.rank)};
}

/// A section as runs of contiguous bytes, which the outer dimensions repeat.
struct Section {
  explicit Section(const FortranArray& array)
      : start(driver::to_address(array.first_element)),
        element_bytes(static_cast<std::ptrdiff_t>(array.element_bytes)),
        outer(dimensions_of(array)) {
    for (const FortranDimension& dimension : outer) elements *= std::max<std::ptrdiff_t>(dimension.extent(), 0);
    for (; !outer.empty() && outer.front().stride == run_elements; outer = outer.subspan(1))
      run_elements *= outer.front().extent();
  }

  /// The cheap tests come first, since programs without a GPU pack arrays too.
  [[nodiscard]] bool is_strided_on_gpu() const { return !outer.empty() && elements != 0 && is_gpu_only(start); }

  /// Copies between the section and a contiguous array in host memory.
  void copy(std::uintptr_t packed, bool packs) const {
    wait_for_earlier_work(context_at(start));
    RunCopier copier(start, packed);
    for (std::ptrdiff_t run = 0; run < elements / run_elements; ++run) {
      std::uintptr_t scattered = start;
      std::ptrdiff_t index = run;
      for (const FortranDimension& dimension : outer) {
        scattered += index % dimension.extent() * dimension.stride * element_bytes;
        index /= dimension.extent();
      }
      const std::size_t bytes = run_elements * element_bytes;
      const std::uintptr_t contiguous = packed + run * bytes;
      copier.add(packs ? contiguous : scattered, packs ? scattered : contiguous, bytes);
    }
    copier.finish();
  }

  std::uintptr_t start;
  std::ptrdiff_t element_bytes;
  std::span<const FortranDimension> outer;
  std::ptrdiff_t elements = 1;
  std::ptrdiff_t run_elements = 1;
};

/// The library may have been loaded privately and under a longer name, as in Python's packages, so this looks through
/// all that are loaded. It is kept loaded from then on.
void* find_in_libgfortran(const char* name) {
  std::vector<std::string> paths;
  const auto collect = [](dl_phdr_info* library, std::size_t /*size*/, void* list) {
    if (std::string_view(library->dlpi_name).find("libgfortran") != std::string_view::npos)
      static_cast<std::vector<std::string>*>(list)->emplace_back(library->dlpi_name);
    return 0;
  };
  ::dl_iterate_phdr(collect, &paths);
  for (const std::string& path : paths) {
    void* const handle = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (void* const function = handle != nullptr ? ::dlvsym(handle, name, "GFORTRAN_8") : nullptr) return function;
  }
  base::fail(base::ErrorKind::system, "no libgfortran that is loaded has {}", name);
}

/// Fortran cannot catch an exception, and the two functions have no way to report an error.
[[noreturn]] void stop_program(const std::exception& error) {
  std::fprintf(stderr, "gpupeer: cannot copy a section of a Fortran array: %s\n", error.what());
  std::abort();
}

}  // namespace
}  // namespace gpupeer::mpi

using gpupeer::mpi::FortranArray;

/// Returns the array itself if it is contiguous, or else a copy, which the caller frees.
extern "C" [[gnu::visibility("default")]] void* gpupeer_pack_section(const FortranArray* array) try {
  using namespace gpupeer::mpi;
  if (array->first_element != nullptr) {
    if (const Section section(*array); section.is_strided_on_gpu()) {
      void* const packed = std::malloc(section.elements * section.element_bytes);
      if (packed == nullptr) throw std::bad_alloc();
      section.copy(gpupeer::driver::to_address(packed), true);
      return packed;
    }
  }
  static void* const real = find_in_libgfortran("_gfortran_internal_pack");
  return reinterpret_cast<decltype(&gpupeer_pack_section)>(real)(array);
} catch (const std::exception& error) {
  gpupeer::mpi::stop_program(error);
}

extern "C" [[gnu::visibility("default")]] void gpupeer_unpack_section(const FortranArray* array, void* packed) try {
  using namespace gpupeer::mpi;
  if (packed != nullptr && packed != array->first_element) {
    if (const Section section(*array); section.is_strided_on_gpu()) {
      section.copy(gpupeer::driver::to_address(packed), false);
      return;
    }
  }
  static void* const real = find_in_libgfortran("_gfortran_internal_unpack");
  reinterpret_cast<decltype(&gpupeer_unpack_section)>(real)(array, packed);
} catch (const std::exception& error) {
  gpupeer::mpi::stop_program(error);
}

// Only references to this version reach the layer, so older programs, whose descriptors differ, are left alone. With a
// single @, a linker never chooses these in place of libgfortran's own.
asm(".symver gpupeer_pack_section, _gfortran_internal_pack@GFORTRAN_8");
asm(".symver gpupeer_unpack_section, _gfortran_internal_unpack@GFORTRAN_8");

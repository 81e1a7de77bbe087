#include "reader.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <unordered_map>

#include "bindings.hpp"
#include "dlpack.hpp"

namespace gpupeer::python {
namespace {

/// What `_arrays.reader_for` says of a type.
struct Reader {
  nb::object type;
  nb::object describe;
  nb::object admit;
  bool numpy;
  const ExchangeApi* exchange;
};

const Reader& reader_of(nb::handle type) {
  // Never destroyed, as the interpreter may be gone by then.
  static auto& readers = *new std::unordered_map<PyObject*, Reader>;
  if (const auto known = readers.find(type.ptr()); known != readers.end()) return known->second;
  const nb::object found = nb::module_::import_("gpupeer._arrays").attr("reader_for")(type);
  Reader reader{nb::borrow(type), found.attr("describe"), found.attr("admit"), nb::cast<bool>(found.attr("numpy")),
                find_exchange_api(found.attr("exchange_api"))};
  return readers.try_emplace(type.ptr(), std::move(reader)).first->second;
}

/// NumPy's PyArrayInterface.
struct ArrayStruct {
  int two;
  int dimensions;
  char kind;
  int itemsize;
  int flags;
  std::intptr_t* shape;
  std::intptr_t* strides;
  void* data;
};

/// Only for NumPy's own numbers. Other libraries' types borrow these kinds, with other sizes.
std::optional<nb::dlpack::dtype_code> code_of(const ArrayStruct& view) {
  using enum nb::dlpack::dtype_code;
  if (view.kind == 'b') return Bool;
  if (view.kind == 'i') return Int;
  if (view.kind == 'u') return UInt;
  if (view.kind == 'f' && view.itemsize >= 2 && view.itemsize <= 8) return Float;
  if (view.kind == 'c' && view.itemsize >= 8 && view.itemsize <= 16) return Complex;
  return std::nullopt;
}

std::optional<Array> read_numpy_numbers(nb::handle object) {
  constexpr int native_order = 0x200;
  constexpr int writable = 0x400;
  const auto capsule = nb::cast<nb::capsule>(object.attr("__array_struct__"));
  const auto& view = *static_cast<const ArrayStruct*>(capsule.data());
  const auto code = code_of(view);
  if (!code || (view.flags & native_order) == 0) return std::nullopt;
  return Array{.data = view.data,
               .dtype = dtype_name({static_cast<std::uint8_t>(*code), static_cast<std::uint8_t>(8 * view.itemsize), 1}),
               .itemsize = view.itemsize,
               .shape = {view.shape, view.shape + view.dimensions},
               .strides = {view.strides, view.strides + view.dimensions},
               .writable = (view.flags & writable) != 0};
}

Array read_with(const Reader& reader, nb::handle object, StreamChoice chosen, Stream likely) {
  if (reader.exchange != nullptr) return read_exchanged(*reader.exchange, object);
  if (reader.numpy) {
    if (auto array = read_numpy_numbers(object)) return std::move(*array);
  }
  return nb::cast<Array>(reader.describe(object, chosen, reinterpret_cast<std::uintptr_t>(likely)));
}

Array make_array(std::uintptr_t address, std::string dtype, std::int64_t itemsize, std::vector<std::int64_t> shape,
                 std::vector<std::int64_t> strides) {
  return {reinterpret_cast<void*>(address), std::move(dtype), itemsize, std::move(shape), std::move(strides)};
}

Array read_buffer(nb::handle view) {
  nb::ndarray<nb::ro> buffer;
  if (!nb::try_cast(view, buffer)) throw nb::type_error("the buffer's elements are not plain numbers");
  Array array = read_tensor({.data = const_cast<void*>(buffer.data()),
                             .device = {nb::device::cpu::value},
                             .ndim = static_cast<std::int32_t>(buffer.ndim()),
                             .dtype = buffer.dtype(),
                             .shape = const_cast<std::int64_t*>(buffer.shape_ptr()),
                             .strides = const_cast<std::int64_t*>(buffer.stride_ptr())});
  array.writable = !nb::cast<bool>(view.attr("readonly"));
  array.loan = nb::borrow(view);
  return array;
}

}  // namespace

Array read_array(nb::handle object, Access access, StreamChoice chosen, Stream likely) {
  const Reader& reader = reader_of(object.type());
  if (!reader.admit.is_none()) reader.admit(object, access == Access::write);
  Array array = read_with(reader, object, chosen, likely);
  if (access == Access::write && !array.writable) throw nb::value_error("the destination is read-only");
  array.object = nb::borrow(object);
  if (chosen) {
    array.stream = reinterpret_cast<Stream>(*chosen);
    array.private_stream = false;
  }
  return array;
}

void bind_arrays(nb::module_& module) {
  nb::class_<Array>(module, "Array")
      .def_static("at", make_array)
      .def_static("of_capsule", read_capsule)
      .def_static("of_buffer", read_buffer)
      .def_rw("on_gpu", &Array::on_gpu)
      .def_rw("device", &Array::device)
      .def_rw("writable", &Array::writable)
      .def_rw("private_stream", &Array::private_stream)
      .def_rw("loan", &Array::loan)
      .def_prop_rw(
          "stream", [](const Array& array) { return reinterpret_cast<std::uintptr_t>(array.stream); },
          [](Array& array, std::uintptr_t handle) { array.stream = reinterpret_cast<Stream>(handle); });
}

}  // namespace gpupeer::python

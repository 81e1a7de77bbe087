#include "driver/context.hpp"

#include <array>
#include <bit>

#include "base/text.hpp"

namespace gpupeer::driver {

int device_count() {
  int count = 0;
  cuda().device_get_count(&count);
  return count;
}

Uuid Uuid::of(CUdevice device) {
  CUuuid uuid{};
  cuda().device_get_uuid(&uuid, device);
  return std::bit_cast<Uuid>(uuid);
}

std::string Uuid::text() const {
  const auto uuid = std::bit_cast<CUuuid>(*this);
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(uuid.bytes[i]));
  }
  return text;
}

std::string device_bus_id(CUdevice device) {
  std::array<char, 32> text{};
  cuda().device_get_pci_bus_id(text.data(), text.size() - 1, device);
  return base::lower(text.data());
}

int device_attribute(CUdevice device, CUdevice_attribute attribute) {
  int value = 0;
  cuda().device_get_attribute(&value, attribute, device);
  return value;
}

bool is_under_mps(CUdevice device) {
  int value = 0;
  return cuda().device_get_attribute.attempt(&value, CU_DEVICE_ATTRIBUTE_MPS_ENABLED, device) == CUDA_SUCCESS &&
         value != 0;
}

std::optional<CUdevice> find_device(const std::string& uuid) {
  for (CUdevice device = 0; device < device_count(); ++device) {
    if (device_uuid(device) == uuid) return device;
  }
  return std::nullopt;
}

void ReleaseContext::operator()(CUcontext context) const noexcept {
  if (primary_of) {
    cuda_in_use().device_primary_ctx_release.attempt(*primary_of);
  } else {
    cuda_in_use().ctx_destroy.attempt(context);
  }
}

Context retain_primary_context(CUdevice device) {
  CUcontext context = nullptr;
  cuda().device_primary_ctx_retain(&context, device);
  return Context(context, {device});
}

Context create_context(CUdevice device) {
  CUcontext context = nullptr;
  cuda().ctx_create(&context, 0, device);
  Context owner(context);
  cuda().ctx_pop_current(&context);
  return owner;
}

CUcontext current_context() {
  CUcontext context = nullptr;
  cuda().ctx_get_current(&context);
  return context;
}

CUdevice current_device() {
  CUdevice device = 0;
  cuda().ctx_get_device(&device);
  return device;
}

}  // namespace gpupeer::driver

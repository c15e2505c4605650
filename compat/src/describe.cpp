// Names, and what the devices are.
#include <array>
#include <cstdio>
#include <cstdlib>
#include <string_view>

#include "handles.h"
#include "tensorcore/tensorcore.h"

using namespace tc;

namespace {

// These limits are the same on all of a vendor's GPUs, or the least that one has.
constexpr uint32_t block_threads = 1024;
constexpr uint32_t nvidia_shared_bytes = 48 << 10;
constexpr uint32_t amd_shared_bytes = 64 << 10;

template <size_t count>
const char* name_in(const std::array<const char*, count>& names, size_t index) {
  return index < count ? names.at(index) : "?";
}

template <size_t size>
void copy_text(char (&to)[size], const char* text) {
  std::snprintf(to, size, "%s", text);
}

tw_device_info describe(tw_device device) {
  tw_device_info info = {};
  info.struct_size = sizeof info;
  check(tw_device_describe(device, &info));
  return info;
}

uint32_t lanes_of(const tw_device_info& gpu) {
  return std::string_view(gpu.target).starts_with("gfx9") ? 64 : 32;
}

tw_device find_gpu(tw_device_kind kind, int index) {
  require(index >= 0, "the GPU's index is negative");
  const int count = tw_device_count(kind);
  require(count > 0, "there is no GPU of this kind", TC_ERR_UNSUPPORTED_FAMILY);
  require(index < count, "there is no GPU of this index");
  return {kind, index};
}

tc_status_t select_gpu(tc_context* context, tw_device_kind kind, int index) {
  return guard([&] {
    place_of(context);
    select_device(context, find_gpu(kind, index));
  });
}

tc_status_t require_gpu(tc_context* context, tw_device_kind kind) {
  return guard([&] {
    place_of(context);
    find_gpu(kind, 0);
  });
}

const char* last_kernel_on(tc_backend_t backend) {
  return tc_last_backend() == backend ? tw_last_kernel() : "none";
}

}  // namespace

const char* tc_version() {
  return "tensorcore " TC_VERSION_TEXT;
}

const char* tc_dtype_name(tc_dtype_t dtype) {
  return name_in(
      std::array{"f16", "bf16", "f32", "i8", "i32", "f64", "sf64", "df64", "fp24", "fp53"}, dtype);
}

const char* tc_backend_name(tc_backend_t backend) {
  return name_in(
      std::array{"none", "simdgroup_matrix", "tensorops_m5", "mps", "accelerate_cpu",
                 "sf64_emulated", "ozaki_ii", "portable_cpu", "metal_compute", "cuda", "hip"},
      backend);
}

tc_status_t tc_device_info_get(tc_context* context, tc_device_info* info) {
  return guard([&] {
    const tw_device device = place_of(&given(context))->device;
    const tw_device_info known = describe(device);
    const bool is_cpu = device.kind == TW_CPU;
    given(info) = {};
    copy_text(info->name, name_in(std::array{"portable-cpu", "cuda", "hip"}, device.kind));
    info->max_buffer_bytes = known.memory_bytes;
    info->recommended_working_set_bytes = known.memory_bytes;
    info->max_threadgroup_memory =
        std::array{0U, nvidia_shared_bytes, amd_shared_bytes}.at(device.kind);
    info->max_threads_per_threadgroup = is_cpu ? tw_thread_count() : block_threads;
    info->thread_execution_width = is_cpu ? 1 : lanes_of(known);
    info->supports_fp64_native = true;
  });
}

tc_status_t tc_cuda_init(tc_context* context) {
  return require_gpu(context, TW_CUDA);
}

int tc_cuda_device_count() {
  return tw_device_count(TW_CUDA);
}

tc_status_t tc_cuda_device_at(int index, tc_cuda_device_info* info) {
  return guard([&] {
    given(info) = {};
    const tw_device_info known = describe(find_gpu(TW_CUDA, index));
    const auto version = static_cast<int>(std::strtol(known.target + sizeof "sm", nullptr, 10));
    copy_text(info->device_name, known.name);
    info->major = version / 10 % 100;
    info->minor = version % 10;
    std::snprintf(info->compute_capability, sizeof info->compute_capability, "%d.%d", info->major,
                  info->minor);
    info->global_memory_bytes = known.memory_bytes;
    info->shared_memory_per_block = nvidia_shared_bytes;
    info->multiprocessor_count = known.processors;
    info->max_threads_per_block = block_threads;
    info->warp_size = lanes_of(known);
    info->supports_fp16 = version >= 53;
    info->supports_int8_tensor_core = version >= 72;
    info->supports_bf16 = info->supports_tf32 = version >= 80;
  });
}

tc_status_t tc_cuda_select_device(tc_context* context, int index) {
  return select_gpu(context, TW_CUDA, index);
}

const char* tc_cuda_last_kernel_name() {
  return last_kernel_on(TC_BACKEND_CUDA);
}

tc_status_t tc_hip_init(tc_context* context) {
  return require_gpu(context, TW_HIP);
}

tc_status_t tc_hip_device_info_get(tc_context* context, tc_hip_device_info* info) {
  tw_device device = cpu;
  const tc_status_t status = guard([&] { device = place_of(context)->device; });
  return status != TC_OK ? status
                         : tc_hip_device_at(device.kind == TW_HIP ? device.index : 0, info);
}

int tc_hip_device_count() {
  return tw_device_count(TW_HIP);
}

tc_status_t tc_hip_device_at(int index, tc_hip_device_info* info) {
  return guard([&] {
    given(info) = {};
    const tw_device_info known = describe(find_gpu(TW_HIP, index));
    info->vendor = TC_HIP_VENDOR_AMD;
    copy_text(info->device_name, known.name);
    info->global_memory_bytes = known.memory_bytes;
    info->local_memory_bytes = amd_shared_bytes;
    info->compute_units = known.processors;
    info->max_workgroup_size = block_threads;
    info->preferred_subgroup_size = lanes_of(known);
    info->supports_fp16 = info->supports_fp64 = info->supports_int8_dot = true;
  });
}

tc_status_t tc_hip_select_device(tc_context* context, int index) {
  return select_gpu(context, TW_HIP, index);
}

const char* tc_hip_last_kernel_name() {
  return last_kernel_on(TC_BACKEND_HIP);
}

// The calls that need no work here, and those that are not simulated. None reads its arguments.
#include "base/failure.h"
#include "hsa/hsa.h"

#define TW_NOTHING_TO_DO(name) \
  TW_HSA Status name() {       \
    return Status::success;    \
  }

#define TW_NOT_SIMULATED(name) \
  TW_HSA Status name() {       \
    return refuse(#name);      \
  }

namespace tw::sim::hsa {
namespace {

Status refuse(const char* name) {
  print_error(formatted("tilewright sim: {} is not simulated, and fails\n", name));
  return Status::error;
}

}  // namespace

TW_NOTHING_TO_DO(hsa_shut_down)
TW_NOTHING_TO_DO(hsa_executable_freeze)
TW_NOTHING_TO_DO(hsa_memory_register)
TW_NOTHING_TO_DO(hsa_memory_deregister)
TW_NOTHING_TO_DO(hsa_amd_agents_allow_access)
TW_NOTHING_TO_DO(hsa_amd_agent_set_async_scratch_limit)
TW_NOTHING_TO_DO(hsa_amd_coherency_set_type)
TW_NOTHING_TO_DO(hsa_amd_enable_logging)
TW_NOTHING_TO_DO(hsa_amd_profiling_async_copy_enable)
TW_NOTHING_TO_DO(hsa_amd_profiling_set_profiler_enabled)
TW_NOTHING_TO_DO(hsa_amd_queue_cu_set_mask)
TW_NOTHING_TO_DO(hsa_amd_queue_set_priority)
TW_NOTHING_TO_DO(hsa_amd_register_system_event_handler)
TW_NOTHING_TO_DO(hsa_amd_vmem_set_access)

// Images, memory shared between processes, and migration.
TW_NOT_SIMULATED(hsa_amd_ais_file_read)
TW_NOT_SIMULATED(hsa_amd_ais_file_write)
TW_NOT_SIMULATED(hsa_amd_image_create)
TW_NOT_SIMULATED(hsa_amd_interop_map_buffer)
TW_NOT_SIMULATED(hsa_amd_interop_unmap_buffer)
TW_NOT_SIMULATED(hsa_amd_ipc_memory_attach)
TW_NOT_SIMULATED(hsa_amd_ipc_memory_create)
TW_NOT_SIMULATED(hsa_amd_ipc_memory_detach)
TW_NOT_SIMULATED(hsa_amd_portable_export_dmabuf)
TW_NOT_SIMULATED(hsa_amd_svm_attributes_get)
TW_NOT_SIMULATED(hsa_amd_svm_attributes_set)
TW_NOT_SIMULATED(hsa_amd_svm_prefetch_async)
TW_NOT_SIMULATED(hsa_amd_vmem_export_shareable_handle)
TW_NOT_SIMULATED(hsa_amd_vmem_import_shareable_handle)
TW_NOT_SIMULATED(hsa_ext_image_create)
TW_NOT_SIMULATED(hsa_ext_image_create_with_layout)
TW_NOT_SIMULATED(hsa_ext_image_data_get_info)
TW_NOT_SIMULATED(hsa_ext_image_destroy)
TW_NOT_SIMULATED(hsa_ext_image_export)
TW_NOT_SIMULATED(hsa_ext_image_import)
TW_NOT_SIMULATED(hsa_ext_sampler_create)
TW_NOT_SIMULATED(hsa_ext_sampler_create_v2)
TW_NOT_SIMULATED(hsa_ext_sampler_destroy)

}  // namespace tw::sim::hsa

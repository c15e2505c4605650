/* Devices, their memory and streams, and the context that every op takes. */
#ifndef TILEWRIGHT_DEVICE_H
#define TILEWRIGHT_DEVICE_H

#include "tilewright/base.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum tw_device_kind { TW_CPU = 0, TW_CUDA = 1, TW_HIP = 2 } tw_device_kind;

typedef struct tw_device {
  int32_t kind; /* a tw_device_kind */
  int32_t index;
} tw_device;

/* A CUstream or hipStream_t; NULL is the default stream. The CPU has no other, and its ops return
 * when they are done. */
typedef void* tw_stream;

/* Where a GPU op takes its scratch memory from. The op releases a block as soon as the kernels
 * that use it are queued, so the block may be reused only by later work on the same stream. */
typedef struct tw_allocator {
  void* (*allocate)(void* user, size_t bytes, tw_stream stream); /* 256-byte aligned, or NULL */
  void (*release)(void* user, void* block, tw_stream stream);
  void* user;
} tw_allocator;

/* Where an op runs. Ops take NULL for: their tensors' device, and defaults for the rest. */
typedef struct tw_context {
  size_t struct_size;
  tw_device device;
  tw_stream stream;
  const tw_allocator* allocator; /* NULL: the driver's stream-ordered pool */
  const char*
      kernel; /* NULL: the library picks. Else one of the device's kernel families, or a
                 name from tw_last_kernel(). What a family has no kernel for goes to a later one. */
} tw_context;

static inline tw_context tw_default_context(tw_device device) {
  tw_context context = {sizeof(tw_context), device, NULL, NULL, NULL};
  return context;
}

/* Its strings live as long as the library. */
typedef struct tw_device_info {
  size_t struct_size; /* set by the caller */
  const char* name;
  const char* target;          /* "x86-64", "sm_90a" */
  const char* kernel_families; /* separated by spaces, fastest first: "avx512 avx2 portable" */
  int32_t processors;          /* cores or multiprocessors */
  uint64_t memory_bytes;
  uint64_t cache_bytes; /* of the last level */
} tw_device_info;

/* Reads "cpu", "cuda[:N]" or "hip[:N]". */
TW_API tw_status tw_device_parse(const char* name, tw_device* device);

/* How many devices of a kind can be used. When none can, tw_last_error() says why. */
TW_API int32_t tw_device_count(int32_t kind);

TW_API tw_status tw_device_describe(tw_device device, tw_device_info* info);

/* The threads that a CPU op may use, for the whole process. 0 restores the default: OpenMP's. */
TW_API tw_status tw_set_thread_count(int32_t count);
TW_API int32_t tw_thread_count(void);

/* Buffers are 256-byte aligned. Ops take any memory of their device, not only these. */
TW_API tw_status tw_buffer_allocate(tw_device device, size_t bytes, void** buffer);
TW_API tw_status tw_buffer_free(tw_device device, void* buffer);

/* Copies in the order of the context's stream. Each side is host memory or memory of the context's
 * device; keep both alive and unchanged until the stream is synchronised. */
TW_API tw_status tw_copy(const tw_context* context, void* to, const void* from, size_t bytes);

TW_API tw_status tw_stream_create(tw_device device, tw_stream* stream);
TW_API tw_status tw_stream_destroy(tw_device device, tw_stream stream);

/* Waits for all work queued on the context's stream. */
TW_API tw_status tw_synchronize(const tw_context* context);

/* The folder that holds compiled GPU kernels. */
TW_API const char* tw_cache_folder(void);

/* Adds a folder in which to look for the GPU compiler (NVRTC), ahead of the system's. */
TW_API tw_status tw_add_compiler_folder(const char* folder);

#ifdef __cplusplus
}
#endif
#endif

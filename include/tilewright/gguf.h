/* GGUF model files: reading, writing, and the values of their tensors. */
#ifndef TILEWRIGHT_GGUF_H
#define TILEWRIGHT_GGUF_H

#include "tilewright/base.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_GGUF_MAX_RANK 4

/* Bytes that may hold a null, and need not end in one. */
typedef struct tw_text {
  const char* data;
  size_t size;
} tw_text;

/* The numbers are the format's. */
typedef enum tw_gguf_value_type {
  TW_GGUF_U8 = 0,
  TW_GGUF_I8 = 1,
  TW_GGUF_U16 = 2,
  TW_GGUF_I16 = 3,
  TW_GGUF_U32 = 4,
  TW_GGUF_I32 = 5,
  TW_GGUF_F32 = 6,
  TW_GGUF_BOOL = 7, /* one byte */
  TW_GGUF_STRING = 8,
  TW_GGUF_U64 = 10,
  TW_GGUF_I64 = 11,
  TW_GGUF_F64 = 12
} tw_gguf_value_type;

typedef struct tw_gguf_entry {
  tw_text key;
  int32_t type; /* a tw_gguf_value_type */
  int32_t is_array;
  size_t count;       /* 1 unless it is an array */
  const void* values; /* numbers of that type, or tw_texts */
} tw_gguf_entry;

typedef struct tw_gguf_tensor {
  tw_text name;
  const char* type; /* such as "q4_k", in either case */
  int32_t rank;
  int64_t shape[TW_GGUF_MAX_RANK]; /* row-major: blocks run along the last axis */
  const void* data;
  size_t bytes;
} tw_gguf_tensor;

typedef struct tw_gguf {
  uint32_t version;
  size_t entry_count;
  const tw_gguf_entry* entries;
  size_t tensor_count;
  const tw_gguf_tensor* tensors;
} tw_gguf;

/* Maps a file, or all the parts of a split one, and checks it. All that `*gguf` points to lasts
 * until it is closed. Closing null does nothing. */
TW_API tw_status tw_gguf_open(const char* path, const tw_gguf** gguf);
TW_API void tw_gguf_close(const tw_gguf* gguf);

/* The same, but a tensor of an unknown type is no error: it has a null `type` and 0 `bytes`. */
TW_API tw_status tw_gguf_open_partly(const char* path, const tw_gguf** gguf);

/* Writes one file of version 3. `path` changes only once the file is whole. */
TW_API tw_status tw_gguf_write(const char* path, const tw_gguf_entry* entries, size_t entry_count,
                               const tw_gguf_tensor* tensors, size_t tensor_count);

/* Writes a tensor's values to `out`, which holds `count` floats: the product of its shape. */
TW_API tw_status tw_gguf_dequantize(const tw_gguf_tensor* tensor, float* out, size_t count);

#ifdef __cplusplus
}
#endif
#endif

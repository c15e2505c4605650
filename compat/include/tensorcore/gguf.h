/* Reading GGUF files. */
#ifndef TENSORCORE_GGUF_H
#define TENSORCORE_GGUF_H

#include "tensorcore/quantized.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The numbers are the format's. */
typedef enum {
  TC_GGUF_TYPE_UNSUPPORTED = -1,
  TC_GGUF_TYPE_F32 = 0,
  TC_GGUF_TYPE_F16 = 1,
  TC_GGUF_TYPE_Q4_0 = 2,
  TC_GGUF_TYPE_Q4_1 = 3,
  TC_GGUF_TYPE_Q5_0 = 6,
  TC_GGUF_TYPE_Q5_1 = 7,
  TC_GGUF_TYPE_Q8_0 = 8,
  TC_GGUF_TYPE_Q2_K = 10,
  TC_GGUF_TYPE_Q3_K = 11,
  TC_GGUF_TYPE_Q4_K = 12,
  TC_GGUF_TYPE_Q5_K = 13,
  TC_GGUF_TYPE_Q6_K = 14,
  TC_GGUF_TYPE_IQ4_NL = 20,
  TC_GGUF_TYPE_IQ4_XS = 23,
  TC_GGUF_TYPE_BF16 = 30,
  TC_GGUF_TYPE_MXFP4 = 39
} tc_gguf_type_t;

typedef struct tc_gguf_file tc_gguf_file;
typedef struct tc_gguf_loaded_model tc_gguf_loaded_model;

/* Its pointers last until the file is closed. */
typedef struct {
  const char* name;
  int32_t n_dims;
  uint64_t dims[4]; /* the contiguous axis first */
  tc_gguf_type_t type;
  uint64_t offset; /* from the first tensor's bytes */
  size_t n_bytes;  /* 0 if the type is unsupported */
  const void* data;
} tc_gguf_tensor_info;

/* Its pointers last until the model is freed. */
typedef struct {
  const char* name;
  int32_t n_dims;
  uint64_t dims[4];
  tc_gguf_type_t type;
  uint64_t offset;
  size_t n_bytes;
  tc_buffer* buffer;
} tc_gguf_loaded_tensor_info;

typedef struct {
  int64_t context_length;
  int64_t embedding_length;
  int64_t feed_forward_length;
  int64_t block_count;
  int64_t attention_head_count;
  int64_t attention_head_count_kv;
  int64_t rope_dimension_count;
  int64_t vocab_size;
  double rms_norm_epsilon;
  double rope_freq_base;
  double rope_freq_scale;
} tc_gguf_llama_config;

/* A tensor as the arguments of tc_gemv_quantized. */
typedef struct {
  int N;
  int K;
  tc_gguf_type_t gguf_type;
  tc_quant_t quant_type;
  size_t n_bytes;
  tc_buffer* buffer; /* NULL unless the tensor is a loaded one */
} tc_gguf_quantized_matrix_info;

tc_status_t tc_gguf_open(const char* path, tc_gguf_file** file);
void tc_gguf_close(tc_gguf_file* file);

uint64_t tc_gguf_tensor_count(const tc_gguf_file* file);
tc_status_t tc_gguf_get_tensor(const tc_gguf_file* file, const char* name,
                               tc_gguf_tensor_info* info);
tc_status_t tc_gguf_tensor_at(const tc_gguf_file* file, uint64_t index, tc_gguf_tensor_info* info);

/* A value that is missing or of another kind gives NULL, 0 or `fallback`. */
uint64_t tc_gguf_metadata_count(const tc_gguf_file* file);
const char* tc_gguf_meta_get_str(const tc_gguf_file* file, const char* key);
int64_t tc_gguf_meta_get_i64(const tc_gguf_file* file, const char* key, int64_t fallback);
double tc_gguf_meta_get_f64(const tc_gguf_file* file, const char* key, double fallback);
uint64_t tc_gguf_meta_array_count(const tc_gguf_file* file, const char* key);
int64_t tc_gguf_meta_array_get_i64(const tc_gguf_file* file, const char* key, uint64_t index,
                                   int64_t fallback);
double tc_gguf_meta_array_get_f64(const tc_gguf_file* file, const char* key, uint64_t index,
                                  double fallback);

/* The text need not end in a null. */
tc_status_t tc_gguf_meta_array_get_str(const tc_gguf_file* file, const char* key, uint64_t index,
                                       const char** text, size_t* length);

/* Fails unless the file's architecture is "llama". */
tc_status_t tc_gguf_get_llama_config(const tc_gguf_file* file, tc_gguf_llama_config* config);

/* A copy, which the caller frees. */
tc_status_t tc_gguf_tensor_to_buffer(tc_context* context, const tc_gguf_file* file,
                                     const char* name, tc_buffer** buffer);

/* Copies all tensors but those of unsupported types. The model may outlive the file. */
tc_status_t tc_gguf_load_supported_tensors(tc_context* context, const tc_gguf_file* file,
                                           tc_gguf_loaded_model** model);
void tc_gguf_loaded_model_free(tc_context* context, tc_gguf_loaded_model* model);
uint64_t tc_gguf_loaded_tensor_count(const tc_gguf_loaded_model* model);
uint64_t tc_gguf_loaded_skipped_tensor_count(const tc_gguf_loaded_model* model);
tc_status_t tc_gguf_loaded_tensor_at(const tc_gguf_loaded_model* model, uint64_t index,
                                     tc_gguf_loaded_tensor_info* info);
tc_status_t tc_gguf_loaded_get_tensor(const tc_gguf_loaded_model* model, const char* name,
                                      tc_gguf_loaded_tensor_info* info);

tc_status_t tc_gguf_tensor_quantized_matrix_info(const tc_gguf_tensor_info* tensor,
                                                 tc_gguf_quantized_matrix_info* info);
tc_status_t tc_gguf_loaded_tensor_quantized_matrix_info(const tc_gguf_loaded_tensor_info* tensor,
                                                        tc_gguf_quantized_matrix_info* info);

#ifdef __cplusplus
}
#endif
#endif

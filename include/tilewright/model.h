/* Running the language model of a GGUF file. These functions take and give tokens: tokenizer.h
 * turns those into text. */
#ifndef TILEWRIGHT_MODEL_H
#define TILEWRIGHT_MODEL_H

#include "tilewright/sample.h"
#include "tilewright/tokenizer.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TW_MAX_CONTEXT 16777216

/* The weights, on a device. They never change, so any number of conversations can share them. */
typedef struct tw_model tw_model;

/* The file is not needed afterwards. Closing and destroying take null too. */
TW_API tw_status tw_model_open(const char* path, tw_device device, tw_model** model);
TW_API void tw_model_close(tw_model* model);

typedef struct tw_model_info {
  size_t struct_size;       /* set by the caller */
  const char* architecture; /* "llama", "qwen2" or "qwen3" */
  int64_t vocabulary_size;
  int64_t trained_context;
  uint64_t weight_bytes;          /* as the file stores them */
  uint64_t cache_bytes_per_token; /* of a conversation's context */
} tw_model_info;

TW_API tw_status tw_model_describe(const tw_model* model, tw_model_info* info);

/* The keys and values of one sequence of tokens. It serves one thread at a time, and keeps its
 * model's weights alive.
 *
 * Each call names the whole sequence from its start. The tokens that it shares with the last
 * call's, generated ones included, are not computed again. */
typedef struct tw_conversation tw_conversation;

/* `context` is the most tokens that it holds; 0: the trained context, or less if that would take
 * over three quarters of the free memory. */
TW_API tw_status tw_conversation_create(const tw_model* model, int64_t context,
                                        tw_conversation** conversation);
TW_API void tw_conversation_destroy(tw_conversation* conversation);

/* Its context, and how many tokens it holds now; 0 for null. */
TW_API int64_t tw_conversation_context(const tw_conversation* conversation);
TW_API int64_t tw_conversation_length(const tw_conversation* conversation);

/* Forgets all tokens. Rounding depends on how many tokens are computed together, so only then does
 * a call give the same bits whatever came before it. */
TW_API tw_status tw_conversation_clear(tw_conversation* conversation);

/* Called on the caller's thread before each chunk of a prompt. Any result but 0 stops the work with
 * TW_ERROR_STOPPED. */
typedef int32_t (*tw_prompt_callback)(void* user, int64_t tokens_done);

typedef struct tw_prompt {
  tw_tokens tokens;            /* at least one */
  tw_prompt_callback callback; /* optional */
  void* user;
} tw_prompt;

/* Writes the logits that follow each of the last `rows` tokens to `out`: [rows, vocabulary_size] in
 * host memory. */
TW_API tw_status tw_conversation_logits(tw_conversation* conversation, tw_prompt prompt,
                                        int64_t rows, float* out);

typedef struct tw_generate_args {
  size_t struct_size;
  tw_prompt prompt;
  tw_sampling sampling;
  int64_t max_tokens;  /* -1: as many as the context holds */
  int32_t ignores_end; /* not 0: the tokens that end a text or a turn are like any other */
} tw_generate_args;

/* The arguments of greedy generation, until the model stops or the context is full. */
TW_API tw_generate_args tw_default_generate_args(tw_tokens prompt);

/* What tw_generate_next gives in place of a token, from then on. */
typedef enum tw_stop_reason {
  TW_STOP_END = -1, /* the model ended its text or its turn */
  TW_STOP_MAX_TOKENS = -2,
  TW_STOP_CONTEXT = -3
} tw_stop_reason;

/* Reads the prompt; then each tw_generate_next waits for one token. A GPU works on the one after it
 * meanwhile. To stop early, just make another call. */
TW_API tw_status tw_generate_start(tw_conversation* conversation, const tw_generate_args* args);
TW_API tw_status tw_generate_next(tw_conversation* conversation, int32_t* token);

#ifdef __cplusplus
}
#endif
#endif

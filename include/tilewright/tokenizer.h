/* Text to tokens and back, with the vocabulary of a GGUF file. */
#ifndef TILEWRIGHT_TOKENIZER_H
#define TILEWRIGHT_TOKENIZER_H

#include "tilewright/gguf.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tw_tokenizer tw_tokenizer;
typedef struct tw_decoder tw_decoder;

typedef struct tw_tokens {
  const int32_t* ids;
  size_t count;
} tw_tokens;

typedef enum tw_encode_flag {
  TW_ENCODE_ADD_SPECIAL = 1,  /* add the start and end tokens that the file asks for */
  TW_ENCODE_PARSE_SPECIAL = 2 /* take a control token's name, such as "<s>", as that token */
} tw_encode_flag;

typedef enum tw_decode_flag {
  TW_DECODE_SKIP_SPECIAL = 1, /* leave control tokens out */
  TW_DECODE_CONTINUATION = 2  /* the tokens follow earlier text, so a first space is kept */
} tw_decode_flag;

/* The file is not needed afterwards. Each function that frees something also takes null. */
TW_API tw_status tw_tokenizer_open(const char* path, tw_tokenizer** tokenizer);
TW_API void tw_tokenizer_close(tw_tokenizer* tokenizer);

/* The number of tokens in the vocabulary; 0 for null. */
TW_API int32_t tw_tokenizer_size(const tw_tokenizer* tokenizer);

/* `text` is UTF-8, and `flags` a sum of tw_encode_flags. */
TW_API tw_status tw_tokenizer_encode(const tw_tokenizer* tokenizer, tw_text text, uint32_t flags,
                                     const tw_tokens** tokens);
TW_API void tw_tokens_free(const tw_tokens* tokens);

/* A decoder turns one stream of tokens into text. It serves one thread at a time, and must not
 * outlive its tokenizer. `flags` is a sum of tw_decode_flags. */
TW_API tw_status tw_decoder_create(const tw_tokenizer* tokenizer, uint32_t flags,
                                   tw_decoder** decoder);
TW_API void tw_decoder_destroy(tw_decoder* decoder);

/* Sets `text` to the characters that these tokens complete, until the decoder's next call. It is
 * always UTF-8: a part of a character waits for the rest unless `is_last`, and bytes that form none
 * become U+FFFD. */
TW_API tw_status tw_decoder_push(tw_decoder* decoder, tw_tokens tokens, int32_t is_last,
                                 tw_text* text);

#ifdef __cplusplus
}
#endif
#endif

tw_add_part(tw_model
  SOURCES
    tokenizer/api.cpp tokenizer/byte_pairs.cpp tokenizer/decoder.cpp tokenizer/sentence_piece.cpp
    tokenizer/tokenizer.cpp tokenizer/words.cpp
    files.cpp gguf.cpp gguf_api.cpp gguf_reader.cpp gguf_writer.cpp metadata.cpp weight_type.cpp)
# Privately, so that its flags stay off the programs that link the parts.
target_link_libraries(tw_model PRIVATE tw_pcre2)

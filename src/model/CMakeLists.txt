tw_add_part(tw_model
  SOURCES
    quantize/config.cpp quantize/encoders.cpp quantize/hugging_face.cpp quantize/json.cpp
    quantize/quantize.cpp quantize/safetensors.cpp quantize/vocabulary.cpp
    run/api.cpp run/conversation.cpp run/device.cpp run/packing.cpp run/settings.cpp
    run/transformer.cpp run/weights.cpp
    tokenizer/api.cpp tokenizer/byte_pairs.cpp tokenizer/decoder.cpp tokenizer/sentence_piece.cpp
    tokenizer/tokenizer.cpp tokenizer/words.cpp
    files.cpp gguf.cpp gguf_api.cpp gguf_reader.cpp gguf_writer.cpp metadata.cpp)
# Privately, so that their flags stay off the programs that link the parts.
target_link_libraries(tw_model PRIVATE tw_pcre2 nlohmann_json::nlohmann_json)

# The fits are plain loops of sums and clamps, which become vector code only with the first
# two. With the others, a file's bytes do not depend on whether the processor fuses multiplies.
set_source_files_properties(quantize/encoders.cpp
  PROPERTIES COMPILE_OPTIONS
  "$<${TW_GNU_FLAGS}:-fopenmp-simd;-fno-trapping-math;-ffp-contract=off;-fno-lto>")
# Reading JSON is not hot, and its library takes long to optimise.
set_source_files_properties(quantize/config.cpp quantize/safetensors.cpp quantize/vocabulary.cpp
  PROPERTIES COMPILE_OPTIONS $<${TW_GNU_FLAGS}:-O1>)

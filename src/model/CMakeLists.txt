tw_add_part(tw_model SOURCES
  files.cpp gguf.cpp gguf_api.cpp gguf_reader.cpp gguf_writer.cpp metadata.cpp weight_type.cpp)

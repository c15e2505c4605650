// A model to be converted, under GGUF's keys and names whatever it was read from.
#pragma once

#include <filesystem>

#include "model/gguf.h"

namespace tw::model {

struct SourceTensor : StoredTensor {
  // If not 0, the rows come in heads of this size, whose two halves are to be interleaved.
  int64_t interleaved_head = 0;
};

struct Source {
  Metadata metadata;
  std::vector<SourceTensor> tensors;
  // What the tensors point into.
  std::vector<MappedFile> files;
  std::vector<float> rope_factors;
};

Source read_hugging_face(const std::filesystem::path& folder);

// Adds the tokenizer's keys, for a model with `token_count` embeddings.
void add_vocabulary(const std::filesystem::path& folder, int64_t token_count, Metadata& metadata);

// The tensors of a folder's safetensors files, under their own names. It fills `files`.
std::vector<StoredTensor> read_safetensors(const std::filesystem::path& folder,
                                           std::vector<MappedFile>& files);

}  // namespace tw::model

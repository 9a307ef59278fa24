// The tensors of a model's folder, in one file or in shards.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lisse/io.h"

namespace lisse::models {

inline constexpr const char* kWeightsFile = "model.safetensors";
inline constexpr const char* kIndexFile = "model.safetensors.index.json";

// The names of the files that an index lists. Each lies in the index's own folder.
std::vector<std::string> shard_names(const std::string& index_path);
// The names of the files that hold a folder's weights.
std::vector<std::string> weight_files(const std::string& folder);

class Checkpoint {
 public:
  explicit Checkpoint(const std::string& folder);

  // A LayerNorm's `gamma` and `beta` go by their later names, `weight` and `bias`.
  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return places_.contains(name); }
  const ArrayType& type(const std::string& name) const;
  const std::string& path(const std::string& name) const;
  // An array that `is_kept` as it is may read the file's pages in place. Any other is a copy, which leaves no trace in
  // memory once it has been converted.
  Array read(const std::string& name, bool is_kept);
  // Lets the tensor `stored` be read as `name` too.
  void alias(const std::string& name, const std::string& stored) { places_[name] = places_.at(stored); }

 private:
  struct File {
    io::TensorFile copied;
    std::optional<io::TensorFile> mapped{};
  };
  struct Place {
    size_t file;
    std::string name;
  };
  std::vector<File> files_;
  std::map<std::string, Place> places_;
};

}  // namespace lisse::models

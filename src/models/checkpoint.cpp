#include "models/checkpoint.h"

#include <filesystem>
#include <set>

#include "base/format.h"
#include "io/formats.h"
#include "models/json.h"

namespace lisse::models {
namespace {

// A link that leads nowhere counts, so that opening it says what is wrong.
bool is_there(const std::filesystem::path& path) {
  std::error_code error;
  return exists(symlink_status(path, error));
}

std::string later_name(const std::string& name) {
  if (name.ends_with("LayerNorm.gamma")) return name.substr(0, name.rfind('.')) + ".weight";
  if (name.ends_with("LayerNorm.beta")) return name.substr(0, name.rfind('.')) + ".bias";
  return name;
}

}  // namespace

std::vector<std::string> shard_names(const std::string& index_path) {
  const Json files = Json::read(index_path)["weight_map"];
  std::set<std::string> names;
  for (const std::string& tensor : files.keys()) {
    const std::string name = files[tensor].text();
    if (name.empty() || name == ".." || name.find('/') != std::string::npos) {
      files[tensor].fail("but must be the name of a file in the same folder");
    }
    names.insert(name);
  }
  if (names.empty()) files.fail("but must name the file of each tensor");
  return {names.begin(), names.end()};
}

std::vector<std::string> weight_files(const std::string& folder) {
  const std::filesystem::path root(folder);
  if (is_there(root / kWeightsFile)) return {kWeightsFile};
  if (!is_there(root / kIndexFile)) {
    const bool has_pickle = is_there(root / "pytorch_model.bin") || is_there(root / "pytorch_model.bin.index.json");
    throw FileError(
        fmt::format("'{}' has neither {} nor {}", folder, kWeightsFile, kIndexFile),
        {.hint = has_pickle ? "pytorch_model.bin is a pickle, and Lisse never unpickles: load the model with "
                              "transformers, and call save_pretrained"
                            : ""});
  }
  return shard_names(root / kIndexFile);
}

Checkpoint::Checkpoint(const std::string& folder) {
  for (const std::string& file : weight_files(folder)) {
    const std::string path = std::filesystem::path(folder) / file;
    files_.push_back({io::TensorFile(path, {.mmap = false})});
    for (const std::string& name : files_.back().copied.names()) {
      if (places_.emplace(later_name(name), Place{files_.size() - 1, name}).second) continue;
      io::TensorPlace{path, name}.fail(fmt::format("is also in '{}'", this->path(later_name(name))));
    }
  }
}

std::vector<std::string> Checkpoint::names() const {
  std::vector<std::string> names;
  names.reserve(places_.size());
  for (const auto& [name, place] : places_) names.push_back(name);
  return names;
}

const ArrayType& Checkpoint::type(const std::string& name) const {
  const Place& place = places_.at(name);
  return files_[place.file].copied.type(place.name);
}

const std::string& Checkpoint::path(const std::string& name) const {
  return files_[places_.at(name).file].copied.path();
}

Array Checkpoint::read(const std::string& name, bool is_kept) {
  const Place& place = places_.at(name);
  File& file = files_[place.file];
  if (!is_kept) return file.copied.read(place.name);
  if (!file.mapped) file.mapped.emplace(file.copied.path());
  return file.mapped->read(place.name);
}

}  // namespace lisse::models

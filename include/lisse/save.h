// Storing trees in files. A leaf is named by its path, with dots: `layers.0.weight`. Python's names are the same.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lisse/io.h"
#include "lisse/tree.h"

namespace lisse {

struct LoadOptions {
  // If false, tensors that the tree lacks are passed over, and leaves that the file lacks keep their values.
  bool strict = true;
  io::ReadOptions file{};
};

namespace detail {

io::NamedArrays named_leaves(const Flattener& tree);
// The file's array for each of these, or a null one if it has none and `strict` is false.
Arrays read_like(const io::TensorFile& file, const std::vector<std::string>& names, const std::vector<ArrayType>& types,
                 bool strict);
Arrays read_like(const io::TensorFile& file, const io::NamedArrays& like, bool strict);

}  // namespace detail

// Writes the tree's arrays as a safetensors file, atomically. Its static values aren't stored.
template <class T>
void save(const std::string& path, const T& tree, const io::Metadata& metadata = {}, Caller = {}) {
  io::write_safetensors(path, detail::named_leaves(detail::flatten(tree)), metadata, {nullptr});
}

// Every array of a safetensors, .npy or .npz file, by name.
std::map<std::string, Array> load(const std::string& path, Caller = {});

// `like`, with the file's arrays in place of its own. Throws FileError if names, shapes or dtypes differ.
template <class T>
detail::Held<T> load(const std::string& path, const T& like, const LoadOptions& options = {}, Caller = {}) {
  const io::TensorFile file(path, options.file, {nullptr});
  const Arrays leaves = detail::read_like(file, detail::named_leaves(detail::flatten(like)), options.strict);
  return detail::with_leaves<detail::Held<T>>(like, leaves);
}

}  // namespace lisse

// A safetensors file is the header's length in 8 bytes, the header, and the tensors' bytes with no gap between them.
// The header is JSON: {"w": {"dtype": "F32", "shape": [2, 3], "data_offsets": [0, 24]}, "__metadata__": {"a": "b"}}.
// What the format can't say is in the metadata too; docs/files.md has those keys.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/context.h"
#include "base/format.h"
#include "io/atomic_file.h"
#include "io/formats.h"
#include "ir/concrete.h"
#include "ir/stored.h"

namespace lisse::io {
namespace {

using Json = nlohmann::json;

constexpr uint64_t kLongestHeader = 100'000'000;  // as in the format's own library
constexpr size_t kDeepestJson = 8, kMostJsonValues = 16'000'000;
constexpr uint64_t kVersion = 1;
const char* const kMetadataKey = "__metadata__";
const char* const kVersionKey = "lisse.version";
const char* const kTypesKey = "lisse.types";

constexpr std::pair<std::string_view, DType> kDTypes[] = {
    {"BOOL", bool_},    {"U8", uint8},    {"U16", uint16},  {"U32", uint32},   {"U64", uint64},
    {"I8", int8},       {"I16", int16},   {"I32", int32},   {"I64", int64},    {"F16", float16},
    {"BF16", bfloat16}, {"F32", float32}, {"F64", float64}, {"C64", complex64}};

// Dtypes that the format lacks are stored as pairs, along a last axis.
ArrayType stored_type(ArrayType type) {
  if (type.dtype == DType::key || type.dtype == complex128) {
    type.dtype = type.dtype == DType::key ? uint32 : float64;
    type.shape.push_back(2);
  }
  return {type.dtype, type.shape};
}

// ---- Reading

[[noreturn]] void throw_bad_header(const std::string& path, const std::string& detail) {
  throw FileError(fmt::format("'{}' has a damaged safetensors header", path), {.detail = detail});
}

// Looks JSON over before it is built in memory, where a repeated key would silently replace the first.
class JsonCheck final : public Json::json_sax_t {
 public:
  explicit JsonCheck(const std::string& path) : path_(path) {}

  bool null() override { return count(); }
  bool boolean(bool /*value*/) override { return count(); }
  bool number_integer(int64_t /*value*/) override { return count(); }
  bool number_unsigned(uint64_t /*value*/) override { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count(); }
  bool string(std::string& /*value*/) override { return count(); }
  bool binary(binary_t& /*value*/) override { return count(); }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(); }
  bool end_array() override { return close(); }
  bool key(std::string& name) override {
    if (!keys_.back().insert(name).second) throw_bad_header(path_, io::quoted(name) + " appears twice");
    return true;
  }
  bool parse_error(size_t position, const std::string& token, const Json::exception& /*error*/) override {
    throw_bad_header(path_, fmt::format("it isn't JSON at byte {}, near {}", position, io::quoted(token)));
  }

 private:
  bool count() {
    if (++values_ > kMostJsonValues) throw_bad_header(path_, fmt::format("it has over {} values", kMostJsonValues));
    return true;
  }
  bool open() {
    if (keys_.size() == kDeepestJson) throw_bad_header(path_, fmt::format("it is nested over {} deep", kDeepestJson));
    keys_.emplace_back();
    return count();
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  const std::string& path_;
  std::vector<std::set<std::string>> keys_;  // of each open container
  size_t values_ = 0;
};

Json parse_object(const std::string& text, const std::string& path) {
  JsonCheck check(path);
  Json::sax_parse(text, &check);
  Json parsed = Json::parse(text);
  if (!parsed.is_object()) throw_bad_header(path, "it isn't a JSON object");
  return parsed;
}

Metadata to_metadata(const Json& object, const std::string& path) {
  if (!object.is_object() && !object.is_null()) throw_bad_header(path, "its metadata isn't an object");
  Metadata metadata;
  for (const auto& item : object.items()) {
    if (!item.value().is_string()) throw_bad_header(path, "its metadata " + io::quoted(item.key()) + " isn't text");
    metadata[item.key()] = item.value().get<std::string>();
  }
  return metadata;
}

std::vector<uint64_t> sizes_of(const Json& entry, const char* field, const TensorPlace& place) {
  const auto list = entry.find(field);
  if (list == entry.end() || !list->is_array()) place.fail(fmt::format("has no list called {}", field));
  std::vector<uint64_t> sizes;
  for (const Json& item : *list) {
    if (!item.is_number_unsigned()) place.fail(fmt::format("has {} in its {}", io::quoted(item.dump()), field));
    sizes.push_back(item.get<uint64_t>());
  }
  return sizes;
}

// The offset is still from the start of the data.
StoredTensor to_tensor(const Json& entry, const TensorPlace& place) {
  const auto name = entry.find("dtype");
  if (name == entry.end() || !name->is_string()) place.fail("has no dtype");
  const auto& dtype = name->get_ref<const std::string&>();
  const auto* known = std::ranges::find(kDTypes, dtype, [](const auto& row) { return row.first; });
  if (known == std::end(kDTypes)) place.fail(fmt::format("has the dtype {}, which Lisse lacks", io::quoted(dtype)));
  const ArrayType type = place.checked_type(known->second, sizes_of(entry, "shape", place));
  const std::vector<uint64_t> ends = sizes_of(entry, "data_offsets", place);
  if (ends.size() != 2 || ends[1] < ends[0]) place.fail("has data_offsets that aren't a start and an end");
  if (ends[1] - ends[0] != static_cast<uint64_t>(type.nbytes())) {
    place.fail(fmt::format("is {}, which takes {} bytes, but is given {}", type, type.nbytes(), ends[1] - ends[0]));
  }
  return {place.name, type, ends[0]};
}

// Puts the tensors in order, checks that they tile the data, and makes their offsets the file's.
void place_tensors(std::vector<StoredTensor>& tensors, uint64_t data_at, uint64_t data_size, const std::string& path) {
  std::ranges::stable_sort(tensors, {}, [](const StoredTensor& t) { return std::pair(t.offset, t.type.nbytes()); });
  uint64_t end = 0;
  const std::string* previous = nullptr;
  for (StoredTensor& tensor : tensors) {
    const TensorPlace place{path, tensor.name};
    if (tensor.offset < end)
      place.fail(fmt::format("overlaps {} by {} bytes", io::quoted(*previous), end - tensor.offset));
    if (tensor.offset > end) place.fail(fmt::format("comes after a gap of {} bytes", tensor.offset - end));
    end += tensor.type.nbytes();
    if (end > data_size) place.fail(fmt::format("is truncated: it ends {} bytes after the file does", end - data_size));
    tensor.offset += data_at;
    previous = &tensor.name;
  }
  if (end == data_size) return;
  throw FileError(fmt::format("'{}' has {} bytes of other data after {}", path, data_size - end,
                              previous == nullptr ? "its header" : "its last tensor, " + io::quoted(*previous)));
}

// A note stays in the metadata when another tool rewrites the tensors, so one that no longer fits is passed over.
void restore_types(Contents& contents, const std::string& path) {
  const auto version = contents.metadata.extract(kVersionKey), types = contents.metadata.extract(kTypesKey);
  if (version && version.mapped() != std::to_string(kVersion)) {
    throw FileError(fmt::format("'{}' is in version {} of Lisse's format, and this release reads version {}", path,
                                io::quoted(version.mapped()), kVersion),
                    {.hint = "update Lisse"});
  }
  if (!types) return;
  const Metadata notes = to_metadata(parse_object(types.mapped(), path), path);
  for (StoredTensor& tensor : contents.tensors) {
    const auto note = notes.find(tensor.name);
    if (note == notes.end()) continue;
    const std::string& words = note->second;
    ArrayType type = tensor.type;
    if (type.ndim() > 0 && (words == "key" || words.ends_with("complex128"))) {
      type.dtype = words == "key" ? DType::key : complex128;
      type.shape.pop_back();
    }
    type.weak = words.starts_with("weak");
    if (stored_type(type) == tensor.type) tensor.type = type;
  }
}

// ---- Writing

std::string note_of(const ArrayType& type) {
  if (type.dtype == DType::key) return "key";
  if (type.dtype == complex128) return type.weak ? "weak complex128" : "complex128";
  return type.weak ? "weak" : "";
}

struct Outgoing {
  std::string name;
  ArrayType type;
  Buffer buffer;
};

std::string header_of(const std::vector<Outgoing>& tensors, Metadata metadata, const std::string& path) {
  Json header = Json::object(), notes = Json::object();
  uint64_t offset = 0;
  for (const auto& [name, type, buffer] : tensors) {
    if (name == kMetadataKey || header.contains(name)) {
      throw ValueError(fmt::format("cannot write '{}': the name {} is taken", path, io::quoted(name)));
    }
    const ArrayType stored = stored_type(type);
    const Ints sizes = static_sizes(stored.shape);
    TensorPlace{path, name}.checked_type(stored.dtype, {sizes.begin(), sizes.end()});
    Json& entry = header[name];
    entry["dtype"] = std::ranges::find(kDTypes, stored.dtype, [](const auto& row) { return row.second; })->first;
    entry["shape"] = std::vector<uint64_t>(sizes.begin(), sizes.end());
    entry["data_offsets"] = std::vector<uint64_t>{offset, offset + stored.nbytes()};
    offset += stored.nbytes();
    if (const std::string note = note_of(type); !note.empty()) notes[name] = note;
  }
  metadata[kVersionKey] = std::to_string(kVersion);
  metadata.erase(kTypesKey);
  if (!notes.empty()) metadata[kTypesKey] = notes.dump();
  header[kMetadataKey] = metadata;

  std::string text = header.dump();
  text.append((kAlignment - (sizeof(uint64_t) + text.size()) % kAlignment) % kAlignment, ' ');
  const uint64_t length = text.size();
  if (length > kLongestHeader) {
    throw FileError(
        fmt::format("cannot write '{}': its header has {} bytes, and the limit is {}", path, length, kLongestHeader));
  }
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + text;
}

}  // namespace

Contents list_safetensors(const Descriptor& file) {
  const std::string& path = file.path();
  const uint64_t size = file.size();
  uint64_t length = 0;
  file.read(0, &length, sizeof length);
  if (length > kLongestHeader) {
    throw_bad_header(path, fmt::format("it is said to have {} bytes, and the limit is {}", length, kLongestHeader));
  }
  const uint64_t data_at = sizeof length + length;
  if (data_at > size) {
    throw FileError(
        fmt::format("'{}' is truncated: it ends after {} bytes, inside a header of {}", path, size, length));
  }

  const Json header = parse_object(file.read(sizeof length, length), path);
  Contents contents;
  for (const auto& item : header.items()) {
    if (item.key() == kMetadataKey) {
      contents.metadata = to_metadata(item.value(), path);
    } else {
      contents.tensors.push_back(to_tensor(item.value(), {path, item.key()}));
    }
  }
  place_tensors(contents.tensors, data_at, size - data_at, path);
  restore_types(contents, path);
  return contents;
}

void write_safetensors(const std::string& path, const NamedArrays& tensors, const Metadata& metadata,
                       Caller /*caller*/) {
  if (path.ends_with(".npy") || path.ends_with(".npz")) {
    throw ValueError(fmt::format("'{}' would be a safetensors file, which its name belies", path),
                     {.hint = "end the name with .safetensors; Python's lisse.numpy.save and savez write NumPy's"});
  }
  std::vector<Outgoing> outgoing;
  for (const auto& [name, array] : tensors) {
    outgoing.push_back({name, array.type(), buffer_of(concrete_value(array, "save"))});
  }
  // With the widest elements first, every tensor is aligned for mapping.
  std::ranges::stable_sort(outgoing, std::greater(), [](const Outgoing& t) { return itemsize(t.type.dtype); });
  std::string header;
  try {
    header = header_of(outgoing, metadata, path);
  } catch (const Json::type_error&) {
    throw ValueError(fmt::format("cannot write '{}': a tensor's name or the metadata isn't UTF-8", path));
  }

  const BlockingScope blocking;
  write_atomically(path, [&](const Descriptor& file) {
    constexpr size_t kChunkBytes = size_t{16} << 20;
    file.write(header);
    for (const Outgoing& tensor : outgoing) {
      const std::string_view bytes(reinterpret_cast<const char*>(tensor.buffer.data()), tensor.type.nbytes());
      for (size_t done = 0; done < bytes.size(); done += kChunkBytes) {
        poll_interrupt();
        file.write(bytes.substr(done, kChunkBytes));
      }
    }
  });
}

}  // namespace lisse::io

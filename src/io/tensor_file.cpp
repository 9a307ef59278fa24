#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>

#include "base/context.h"
#include "base/format.h"
#include "io/formats.h"
#include "io/mapping.h"
#include "ir/stored.h"

namespace lisse::io {
namespace {

// A mapping costs a thread and a descriptor, and one small array would keep all of it alive.
constexpr uint64_t kSmallestMappedFile = 16 << 20, kSmallestMappedTensor = 4 << 10;

// For a file that holds something other than arrays.
const char* advice_on(const std::string& path, const std::string& start) {
  if (start.starts_with("version https://git-lfs")) return "it only points to the real file: run git lfs pull";
  if (start.starts_with("\x89LISSEFN"))
    return "it is an exported function: read it with export.load, or Exported::load in C++";
  if (start.starts_with('\x80')) return "it looks like a pickle, and Lisse never unpickles";
  return path.ends_with(".onnx") ? "read an ONNX model with onnx.load" : "";
}

std::string format_of(const Descriptor& file) {
  const std::string start = file.read(0, std::min<uint64_t>(file.size(), 64));
  if (start.starts_with("\x93NUMPY")) return "npy";
  if (start.size() > 8 && start[8] == '{') return "safetensors";
  if (start.starts_with("PK\3\4") || start.starts_with("PK\5\6")) return "npz";
  uint64_t header_size = UINT64_MAX;  // of a safetensors file whose JSON starts with a space
  if (start.size() > 8) std::memcpy(&header_size, start.data(), sizeof header_size);
  if (header_size < file.size()) return "safetensors";
  throw FileError(fmt::format("'{}' is not a safetensors, .npy or .npz file", file.path()),
                  {.detail = start.empty() ? "it is empty" : "it starts with " + io::quoted(start.substr(0, 24)),
                   .hint = advice_on(file.path(), start)});
}

// Of one real number.
size_t component_size(DType dtype) { return dtype == DType::key ? 4 : itemsize(real_dtype(dtype)); }

Buffer to_row_major(const Buffer& columns, const ArrayType& type) {
  Buffer rows = allocate_for(type);
  const Ints sizes = static_sizes(type.shape);
  const size_t width = itemsize(type.dtype);
  std::vector<size_t> strides{width};
  for (const int64_t size : sizes) strides.push_back(strides.back() * size);
  Ints index(sizes.size(), 0);
  for (size_t to = 0, from = 0; to < rows.size(); to += width) {
    std::memcpy(rows.data() + to, columns.data() + from, width);
    for (size_t axis = sizes.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < sizes[axis]) break;
      from -= strides[axis + 1];
      index[axis] = 0;
    }
  }
  return rows;
}

// Changes with each write to the file.
std::pair<int64_t, int64_t> edition_of(const Descriptor& file) {
  struct stat status{};
  if (fstat(file.number(), &status) != 0) throw_system_error("read", file.path());
  return {status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

struct TensorFile::State {
  State(const std::string& path, const ReadOptions& options)
      : file(path, O_RDONLY), edition(edition_of(file)), format(format_of(file)) {
    // The lease comes first, so that the headers describe what is mapped.
    if (options.mmap.value_or(file.size() >= kSmallestMappedFile)) {
      mapping = map_file(file, file.size(), options.mmap.has_value());
    }
    contents = format == "npy"   ? list_npy(file)
               : format == "npz" ? list_npz(file, options.max_bytes)
                                 : list_safetensors(file);
    for (const StoredTensor& tensor : contents.tensors) {
      if (!by_name.emplace(tensor.name, &tensor).second) TensorPlace{path, tensor.name}.fail("appears twice");
      names.push_back(tensor.name);
    }
    require_unchanged();
  }

  void require_unchanged() const {
    if (edition_of(file) != edition)
      throw FileError(fmt::format("'{}' was changed while it was being read", file.path()));
  }

  const StoredTensor& find(const std::string& name) const {
    const auto found = by_name.find(name);
    if (found == by_name.end()) throw FileError(fmt::format("'{}' has no tensor {}", file.path(), io::quoted(name)));
    return *found->second;
  }

  // Null unless the file's bytes can serve as they lie.
  Buffer mapped(const StoredTensor& tensor) const {
    const DType dtype = tensor.type.dtype;
    const uint64_t size = tensor.type.nbytes(), offset = tensor.offset + (tensor.member ? tensor.member->offset : 0);
    if (mapping == nullptr || size < kSmallestMappedTensor || offset % itemsize(dtype) != 0 || dtype == bool_ ||
        tensor.big_endian || tensor.column_major || (tensor.member && tensor.member->deflated)) {
      return {};
    }
    if (tensor.member) read_member(file, *tensor.member, tensor.offset, size, nullptr);
    return {std::shared_ptr<const std::byte>(mapping, mapping.get() + offset), size};
  }

  Buffer copied(const StoredTensor& tensor) const {
    constexpr size_t kChunkBytes = size_t{16} << 20;
    const Buffer buffer = allocate_for(tensor.type);
    std::byte* data = buffer.data();
    const size_t size = buffer.size();
    if (tensor.member) read_member(file, *tensor.member, tensor.offset, size, data);
    for (size_t done = 0; !tensor.member && done < size; done += kChunkBytes) {
      poll_interrupt();
      file.read(tensor.offset + done, data + done, std::min(size - done, kChunkBytes));
    }
    const size_t width = component_size(tensor.type.dtype);
    for (size_t at = 0; tensor.big_endian && at < size; at += width) std::reverse(data + at, data + at + width);
    // Kernels rely on true being 1.
    for (size_t at = 0; tensor.type.dtype == bool_ && at < size; ++at) data[at] = std::byte{data[at] != std::byte{0}};
    return tensor.column_major ? to_row_major(buffer, tensor.type) : buffer;
  }

  Descriptor file;
  std::pair<int64_t, int64_t> edition;
  std::string format;
  std::shared_ptr<const std::byte> mapping;
  Contents contents;
  std::vector<std::string> names;
  std::map<std::string_view, const StoredTensor*> by_name;
};

TensorFile::TensorFile(const std::string& path, const ReadOptions& options, Caller /*caller*/) {
  const BlockingScope blocking;
  state_ = std::make_shared<const State>(path, options);
}

const std::string& TensorFile::path() const { return state_->file.path(); }

std::string TensorFile::format() const { return state_->format; }

const Metadata& TensorFile::metadata() const { return state_->contents.metadata; }

const std::vector<std::string>& TensorFile::names() const { return state_->names; }

bool TensorFile::contains(const std::string& name) const { return state_->by_name.contains(name); }

const ArrayType& TensorFile::type(const std::string& name, Caller /*caller*/) const { return state_->find(name).type; }

Array TensorFile::read(const std::string& name, Caller /*caller*/) const {
  const StoredTensor& tensor = state_->find(name);
  const BlockingScope blocking;
  Buffer buffer = state_->mapped(tensor);
  if (buffer.is_null()) buffer = state_->copied(tensor);
  state_->require_unchanged();
  return stored_array(tensor.type, std::move(buffer));
}

}  // namespace lisse::io

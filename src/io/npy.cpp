// A .npy file is a magic string, a version, the header's length, the header, and the elements. The header is the text
// of a Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }. A .npz file is a ZIP of such files.
#include <algorithm>
#include <charconv>
#include <cstring>
#include <functional>

#include "base/format.h"
#include "io/formats.h"

namespace lisse::io {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr uint32_t kLongestNpyHeader = 10'000;  // as in NumPy

// NumPy has no name for bfloat16, and writes it as two raw bytes.
constexpr std::pair<std::string_view, DType> kNpyDTypes[] = {
    {"b1", bool_},   {"u1", uint8},   {"u2", uint16},    {"u4", uint32},      {"u8", uint64},
    {"i1", int8},    {"i2", int16},   {"i4", int32},     {"i8", int64},       {"f2", float16},
    {"f4", float32}, {"f8", float64}, {"c8", complex64}, {"c16", complex128}, {"V2", bfloat16}};

class HeaderParser {
 public:
  HeaderParser(std::string_view text, const TensorPlace& place) : text_(text), rest_(text), place_(place) {}

  StoredTensor parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<std::vector<uint64_t>> sizes;
    require(take("{"));
    while (!take("}")) {
      const std::string_view key = string();
      require(take(":"));
      if (key == "descr") {
        if (take("[")) place_.fail("is a structured array", "save each of its fields as an array");
        descr = string();
      } else if (key == "fortran_order") {
        fortran_order = take("True");
        require(*fortran_order || take("False"));
      } else {
        require(key == "shape");
        sizes = shape();
      }
      require(take(",") || rest_.starts_with('}'));
    }
    skip_space();
    require(rest_.empty() && descr && fortran_order && sizes);
    return {.name = place_.name,
            .type = place_.checked_type(dtype(*descr), *sizes),
            .big_endian = descr->starts_with('>'),
            .column_major = *fortran_order};
  }

 private:
  void require(bool condition) const {
    if (!condition)
      place_.fail("has a damaged header: " + io::quoted(text_.substr(0, text_.find_last_not_of(" \n") + 1)));
  }
  void skip_space() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }
  bool take(std::string_view word) {
    skip_space();
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  std::string_view string() {
    const char quote = take("'") ? '\'' : '"';
    require(quote == '\'' || take("\""));
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    require(text.size() < rest_.size());
    rest_.remove_prefix(text.size() + 1);
    return text;
  }

  std::vector<uint64_t> shape() {
    std::vector<uint64_t> sizes;
    require(take("("));
    while (!take(")")) {
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      require(error == std::errc());
      rest_.remove_prefix(end - rest_.data());
      take("L");  // from Python 2
      require(take(",") || rest_.starts_with(')'));
    }
    return sizes;
  }

  DType dtype(std::string_view descr) const {
    const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
    for (const auto& [name, known] : kNpyDTypes) {
      if (code == name) return known;
    }
    if (code.starts_with('O')) place_.fail("holds pickled Python objects, and Lisse never unpickles");
    place_.fail(fmt::format("has the dtype {}, which Lisse lacks", io::quoted(descr)));
  }

  std::string_view text_, rest_;
  const TensorPlace& place_;
};

// `first` gives so many bytes from the start of a .npy file of `size`.
StoredTensor read_header(const std::function<std::string(size_t)>& first, uint64_t size, const TensorPlace& place) {
  const auto checked_first = [&](size_t count) {
    if (count > size) place.fail(fmt::format("is truncated: it ends after {} bytes, inside its header", size));
    return first(count);
  };
  const std::string start = checked_first(kMagic.size() + 6);
  if (!start.starts_with(kMagic)) place.fail("isn't in NumPy's format");
  const int version = static_cast<uint8_t>(start[kMagic.size()]);
  if (version < 1 || version > 3)
    place.fail(fmt::format("is in version {} of NumPy's format, which is unknown", version));
  const size_t length_at = kMagic.size() + 2, header_at = length_at + (version == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, start.data() + length_at, header_at - length_at);
  if (length > kLongestNpyHeader) {
    place.fail(fmt::format("has a header of {} bytes, and the limit is {}", length, kLongestNpyHeader));
  }

  const std::string header = checked_first(header_at + length).substr(header_at);
  StoredTensor tensor = HeaderParser(header, place).parse();
  tensor.offset = header_at + length;
  if (const uint64_t needed = tensor.type.nbytes(), present = size - tensor.offset; present != needed) {
    place.fail(fmt::format("{}: {} takes {} bytes, but {} follow its header",
                           present < needed ? "is truncated" : "has other data after it", tensor.type, needed,
                           present));
  }
  return tensor;
}

}  // namespace

Contents list_npy(const Descriptor& file) {
  const std::string name(kOnlyArray);
  return {{read_header([&](size_t count) { return file.read(0, count); }, file.size(), {file.path(), name})}};
}

Contents list_npz(const Descriptor& file, int64_t max_bytes) {
  constexpr std::string_view kSuffix = ".npy";
  Contents contents;
  auto room = static_cast<uint64_t>(std::max<int64_t>(max_bytes, 0));
  for (ZipMember& member : list_zip(file)) {
    if (member.name.ends_with("/data.pkl")) {
      throw FileError(fmt::format("'{}' is a pickle of PyTorch's, and Lisse never unpickles", file.path()),
                      {.hint = "write its tensors with safetensors.torch.save_file"});
    }
    if (member.name.ends_with(kSuffix)) member.name.resize(member.name.size() - kSuffix.size());
    const TensorPlace place{file.path(), member.name};
    if (member.deflated && __builtin_sub_overflow(room, member.size, &room)) {
      place.fail(
          fmt::format("is too large: with its {} bytes, the file decompresses to over {}", member.size, max_bytes),
          "if that is right, raise max_bytes");
    }
    const auto first = [&](size_t count) {
      std::string bytes(count, '\0');
      read_member(file, member, 0, count, bytes.data());
      return bytes;
    };
    contents.tensors.push_back(read_header(first, member.size, place));
    contents.tensors.back().member = std::move(member);
  }
  return contents;
}

}  // namespace lisse::io

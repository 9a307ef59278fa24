// A ZIP file ends with a record that locates its directory. Each entry there locates a member's local header, which
// its data follow. A number too large for its field is all ones, and is found in a ZIP64 record instead.
#include "io/zip.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "base/context.h"
#include "base/format.h"
#include "io/formats.h"

namespace lisse::io {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4", kEntry = "PK\1\2", kEnd = "PK\5\6", kLocator64 = "PK\6\7";
constexpr size_t kLocalHeaderBytes = 30, kEntryBytes = 46, kEndBytes = 22, kLocator64Bytes = 20, kEnd64Bytes = 56;
constexpr size_t kLongestComment = 0xffff;
constexpr uint64_t kLargestDirectory = 100'000'000;
constexpr size_t kChunkBytes = size_t{256} << 10;

[[noreturn]] void throw_damaged(const Descriptor& file, const std::string& detail) {
  throw FileError(fmt::format("'{}' is a damaged or truncated .npz file", file.path()), {.detail = detail});
}

// Little-endian fields, none of which may lie past the end.
struct Record {
  const Descriptor& file;
  std::string_view bytes;

  Record part(size_t offset, size_t size) const {
    if (offset > bytes.size() || size > bytes.size() - offset)
      throw_damaged(file, "a record of its directory is cut off");
    return {file, bytes.substr(offset, size)};
  }
  Record from(size_t offset) const { return part(offset, bytes.size() - offset); }
  uint64_t number(size_t offset, size_t width) const {
    uint64_t value = 0;
    std::memcpy(&value, part(offset, width).bytes.data(), width);
    return value;
  }
};

bool lies_within(uint64_t offset, uint64_t size, uint64_t limit) { return offset <= limit && size <= limit - offset; }

std::string read_directory(const Descriptor& file, uint64_t file_size) {
  const size_t tail_size = std::min<uint64_t>(file_size, kLocator64Bytes + kEndBytes + kLongestComment);
  const std::string tail = file.read(file_size - tail_size, tail_size);
  const size_t end = tail_size < kEndBytes ? std::string::npos : tail.rfind(kEnd, tail_size - kEndBytes);
  if (end == std::string::npos) throw_damaged(file, "it doesn't end with a ZIP directory");
  const Record record{file, tail};
  uint64_t size = record.number(end + 12, 4), offset = record.number(end + 16, 4);
  if (end >= kLocator64Bytes && record.from(end - kLocator64Bytes).bytes.starts_with(kLocator64)) {
    const uint64_t at = record.number(end - kLocator64Bytes + 8, 8);
    if (!lies_within(at, kEnd64Bytes, file_size)) throw_damaged(file, "its ZIP64 record lies past its end");
    const std::string wide = file.read(at, kEnd64Bytes);
    size = Record{file, wide}.number(40, 8);
    offset = Record{file, wide}.number(48, 8);
  }
  if (!lies_within(offset, size, file_size)) throw_damaged(file, "its directory lies past its end");
  if (size > kLargestDirectory) {
    throw_damaged(file, fmt::format("its directory has {} bytes, and the limit is {}", size, kLargestDirectory));
  }
  if (size == 0 && record.number(end + 10, 2) != 0) throw_damaged(file, "its directory is missing");
  return file.read(offset, size);
}

void widen(ZipMember& member, Record extra) {
  constexpr uint64_t kZip64Tag = 1, kTooLarge = 0xffffffff;
  for (; extra.bytes.size() >= 4; extra.bytes = extra.from(4 + extra.number(2, 2)).bytes) {
    if (extra.number(0, 2) != kZip64Tag) continue;
    size_t at = 4;
    for (uint64_t* field : {&member.size, &member.packed_size, &member.offset}) {
      if (*field == kTooLarge) *field = extra.number(std::exchange(at, at + 8), 8);
    }
  }
}

// Takes an entry off the front. Its offset is still that of the local header.
ZipMember take_entry(Record& directory) {
  const Record entry = directory;
  if (!entry.bytes.starts_with(kEntry)) throw_damaged(entry.file, "its directory holds something other than entries");
  const size_t name_size = entry.number(28, 2), extra_size = entry.number(30, 2);
  const uint64_t method = entry.number(10, 2);
  ZipMember member{.name = std::string(entry.part(kEntryBytes, name_size).bytes),
                   .offset = entry.number(42, 4),
                   .packed_size = entry.number(20, 4),
                   .size = entry.number(24, 4),
                   .checksum = static_cast<uint32_t>(entry.number(16, 4)),
                   .deflated = method == Z_DEFLATED};
  widen(member, entry.part(kEntryBytes + name_size, extra_size));
  directory.bytes = entry.from(kEntryBytes + name_size + extra_size + entry.number(32, 2)).bytes;

  const TensorPlace place{entry.file.path(), member.name};
  if ((entry.number(8, 2) & 1) != 0) place.fail("is encrypted");
  if (method != 0 && !member.deflated)
    place.fail(fmt::format("is compressed by ZIP's method {}, not by deflate", method));
  constexpr uint64_t kBestRatio = 1032;  // of deflate
  if (member.deflated ? member.size / kBestRatio > member.packed_size : member.size != member.packed_size) {
    place.fail(fmt::format("is said to have {} bytes, which its {} can't hold", member.size, member.packed_size));
  }
  return member;
}

// A member's bytes, from its first on.
class MemberStream {
 public:
  MemberStream(const Descriptor& file, const ZipMember& member) : file_(file), member_(member) {
    if (member_.deflated && inflateInit2(&stream_, -MAX_WBITS) != Z_OK) {
      throw MemoryError(fmt::format("there is no memory to decompress '{}'", file.path()));
    }
  }
  MemberStream(const MemberStream&) = delete;
  MemberStream& operator=(const MemberStream&) = delete;
  ~MemberStream() { inflateEnd(&stream_); }

  // Skips the bytes if `destination` is null.
  void read(uint64_t size, Bytef* destination) {
    std::vector<Bytef> skipped(destination == nullptr ? std::min<uint64_t>(size, kChunkBytes) : 0);
    for (uint64_t done = 0; done < size; done += kChunkBytes) {
      poll_interrupt();
      const auto count = static_cast<uInt>(std::min<uint64_t>(size - done, kChunkBytes));
      Bytef* out = destination == nullptr ? skipped.data() : destination + done;
      member_.deflated ? inflate_into(out, count) : fetch(out, count);
      checksum_ = crc32(checksum_, out, count);
    }
  }
  uLong checksum() const { return checksum_; }

 private:
  void fetch(Bytef* out, uInt count) {
    file_.read(member_.offset + fetched_, out, count);
    fetched_ += count;
  }

  void inflate_into(Bytef* out, uInt count) {
    stream_.next_out = out;
    stream_.avail_out = count;
    while (stream_.avail_out > 0) {
      if (stream_.avail_in == 0) {
        // A header needs few bytes, and a file may have very many of them.
        input_.resize(std::min<uint64_t>(member_.packed_size - fetched_, std::max<uInt>(count, 1024)));
        stream_.next_in = input_.data();
        stream_.avail_in = static_cast<uInt>(input_.size());
        fetch(input_.data(), stream_.avail_in);
      }
      const int status = inflate(&stream_, Z_NO_FLUSH);
      if (status == Z_OK || (status == Z_STREAM_END && stream_.avail_out == 0)) continue;
      TensorPlace{file_.path(), member_.name}.fail(
          fmt::format("is damaged: {}", stream_.msg != nullptr ? stream_.msg : "its compressed data end too soon"));
    }
  }

  const Descriptor& file_;
  const ZipMember& member_;
  z_stream stream_{};
  std::vector<Bytef> input_;
  uint64_t fetched_ = 0;
  uLong checksum_ = 0;
};

}  // namespace

std::vector<ZipMember> list_zip(const Descriptor& file) {
  const uint64_t file_size = file.size();
  const std::string bytes = read_directory(file, file_size);
  std::vector<ZipMember> members;
  for (Record directory{file, bytes}; !directory.bytes.empty();) members.push_back(take_entry(directory));
  std::ranges::sort(members, {}, &ZipMember::offset);

  const ZipMember* previous = nullptr;
  for (ZipMember& member : members) {
    const TensorPlace place{file.path(), member.name};
    if (previous != nullptr && member.offset < previous->offset + previous->packed_size) {
      place.fail("overlaps " + io::quoted(previous->name));
    }
    if (!lies_within(member.offset, kLocalHeaderBytes, file_size)) place.fail("lies past the end of the file");
    const std::string header = file.read(member.offset, kLocalHeaderBytes);
    if (!header.starts_with(kLocalHeader)) place.fail("isn't where the file's directory says");
    member.offset += kLocalHeaderBytes + Record{file, header}.number(26, 2) + Record{file, header}.number(28, 2);
    if (!lies_within(member.offset, member.packed_size, file_size)) place.fail("is truncated");
    previous = &member;
  }
  return members;
}

void read_member(const Descriptor& file, const ZipMember& member, uint64_t start, uint64_t size, void* destination) {
  MemberStream stream(file, member);
  stream.read(start, nullptr);
  stream.read(size, static_cast<Bytef*>(destination));
  if (start + size == member.size && stream.checksum() != member.checksum) {
    TensorPlace{file.path(), member.name}.fail("is damaged: its checksum is wrong");
  }
}

}  // namespace lisse::io

// The header of an exported function's file, and the way to and from the disk.
#include <fcntl.h>
#include <xxhash.h>

#include <bit>
#include <cstring>

#include "base/format.h"
#include "export/format.h"
#include "io/atomic_file.h"

namespace lisse {
namespace exporting {
namespace {

struct Header {
  char magic[8];
  uint64_t version, length, checksum;
};
static_assert(sizeof(Header) == kHeaderBytes && std::endian::native == std::endian::little);

[[noreturn]] void refuse_file(const std::string& source, std::string_view fault, const std::string& hint = "") {
  throw FileError(fmt::format("cannot read {} as an exported function: {}", source, fault), {.hint = hint});
}

// `start` is the beginning of `total` bytes.
Header read_header(std::string_view start, uint64_t total, const std::string& source) {
  if (!start.starts_with(kMagic)) {
    refuse_file(source, "it doesn't begin like one", "lisse.load reads files of arrays, and onnx.load ONNX models");
  }
  if (start.size() < kHeaderBytes) refuse_file(source, "it is cut short");
  Header header{};
  std::memcpy(&header, start.data(), kHeaderBytes);
  if (header.version != kFormatVersion) {
    refuse_file(source,
                fmt::format("its version is {}, and this Lisse reads version {}", header.version, kFormatVersion),
                "upgrade Lisse");
  }
  if (header.length != total - kHeaderBytes)
    refuse_file(source,
                fmt::format("{} bytes should follow its header, but {} do", header.length, total - kHeaderBytes));
  return header;
}

Exported read_checked(const Header& header, std::string_view body, const std::string& source) {
  if (XXH3_64bits(body.data(), body.size()) != header.checksum)
    refuse_file(source, "it is damaged: its checksum is wrong");
  try {
    return Exported(std::make_shared<const Exported::State>(read_body(body)));
  } catch (const Error& error) {
    const std::string_view fault = error.what();
    refuse_file(source, fault.substr(0, fault.find('\n')));
  }
}

}  // namespace

std::string header_for(std::string_view body) {
  Header header{{}, kFormatVersion, body.size(), XXH3_64bits(body.data(), body.size())};
  kMagic.copy(header.magic, kMagic.size());
  return {reinterpret_cast<const char*>(&header), kHeaderBytes};
}

}  // namespace exporting

using namespace exporting;

Exported Exported::deserialize(std::string_view bytes) {
  const std::string source = "these bytes";
  const Header header = read_header(bytes, bytes.size(), source);
  return read_checked(header, bytes.substr(kHeaderBytes), source);
}

Exported Exported::load(const std::string& path) {
  const io::Descriptor file(path, O_RDONLY | O_NONBLOCK);
  const std::string source = fmt::format("'{}'", path);
  const uint64_t size = file.size();
  const Header header = read_header(file.read(0, std::min<uint64_t>(size, kHeaderBytes)), size, source);
  return read_checked(header, file.read(kHeaderBytes, header.length), source);
}

std::string Exported::serialize() const {
  std::string bytes = write_body(*state_);
  return std::move(bytes.insert(0, header_for(bytes)));
}

void Exported::save(const std::string& path) const {
  const std::string body = write_body(*state_);
  io::write_atomically(path, [&](const io::Descriptor& file) {
    file.write(header_for(body));
    file.write(body);
  });
}

}  // namespace lisse

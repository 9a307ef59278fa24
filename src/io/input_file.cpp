#include "io/input_file.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/context.h"
#include "base/format.h"
#include "io/descriptor.h"

namespace lisse::io {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr uint8_t kGzipMagic[] = {0x1f, 0x8b};

}  // namespace

InputFile::InputFile(std::string path) : path_(std::move(path)), buffer_(kBufferBytes) {
  file_.reset(std::fopen(system_path(path_), "rbe"));
  if (file_ == nullptr) throw_system_error("open", path_);
  compressed_ = has_input() && stream_.avail_in >= 2 && std::memcmp(stream_.next_in, kGzipMagic, 2) == 0;
  constexpr int kGzipOnly = 16 + MAX_WBITS;
  if (compressed_ && inflateInit2(&stream_, kGzipOnly) != Z_OK) {
    throw MemoryError(fmt::format("there is no memory to decompress '{}'", path_));
  }
}

InputFile::~InputFile() {
  if (compressed_) inflateEnd(&stream_);
}

bool InputFile::has_input() {
  if (stream_.avail_in > 0) return true;
  const size_t count = std::fread(buffer_.data(), 1, buffer_.size(), file_.get());
  if (std::ferror(file_.get()) != 0) throw_system_error("read", path_);
  bytes_fetched_ += count;
  stream_.next_in = buffer_.data();
  stream_.avail_in = static_cast<uInt>(count);
  return count > 0;
}

size_t InputFile::read(uint8_t* destination, size_t size) {
  size_t done = 0;
  while (done < size) {
    poll_interrupt();
    const bool at_end = !has_input();
    stream_.next_out = destination + done;
    stream_.avail_out = static_cast<uInt>(std::min(size - done, 16 * kBufferBytes));
    if (!compressed_) {
      copy_some();
    } else if (!at_end || mid_stream_) {  // zlib may hold output back after it has taken all the input
      inflate_some();
    }
    const size_t count = stream_.next_out - (destination + done);
    if (at_end && count == 0) {
      ended_mid_stream_ = mid_stream_;
      break;
    }
    done += count;
  }
  return done;
}

void InputFile::copy_some() {
  const uInt count = std::min(stream_.avail_in, stream_.avail_out);
  std::memcpy(stream_.next_out, stream_.next_in, count);
  stream_.next_in += count;
  stream_.avail_in -= count;
  stream_.next_out += count;
}

void InputFile::inflate_some() {
  // A gzip file may be several streams, one after another.
  if (!mid_stream_ && *stream_.next_in != kGzipMagic[0]) {
    throw FileError(fmt::format("'{}' has other data after its gzip stream, which ends at byte {}", path_,
                                bytes_fetched_ - stream_.avail_in));
  }
  const int status = inflate(&stream_, Z_NO_FLUSH);
  mid_stream_ = status != Z_STREAM_END;
  if (status == Z_STREAM_END) {
    inflateReset(&stream_);
  } else if (status != Z_OK && status != Z_BUF_ERROR) {
    throw FileError(fmt::format("'{}' is a damaged gzip file", path_),
                    {.detail = fmt::format("{} before byte {}", stream_.msg != nullptr ? stream_.msg : zError(status),
                                           bytes_fetched_ - stream_.avail_in)});
  }
}

}  // namespace lisse::io

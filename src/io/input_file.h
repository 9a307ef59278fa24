// A file read from start to end, and decompressed on the way if it is a gzip file.
#pragma once

#include <zlib.h>

#include <cstdint>
#include <cstdio>
#include <memory>
#include <string>
#include <vector>

namespace lisse::io {

// Every failure is a FileError that names the file. zlib's own gzread isn't used: it ignores trailing garbage.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  // Returns the number of bytes read, which is less than `size` only at the end of the file.
  size_t read(uint8_t* destination, size_t size);
  // Whether the file ended in the middle of a gzip stream, whose checksum was therefore never verified.
  bool ended_mid_stream() const { return ended_mid_stream_; }

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  // Whether any input is left, reading more if the buffer is empty.
  bool has_input();
  void copy_some();
  void inflate_some();

  std::string path_;
  std::unique_ptr<std::FILE, Close> file_;
  std::vector<uint8_t> buffer_;
  z_stream stream_{};  // its cursors serve plain files too
  uint64_t bytes_fetched_ = 0;
  bool compressed_ = false;
  bool mid_stream_ = false;
  bool ended_mid_stream_ = false;
};

}  // namespace lisse::io

// Writing the text of one kernel, in the terms of dialect.h.
#pragma once

#include <map>

#include "base/format.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {

// A kernel with its arguments. Sizes are among those, so calls on other shapes mostly have the same text.
struct Call {
  std::string family;  // "map", "rows", ...
  std::string text;    // with @ in place of its name
  int64_t blocks = 0;
  std::vector<int> arrays;  // among the launch's
  std::string numbers;
  bool has_numbers_in_memory = false;  // as one more array
};

// The name of the dtype in kernels.
std::string type_of(DType dtype);

// Every piece of C that goes in or comes out is a name or is in brackets, so pieces combine without further ones.
class Source {
 public:
  // The type `index` has 32 bits, which is much faster, unless `is_wide`.
  Source(std::string family, bool is_wide) : family_(std::move(family)), is_wide_(is_wide) {}
  bool is_wide() const { return is_wide_; }

  template <class... Pieces>
  void line(fmt::format_string<Pieces...> format, Pieces&&... pieces) {
    add_line(fmt::format(format, std::forward<Pieces>(pieces)...));
  }
  // `head {`, up to close().
  template <class... Pieces>
  void open(fmt::format_string<Pieces...> head, Pieces&&... pieces) {
    add_line(fmt::format(head, std::forward<Pieces>(pieces)...) + " {");
    ++depth_;
  }
  void close(int scopes = 1);

  std::string new_name(const char* stem);
  // Declares a constant, and gives its name.
  std::string let(const std::string& type, const std::string& value, const char* stem = "v");
  std::string index(const std::string& value, const char* stem) { return let("index", value, stem); }

  // The name of one of the launch's arrays, for AT.
  std::string array(int number);
  // An index, or 32 or 64 bits, that is passed at run time.
  std::string number(int64_t value);
  std::string word(uint32_t bits);
  std::string long_word(uint64_t bits);
  // x / divisor, for an index that isn't negative.
  std::string divide(const std::string& x, int64_t divisor);
  struct Division {
    std::string quotient, remainder;
  };
  Division split(const std::string& x, int64_t divisor);

  // An array that the threads of a block share. The same dtype and slot give the same one.
  std::string shared(DType dtype, int slot, int64_t size);
  // The type of `lanes` elements that are loaded or stored at once. Its member `at` has them.
  std::string vector_of(DType dtype, int lanes);

  Call finish(int64_t blocks, const Properties& device) &&;

 private:
  void add_line(const std::string& text);

  std::string family_;
  bool is_wide_;
  std::string body_;
  int depth_ = 1, names_ = 0;
  std::vector<int> arrays_;
  std::vector<uint32_t> words_;
  std::vector<uint64_t> long_words_;
  std::map<std::string, std::string> declarations_;  // by the name that each declares
};

}  // namespace lisse::gpu

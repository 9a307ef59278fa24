#include "compiler/gpu/source.h"

#include <algorithm>
#include <bit>

namespace lisse::gpu {

std::string type_of(DType dtype) {
  return dtype == bool_ ? "u8" : dtype == DType::key ? "key" : std::string(short_name(dtype));
}

void Source::add_line(const std::string& text) {
  body_.append(2 * static_cast<size_t>(depth_), ' ').append(text) += '\n';
}

void Source::close(int scopes) {
  for (; scopes > 0; --scopes) {
    --depth_;
    add_line("}");
  }
}

// The underscore keeps such as i8 and f32 free.
std::string Source::new_name(const char* stem) { return fmt::format("{}_{}", stem, names_++); }

std::string Source::let(const std::string& type, const std::string& value, const char* stem) {
  std::string name = new_name(stem);
  line("const {} {} = {};", type, name, value);
  return name;
}

std::string Source::array(int number) {
  auto found = std::find(arrays_.begin(), arrays_.end(), number);
  if (found == arrays_.end()) found = arrays_.insert(found, number);
  return fmt::format("b{}", found - arrays_.begin());
}

std::string Source::number(int64_t value) {
  return fmt::format("((index){})", is_wide_ ? long_word(value) : word(static_cast<uint32_t>(value)));
}

std::string Source::word(uint32_t bits) {
  words_.push_back(bits);
  return fmt::format("p.n[{}]", words_.size() - 1);
}

std::string Source::long_word(uint64_t bits) {
  long_words_.push_back(bits);
  return fmt::format("p.w[{}]", long_words_.size() - 1);
}

// GPUs have no instruction to divide. With 2^shift >= divisor, x / divisor is (x * (2^32 + factor)) >> (32 + shift).
std::string Source::divide(const std::string& x, int64_t divisor) {
  if (is_wide_) return fmt::format("({} / {})", x, number(divisor));
  const auto by = static_cast<uint64_t>(std::min<int64_t>(divisor, int64_t{1} << 31));
  const int shift = static_cast<int>(std::bit_width(by - 1));
  const std::string factor = word(static_cast<uint32_t>((((uint64_t{1} << shift) - by) << 32) / by + 1));
  return fmt::format("((index)((MUL_HIGH((u32){0}, {1}) + (u32){0}) >> {2}))", x, factor, word(shift));
}

Source::Division Source::split(const std::string& x, int64_t divisor) {
  const std::string quotient = index(divide(x, divisor), "q");
  return {quotient, index(fmt::format("{} - {} * {}", x, quotient, number(divisor)), "i")};
}

std::string Source::shared(DType dtype, int slot, int64_t size) {
  std::string name = fmt::format("shared{}_{}", slot, type_of(dtype));
  declarations_[name] = fmt::format("SHARED {} {}[{}];", type_of(dtype), name, size);
  return name;
}

std::string Source::vector_of(DType dtype, int lanes) {
  constexpr size_t kWidestAccess = 16;
  std::string name = fmt::format("{}x{}", type_of(dtype), lanes);
  declarations_[name] = fmt::format("typedef struct ALIGNED({}) {{ {} at[{}]; }} {};",
                                    std::min(kWidestAccess, lanes * itemsize(dtype)), type_of(dtype), lanes, name);
  return name;
}

Call Source::finish(int64_t blocks, const Properties& device) && {
  constexpr int64_t kBytesOfArray = 16;
  if (words_.size() % 2 != 0) words_.push_back(0);
  Call call{std::move(family_), "", blocks, arrays_, ""};
  call.numbers.append(reinterpret_cast<const char*>(long_words_.data()), long_words_.size() * sizeof(uint64_t));
  call.numbers.append(reinterpret_cast<const char*>(words_.data()), words_.size() * sizeof(uint32_t));
  call.has_numbers_in_memory =
      !call.numbers.empty() && std::ssize(call.numbers) + kBytesOfArray * std::ssize(arrays_) > device.argument_bytes;

  std::vector<std::string> parameters;
  std::string head = fmt::format("  typedef {} index;\n", is_wide_ ? "i64" : "i32");
  for (size_t i = 0; i < arrays_.size() + (call.has_numbers_in_memory ? 1 : 0); ++i) {
    parameters.push_back(fmt::format("ARRAY(b{})", i));
    head += fmt::format("  OPEN(b{});\n", i);
  }
  if (!call.numbers.empty()) {
    call.text = fmt::format("typedef struct {{ {}{}}} @_numbers;\n",
                            long_words_.empty() ? "" : fmt::format("u64 w[{}]; ", long_words_.size()),
                            words_.empty() ? "" : fmt::format("u32 n[{}]; ", words_.size()));
    if (call.has_numbers_in_memory) {
      head += fmt::format("  const @_numbers p = AT(@_numbers, b{}, 0);\n", arrays_.size());
    } else {
      parameters.emplace_back("const @_numbers p");
    }
  }
  for (const auto& [name, declaration] : declarations_) head += "  " + declaration + "\n";
  call.text += fmt::format("KERNEL @({}) {{\n{}{}}}\n", join(parameters, ", ", std::identity()), head, body_);
  return call;
}

}  // namespace lisse::gpu

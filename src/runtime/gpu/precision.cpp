#include "runtime/gpu/precision.h"

#include <atomic>
#include <utility>

#include "base/format.h"

namespace lisse::gpu {
namespace {

struct PrecisionName {
  std::string_view name;
  std::optional<bool> allows_tf32;
};

constexpr PrecisionName kPrecisionNames[] = {{"default", std::nullopt}, {"highest", false}, {"float32", false},
                                             {"F32_F32_F32", false},    {"high", true},     {"tensorfloat32", true},
                                             {"TF32_TF32_F32", true},   {"bfloat16", true}};

std::atomic<size_t> precision_everywhere{0};
thread_local std::optional<size_t> precision_here;

size_t precision_called(std::string_view name) {
  for (size_t i = 0; i < std::size(kPrecisionNames); ++i) {
    if (kPrecisionNames[i].name == name) return i;
  }
  throw ValueError(fmt::format("there is no matmul precision '{}'", name),
                   {.hint = "use 'highest' for float32, 'high' to allow TF32, or 'default'"});
}

const PrecisionName& chosen_precision() {
  return kPrecisionNames[precision_here.value_or(precision_everywhere.load(std::memory_order_relaxed))];
}

}  // namespace

std::string_view matmul_precision() { return chosen_precision().name; }
void set_matmul_precision(std::string_view name) { precision_everywhere = precision_called(name); }

MatmulPrecision::MatmulPrecision(std::string_view name)
    : outer_(std::exchange(precision_here, precision_called(name))) {}
MatmulPrecision::~MatmulPrecision() { precision_here = outer_; }

std::optional<bool> chosen_tf32() { return chosen_precision().allows_tf32; }

}  // namespace lisse::gpu

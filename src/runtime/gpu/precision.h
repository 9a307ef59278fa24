// Whether NVIDIA's libraries may multiply float32 in TF32. The choices have the names that JAX gives them.
#pragma once

#include <optional>
#include <string_view>

namespace lisse::gpu {

// This thread's choice, or else the process's. "default" leaves it to LISSE_TF32.
std::string_view matmul_precision();
// Throws ValueError for a name that isn't a choice.
void set_matmul_precision(std::string_view name);

// A choice for this thread, for as long as this lives.
class MatmulPrecision {
 public:
  explicit MatmulPrecision(std::string_view name);
  MatmulPrecision(const MatmulPrecision&) = delete;
  MatmulPrecision& operator=(const MatmulPrecision&) = delete;
  ~MatmulPrecision();

 private:
  std::optional<size_t> outer_;
};

// What the choice says of TF32; nothing for "default".
std::optional<bool> chosen_tf32();

}  // namespace lisse::gpu

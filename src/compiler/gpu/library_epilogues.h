// How much of what follows a product the vendor's library can do.
#pragma once

#include "compiler/program.h"
#include "runtime/gpu/driver.h"

namespace lisse::gpu {

struct Ending {
  DType dtype;  // that the library writes
  Product::Epilogue epilogue{};
  std::vector<TensorId>
      arrays{};                  // the result and the epilogue's, in the routine's order; none if only `rest` reads it
  std::optional<Kernel> rest{};  // its buffer 0 is the whole product
};

// The library finishes the launch, if its epilogue is one that libraries have. `operands` is their dtype.
std::optional<Ending> fused_ending(const Launch& launch, DType operands, const Program& program);
// The library at most rounds the product, and a kernel does whatever else there is.
Ending plain_ending(const Launch& launch, DType operands, const Program& program);

}  // namespace lisse::gpu

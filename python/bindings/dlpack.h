// DLPack's names for dtypes.
#pragma once

#include <nanobind/ndarray.h>

#include <optional>

#include "lisse/dtype.h"

namespace lisse::python {

// Keys have none.
inline nanobind::dlpack::dtype to_dlpack_dtype(DType dtype) {
  using Code = nanobind::dlpack::dtype_code;
  const Code code = dtype == bool_       ? Code::Bool
                    : dtype == bfloat16  ? Code::Bfloat
                    : is_complex(dtype)  ? Code::Complex
                    : is_floating(dtype) ? Code::Float
                    : is_signed(dtype)   ? Code::Int
                                         : Code::UInt;
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * itemsize(dtype)), 1};
}

inline std::optional<DType> from_dlpack_dtype(nanobind::dlpack::dtype dtype) {
  for (int code = 0; code < static_cast<int>(DType::key); ++code) {
    if (to_dlpack_dtype(static_cast<DType>(code)) == dtype) return static_cast<DType>(code);
  }
  return std::nullopt;
}

}  // namespace lisse::python

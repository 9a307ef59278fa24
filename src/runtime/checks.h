// The routines that raise an error from compiled code. Array 0 of each has a bool for every place that may fail.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lisse/error.h"
#include "lisse/shape.h"

namespace lisse {

// One of Lisse's own checks. The "{}" in its summary stands for the integer that array 1 has at the first failure.
struct CheckRoutine {
  ErrorKind kind = ErrorKind::kValue;
  std::string summary, hint;
  int64_t places = 0;
  DType culprit = int64;
  Location where;

  void operator()(std::byte* const* data) const;
};

// A user's check. The arrays after the first fill the fields of its message. All begin with the axes that vmap added.
struct AssertRoutine {
  std::string message;
  int64_t batch_axes = 0;
  std::vector<ArrayType> types;
  Location where;

  void operator()(std::byte* const* data) const;
};

// The message, with value_text(number, spec) in each field. With no values it is plain text, braces and all.
std::string filled_message(const std::string& message, size_t values,
                           const std::function<std::string(size_t, const std::string&)>& value_text);

}  // namespace lisse

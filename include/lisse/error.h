// The errors that Lisse throws. Each says what failed, with which values, where in the user's code, and what to try.
#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "lisse/location.h"

namespace lisse {

enum class ErrorKind : uint8_t {
  kValue,           // an argument has a value that makes no sense
  kShape,           // shapes or axes don't fit together
  kDType,           // an operation doesn't take this dtype, or dtypes differ
  kIndex,           // an index is out of range
  kOverflow,        // a number doesn't fit its dtype
  kMemory,          // an allocation is impossible
  kTree,            // tree structures differ
  kConcretization,  // the value of a traced array was asked for
  kEscapedTracer,   // a traced array was used after its transform returned
  kDonated,         // an array was used after it was donated
  kFile,            // a file is missing, damaged or too large
  kInternal,        // a defect in Lisse
};

// "ShapeError" and so on.
const char* name_of(ErrorKind kind);

struct ErrorNotes {
  std::string detail{};  // a second line, with the values at fault
  std::string hint{};    // what to try
  Location where{};      // the user's current line, if left empty
};

// The base of all the errors. `what()` is the whole message.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& summary, const ErrorNotes& notes);
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

namespace detail {

template <ErrorKind Kind>
class ErrorOf : public Error {
 public:
  explicit ErrorOf(const std::string& summary) : Error(Kind, summary, {}) {}
  ErrorOf(const std::string& summary, const ErrorNotes& notes) : Error(Kind, summary, notes) {}
};

}  // namespace detail

// An Error of each kind. Each is made from a summary, and optionally ErrorNotes.
using ValueError = detail::ErrorOf<ErrorKind::kValue>;
using ShapeError = detail::ErrorOf<ErrorKind::kShape>;
using DTypeError = detail::ErrorOf<ErrorKind::kDType>;
using IndexError = detail::ErrorOf<ErrorKind::kIndex>;
using OverflowError = detail::ErrorOf<ErrorKind::kOverflow>;
using MemoryError = detail::ErrorOf<ErrorKind::kMemory>;
using TreeError = detail::ErrorOf<ErrorKind::kTree>;
using ConcretizationError = detail::ErrorOf<ErrorKind::kConcretization>;
using EscapedTracerError = detail::ErrorOf<ErrorKind::kEscapedTracer>;
using DonatedError = detail::ErrorOf<ErrorKind::kDonated>;
using FileError = detail::ErrorOf<ErrorKind::kFile>;
using InternalError = detail::ErrorOf<ErrorKind::kInternal>;

}  // namespace lisse

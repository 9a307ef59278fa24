// The error of a user's own assertion.
#pragma once

#include "lisse/error.h"

namespace lisse {

// A failed `check` or `error_if`.
class CheckError : public ValueError {
 public:
  using ValueError::ValueError;
};

}  // namespace lisse

// Generated machine code, as the runtime sees it.
#pragma once

#include <cstddef>
#include <memory>

namespace lisse {

// The address of a generated function, which stays loaded as long as a copy of this lives.
using Code = std::shared_ptr<const void>;

template <class Function>
Function* function_at(const Code& code) {
  return reinterpret_cast<Function*>(const_cast<void*>(code.get()));
}

// Memory that belongs to the calling thread, valid until its next call of this function.
std::byte* thread_scratch(size_t bytes);

}  // namespace lisse

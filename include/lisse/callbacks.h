// Calling ordinary code, on real values, from inside any transform. What a callback throws reaches the caller.
//
// A callback may run long after it was passed, so it must hold copies of what it uses, not references.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "lisse/array.h"
#include "lisse/flat.h"

namespace lisse {

// How a callback is called under vmap. In the last three, it must give every result the mapped axis in front.
enum class VmapMethod : uint8_t {
  kSequential,    // once for each example
  kExpandDims,    // once; an argument that isn't mapped gets a leading axis of size 1
  kBroadcastAll,  // once; such an argument is repeated along the mapped axis
  kVectorized,    // once; such an argument is left as it is
};

// callback(arguments), which must have these types. The call may be dropped or repeated, and has no derivative.
Arrays pure_callback(flat::Function callback, std::vector<ArrayType> result_types, const Arrays& arguments,
                     VmapMethod vmap_method = VmapMethod::kSequential, Caller = {});

namespace debug {

// Calls `function` once each time that the program gets here, and under vmap once for each example. Such calls keep
// their order.
void callback(std::function<void(const Arrays&)> function, const Arrays& arguments, Caller = {});
// Writes a line to standard output in the same way, with an argument in place of each `{}`.
void print(const std::string& format, const Arrays& arguments = {}, Caller = {});

}  // namespace debug
}  // namespace lisse

// The checks on one node, which the verifier and the parser share.
#pragma once

#include <string>
#include <string_view>

#include "ir/primitive.h"

namespace lisse {

// The registered primitive of this name, or null.
const PrimitiveEntry* find_primitive(std::string_view name);

// What is wrong with giving `op` operands and results of these types; empty if nothing is.
std::string find_type_fault(const Primitive& op, Types operands, Types results);

}  // namespace lisse

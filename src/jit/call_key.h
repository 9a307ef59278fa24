// What a trace of a jitted function depends on, and how two calls differ in that.
#pragma once

#include <functional>
#include <string>

#include "lisse/tree_def.h"
#include "transforms/batch.h"

namespace lisse {

struct CallKey {
  // The key of a call that is made now, on this thread.
  CallKey(TreeDef signature, Inputs arguments);
  bool matches(const TreeDef& other, Inputs arguments) const;

  TreeDef signature;
  std::vector<ArrayType> types;
  uint32_t settings;
  std::vector<NamedAxis> axes;  // a trace may have used their sizes
};

// A line for each change, such as "x was f32[3], and is now f32[4]". `name_of_path` names a place in a signature.
std::vector<std::string> differences(const CallKey& before, const CallKey& now,
                                     const std::function<std::string(const std::string&)>& name_of_path);

}  // namespace lisse

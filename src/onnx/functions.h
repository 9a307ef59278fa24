// The functions that a model defines.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "onnx/model.h"

namespace lisse::onnx {

// How many nodes inlining may make. A node with many operands or long names counts as several.
inline constexpr int64_t kMaxInlinedNodes = int64_t{1} << 20;
// Of calls and graphs within each other.
inline constexpr int kMaxInlinedDepth = 100;

class Functions {
 public:
  // Throws FileError if inlining them would pass a limit, as it does if one calls itself. Nothing is inlined to see
  // that.
  Functions(const proto::Model& model, const std::string& source);

  // Null if the node calls none.
  const proto::Function* find(const proto::Node& node) const;

 private:
  struct Extent {
    int64_t weight = 0;
    int depth = 0;
  };
  Extent measure(const std::vector<proto::Node>& nodes, int depth, bool is_inlined);
  Extent measure(const proto::Function& function, int depth);

  const std::string& source_;
  std::map<std::tuple<std::string_view, std::string_view, std::string_view>, const proto::Function*> by_name_;
  std::map<const proto::Function*, Extent> extents_;
};

}  // namespace lisse::onnx

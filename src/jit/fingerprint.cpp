#include "jit/fingerprint.h"

#include "base/hash.h"
#include "ir/stored.h"
#include "runtime/purpose.h"
#include "transforms/host_operation.h"

namespace lisse {
namespace {

struct Fingerprint {
  void operator()(int64_t number) { digest = hash_combine(digest, number); }
  void operator()(const std::string& text) { digest = digest_of(text.data(), text.size(), digest); }
  void operator()(const Shape& shape) { (*this)(to_string(shape)); }
  void operator()(const Array& array) { digest = digest_of(buffer_of(array).data(), array.type().nbytes(), digest); }
  void operator()(const GraphPtr& body) { digest = hash_combine(digest, fingerprint_of(*body)); }

  uint64_t digest = 0;
};

}  // namespace

uint64_t fingerprint_of(const Graph& graph) {
  Fingerprint add;
  for (const ValueId input : graph.inputs()) add(to_string(graph.type(input)));
  for (const Node& node : graph.nodes()) {
    add(std::string(node.op->name()));
    for (const ValueId input : node.inputs) add(input);
    for (const ValueId output : node.outputs) add(to_string(graph.type(output)));
    // The user's functions are numbered as each process meets them.
    if (node.op->as<HostOperation>() != nullptr) continue;
    const Attributes attributes = node.op->attributes();
    for (const Attribute& attribute : attributes.items()) std::visit(add, attribute.value);
  }
  for (const ValueId output : graph.outputs()) add(output);
  return add.digest;
}

}  // namespace lisse

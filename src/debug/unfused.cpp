// Why an array goes through memory. The reasons are read off the finished program, so fusion keeps no record of them.

#include <algorithm>
#include <unordered_set>

#include "base/format.h"
#include "compiler/describe.h"
#include "debug/programs.h"
#include "transforms/call.h"

namespace lisse {
namespace {

constexpr int64_t kNoLaunch = -1;
// Below this, size can't be what kept two kernels apart.
constexpr size_t kManyOperations = 32;

// The operation that a launch is built round, if it is more than loops.
const Node* centre_of(const Launch& launch) {
  const auto found = std::find_if_not(launch.nodes.begin(), launch.nodes.end(), is_loop_work);
  return found == launch.nodes.end() ? nullptr : *found;
}

// The nodes of the launch that depend on the value.
std::vector<const Node*> users_of(const Graph& graph, ValueId value, const Launch& launch) {
  std::unordered_set<ValueId> reached{value};
  const auto is_reached = [&](ValueId id) { return reached.contains(id) || memory_source(graph, id) == value; };
  std::vector<const Node*> users;
  for (const Node* node : launch.nodes) {
    if (std::none_of(node->inputs.begin(), node->inputs.end(), is_reached)) continue;
    users.push_back(node);
    reached.insert(node->outputs.begin(), node->outputs.end());
  }
  return users;
}

// Whether some element of the result reads its operand at another position than its own.
bool moves_elements(const Graph& graph, const Node& node) {
  const std::vector<ArrayType> in = graph.types(node.inputs);
  if (node.op->lowering() == Lowering::kView) return !node.op->keeps_layout(in);
  if (node.op->lowering() != Lowering::kPointwise) return false;
  const DimRule rule = node.op->dims(in);
  const Ints& result = rule.results()[0];
  const Shape& shape = in[0].shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1 && !result.contains(rule.operands()[0][axis])) return true;
  }
  return false;
}

// What follows from the kinds of the two operations alone, or nothing.
std::string reason_by_kind(const Graph& graph, const Node& maker, const Node* reader) {
  if (reader != nullptr) {
    const std::string name = label_of(*reader);
    if (reader->op->as<GraphPrimitive>() != nullptr) return name + " takes its operands from memory";
    if (reader->op->lowering() == Lowering::kHost) return name + " is a routine on whole arrays";
    if (reader->op->lowering() == Lowering::kUpdate) return name + " visits elements in an order of its own";
    return name + " reads each element of its operands many times";
  }
  const std::string name = label_of(maker);
  if (maker.op->as<GraphPrimitive>() != nullptr) return name + " leaves its results in memory";
  if (maker.op->lowering() == Lowering::kHost) return name + " is a routine on whole arrays";
  if (maker.op->lowering() == Lowering::kUpdate) return "no element is final until " + name + " has made every write";
  if (maker.op->lowering() != Lowering::kReduction) return "";
  const Domain domain = domain_of(graph, maker);
  if (domain.period != 0) return name + " combines rows, so it isn't complete until its kernel ends";
  return domain.splits_rows() ? name + " has rows so long that threads share them" : "";
}

class Boundaries {
 public:
  explicit Boundaries(const Lowered& lowered)
      : lowered_(lowered), launches_(lowered.program.launches), writers_(lowered.program.tensors.size(), kNoLaunch) {}

  std::vector<Report::Unfused> find() {
    const Program& program = lowered_.program;
    std::vector<Report::Unfused> found;
    for (int64_t reader = 0; reader < std::ssize(launches_); ++reader) {
      const Launch& launch = launches_[reader];
      std::unordered_set<TensorId> seen;
      for (const TensorId id : launch.arrays) {
        const Tensor& tensor = program.tensors[id];
        if (std::cmp_less(id, program.arguments) || !tensor.constant.is_null() || !seen.insert(id).second) continue;
        // An update goes on with the copy that was made for it.
        const int64_t writer = writers_[id];
        if (writer == kNoLaunch || (tensor.value >= 0 && launches_[writer].nodes == launch.nodes)) {
          writers_[id] = reader;
          continue;
        }
        Report::Buffer array = describe_tensor(lowered_, id, launches_[writer]);
        found.push_back(
            {writer, reader, std::move(array.array), array.bytes, array.where, reason(tensor.value, writer, reader)});
      }
    }
    return found;
  }

 private:
  std::string reason(ValueId value, int64_t writer, int64_t reader) const {
    const Graph& graph = *lowered_.graph;
    const Launch &from = launches_[writer], &to = launches_[reader];
    const Node* centre = centre_of(to);
    if (value < 0) {
      return centre != nullptr ? label_of(*centre) + " needs its operand in another layout"
                               : "threads share the reduction, and a second kernel combines their parts";
    }
    const std::vector<const Node*> users = users_of(graph, value, to);
    const bool feeds_centre = std::find(users.begin(), users.end(), centre) != users.end();
    const Node& maker = *graph.producer(value);
    if (std::string why = reason_by_kind(graph, maker, feeds_centre ? centre : nullptr); !why.empty()) return why;
    if (centre != nullptr) return "its user is fused into a " + label_of(*centre) + " instead";

    for (const Node* user : users) {
      if (user->op->lowering() == Lowering::kReduction && centre_of(from) != nullptr) {
        return fmt::format("{} makes a tile at a time, but {} needs whole rows or columns", label_of(*centre_of(from)),
                           label_of(*user));
      }
      if (moves_elements(graph, *user)) return label_of(*user) + " reads it at other positions";
    }
    const auto is_later = [&](TensorId id) { return writers_[id] > writer && writers_[id] < reader; };
    if (std::any_of(to.arrays.begin(), to.arrays.end(), is_later)) return "its user also needs a later kernel's result";
    if (from.description.shapes != to.description.shapes || from.nodes.size() + to.nodes.size() < kManyOperations)
      return "the two kernels loop over different shapes, or reduce different axes";
    return "one kernel would be too large to compile quickly";
  }

  const Lowered& lowered_;
  const std::vector<Launch>& launches_;
  std::vector<int64_t> writers_;  // of each tensor
};

}  // namespace

std::vector<Report::Unfused> find_unfused(const Lowered& lowered) { return Boundaries(lowered).find(); }

}  // namespace lisse

#include "jit/watched.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/elements_text.h"
#include "base/format.h"
#include "base/scopes.h"
#include "base/watch.h"
#include "ir/sharded.h"
#include "ir/stage.h"
#include "lisse/debug.h"
#include "transforms/control/primitives.h"

namespace lisse {
namespace {

constexpr int64_t kNowhere = -1;

// A float is infinite if its magnitude has exactly the bits of `infinity`, and a NaN if it has more.
template <class Bits>
int64_t first_in(const std::byte* data, size_t bytes, Bits infinity, bool nan) {
  for (size_t i = 0; i < bytes / sizeof(Bits); ++i) {
    Bits bits;
    std::memcpy(&bits, data + i * sizeof(Bits), sizeof(Bits));
    bits &= static_cast<Bits>(~Bits{0}) >> 1;
    if (nan ? bits > infinity : bits == infinity) return static_cast<int64_t>(i);
  }
  return kNowhere;
}

const std::byte* bytes_of(const Array& array) { return static_cast<const std::byte*>(array.data()); }

// The offset of the first NaN, or else of the first infinity.
int64_t first_fault(const Array& array, bool nan) {
  const DType dtype = array.dtype();
  if (!is_inexact(dtype)) return kNowhere;
  const size_t parts = is_complex(dtype) ? 2 : 1, width = itemsize(dtype) / parts, bytes = array.type().nbytes();
  const std::byte* data = bytes_of(array);
  const int64_t at = width == 8   ? first_in<uint64_t>(data, bytes, uint64_t{0x7ff} << 52, nan)
                     : width == 4 ? first_in<uint32_t>(data, bytes, 0x7f800000, nan)
                                  : first_in<uint16_t>(data, bytes, dtype == float16 ? 0x7c00 : 0x7f80, nan);
  return at == kNowhere ? at : at / static_cast<int64_t>(parts);
}

// "f32[3], from -1 to 2, with 1 infinite"
std::string summary_of(const Array& array) {
  const int64_t size = array.size().value();
  if (size == 0 || is_complex(array.dtype()) || array.dtype() == DType::key) return to_string(array.type());
  double least = INFINITY, most = -INFINITY;
  int64_t nans = 0, infinities = 0;
  for (int64_t i = 0; i < size; ++i) {
    const double value = Scalar::load(array.dtype(), bytes_of(array) + i * itemsize(array.dtype())).real();
    nans += std::isnan(value) ? 1 : 0;
    infinities += std::isinf(value) ? 1 : 0;
    if (!std::isfinite(value)) continue;
    least = std::min(least, value);
    most = std::max(most, value);
  }
  std::string text = to_string(array.type());
  if (least <= most) text += fmt::format(", from {:.6g} to {:.6g}", least, most);
  if (infinities > 0) text += fmt::format(", {} infinite", infinities);
  if (nans > 0) text += fmt::format(", {} NaN", nans);
  return text;
}

// Runs a graph an operation at a time, and follows each NaN, or each infinity, from where it is made. One that is
// masked on the way, as by `where`, is forgotten, so the blame falls on one that reaches the results.
class Search {
 public:
  struct Origin {
    int64_t order;
    std::string summary;
    ErrorNotes notes;
    bool was_given = false;  // it is in an argument or a constant
  };
  using OriginPtr = std::shared_ptr<const Origin>;
  struct Value {
    Array array;
    OriginPtr origin{};  // null if the array has no fault
  };
  using Values = std::vector<Value>;

  // With `only_made`, a fault that comes from an argument or a constant is let pass.
  Search(bool nan, bool only_made) : nan_(nan), only_made_(only_made), fault_(nan ? "a NaN" : "an infinity") {}

  void blame(const Graph& graph, Inputs arguments) {
    Values given;
    for (const Array& argument : arguments) given.push_back(from_outside(argument));
    const OriginPtr origin = earliest(run(graph, given));
    if (only_made_ && (origin == nullptr || origin->was_given)) return;
    if (origin != nullptr) throw FloatingPointError(origin->summary, origin->notes);
    throw FloatingPointError(
        fmt::format("a compiled function returned {}, but doesn't when run an operation at a time", fault_),
        {.hint = "fused code rounds differently, so look for a value at the edge of a function's domain or of its "
                 "dtype's range"});
  }

 private:
  static OriginPtr earliest(const Values& values) {
    OriginPtr first;
    for (const Value& value : values) {
      if (value.origin != nullptr && (first == nullptr || value.origin->order < first->order)) first = value.origin;
    }
    return first;
  }

  Value from_outside(const Array& array) {
    if (first_fault(array, nan_) == kNowhere) return {array};
    const std::string summary = fmt::format("a result holds {} that was already in an argument or a constant", fault_);
    return {array, std::make_shared<Origin>(Origin{INT64_MAX, summary, {.detail = summary_of(array)}, true})};
  }

  Values run(const Graph& graph, const Values& arguments) {
    std::vector<const Node*> last_use(graph.value_count());
    for (const Node& node : graph.nodes()) {
      for (const ValueId input : node.inputs) last_use[input] = &node;
    }
    for (const ValueId output : graph.outputs()) last_use[output] = nullptr;
    Values values(graph.value_count());
    const auto values_at = [&](Span<ValueId> ids) {
      Values found;
      for (const ValueId id : ids) found.push_back(values[id]);
      return found;
    };
    for (size_t i = 0; i < arguments.size(); ++i) values[graph.inputs()[i]] = arguments[i];
    for (const Node& node : graph.nodes()) {
      if (node.outputs.empty()) continue;  // an effect, which the first run has had
      Values results = run(node, values_at(node.inputs));
      for (size_t i = 0; i < results.size(); ++i) values[node.outputs[i]] = std::move(results[i]);
      for (const ValueId input : node.inputs) {
        if (last_use[input] == &node) values[input] = {};
      }
    }
    poll_interrupt();
    return values_at(graph.outputs());
  }

  Values run(const Node& node, const Values& in) {
    const Primitive& op = *node.op;
    Arrays arrays;
    for (const Value& value : in) arrays.push_back(value.array);
    if (const auto* call = op.as<Call>()) return run(*call->body(), in);
    if (const auto* inlined = op.as<InlinedPrimitive>()) {
      const LocationScope line(node.where);
      return run(*stage_closed([&](const Arrays& x) { return inlined->expand(x); }, types_of(arrays)), in);
    }
    if (const auto* cond = op.as<Cond>()) {
      const int64_t last = std::ssize(cond->branches()) - 1;
      return run(*cond->branches()[std::clamp<int64_t>(arrays[0].item<int64_t>(), 0, last)],
                 {in.begin() + 1, in.end()});
    }
    if (const auto* loop = op.as<While>()) return run_while(node, *loop, in);
    if (const auto* scan = op.as<Scan>(); scan != nullptr && scan->length() != 0) return run_scan(node, *scan, in);

    Values results;
    for (const Array& result : evaluate(node, arrays)) {
      const bool is_constant = op.lowering() == Lowering::kConstant;
      results.push_back(is_constant ? from_outside(result) : Value{result, origin_of(node, in, result)});
    }
    return results;
  }

  Values run_step(const Node& node, const Loop& loop, int64_t step, Values& state) {
    steps_.emplace_back(&node, step);
    Values results = run(*loop.body(), state);
    steps_.pop_back();
    std::copy_n(results.begin(), loop.carries(), &state[loop.consts()]);
    return results;
  }

  Values run_while(const Node& node, const While& loop, Values state) {
    for (int64_t step = 0; run(*loop.test(), state)[0].array.item<bool>(); ++step) run_step(node, loop, step, state);
    return {state.begin() + static_cast<ptrdiff_t>(loop.consts()), state.end()};
  }

  Values run_scan(const Node& node, const Scan& scan, const Values& in) {
    const Graph& body = *scan.body();
    const int64_t length = scan.length().value();
    const size_t first_slice = scan.consts() + scan.carries();
    std::vector<std::vector<std::byte>> stacks(body.outputs().size());
    Values state = in, results(stacks.size());
    for (int64_t i = 0; i < length; ++i) {
      const int64_t row = scan.reverse() ? length - 1 - i : i;
      for (size_t k = first_slice; k < in.size(); ++k) {
        const ArrayType& type = body.type(body.inputs()[k]);
        const Array slice = Array::from_bytes(type, bytes_of(in[k].array) + row * type.nbytes());
        state[k] = {slice, first_fault(slice, nan_) == kNowhere ? nullptr : in[k].origin};
      }
      const Values out = run_step(node, scan, row, state);
      std::copy_n(out.begin(), scan.carries(), results.begin());
      for (size_t k = scan.carries(); k < out.size(); ++k) {
        const size_t bytes = out[k].array.type().nbytes();
        stacks[k].resize(bytes * length);
        std::copy_n(bytes_of(out[k].array), bytes, stacks[k].data() + row * bytes);
        results[k].origin = earliest({results[k], out[k]});
      }
    }
    for (size_t k = scan.carries(); k < stacks.size(); ++k) {
      ArrayType type = body.type(body.outputs()[k]);
      type.shape.insert(type.shape.begin(), length);
      results[k].array = Array::from_bytes(type, stacks[k].data());
    }
    return results;
  }

  OriginPtr origin_of(const Node& node, const Values& in, const Array& result) {
    const int64_t at = first_fault(result, nan_);
    if (at == kNowhere) return nullptr;
    OriginPtr inherited = earliest(in);
    // One that was given is reported at the first operation that computes with it.
    if (inherited != nullptr && (only_made_ || !inherited->was_given || node.op->lowering() == Lowering::kView))
      return inherited;

    const bool is_elementwise = node.op->lowering() == Lowering::kPointwise;
    std::string detail = fmt::format("its result is {}", summary_of(result));
    if (result.ndim() > 0) detail += "; the first is at " + position_text(result.shape(), at);
    for (size_t i = 0; i < in.size(); ++i) {
      const Array& operand = in[i].array;
      detail += fmt::format("\n  operand {} is ", i);
      if (operand.ndim() == 0) {
        detail += fmt::format("{}, a {}", element_text(operand.dtype(), bytes_of(operand)), operand.type());
        continue;
      }
      detail += summary_of(operand);
      if (is_elementwise && operand.shape() == result.shape())
        detail += "; there it is " + element_text(operand.dtype(), bytes_of(operand) + at * itemsize(operand.dtype()));
    }
    for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
      detail += fmt::format("\n  in step {} of the {} at {}", step->second, step->first->op->name(),
                            to_string(step->first->where));
    }
    const std::string_view name = node.op->name();
    const std::string summary = inherited == nullptr
                                    ? fmt::format("{} made {}", name, fault_)
                                    : fmt::format("{} was given {} by an argument or a constant", name, fault_);
    return std::make_shared<Origin>(
        Origin{made_++, summary, {.detail = detail, .hint = hint_for(node, in), .where = node.where}});
  }

  std::string hint_for(const Node& node, const Values& in) const {
    if (unpack(node.where).is_backward) {
      return "this line's derivative is not finite for these inputs, and a later `where` doesn't hide that: make the "
             "input safe first, as in sqrt(where(ok, x, 1))";
    }
    const auto has_infinity = [](const Value& value) { return first_fault(value.array, false) != kNowhere; };
    if (nan_ && std::any_of(in.begin(), in.end(), has_infinity)) return "debug_infs finds where the infinity came from";
    if (nan_ || describe_transforms().empty()) return "";
    return "this may be part of the line's derivative. If so, make the input safe first, as in sqrt(where(ok, x, 1))";
  }

  bool nan_, only_made_;
  const char* fault_;
  int64_t made_ = 0;
  std::vector<std::pair<const Node*, int64_t>> steps_;  // the loops that are running
};

// Such a graph, like the broadcast of a fill value, can't have made anything.
bool only_rearranges(const Graph& graph) {
  return graph.nodes().size() == 1 && graph.nodes()[0].op->lowering() == Lowering::kView;
}

}  // namespace

Arrays run_watched(const Graph& graph, Inputs arguments, const std::function<Arrays()>& run) {
  const uint32_t wanted = watched();
  const NumbersUnwatched unwatched;
  // Second handles keep donated arguments whole, in case the graph must run again.
  Arrays kept;
  for (const Array& argument : arguments) kept.push_back(new_handle(argument));
  Arrays results = run();
  if (only_rearranges(graph)) return results;
  const auto search = [&](uint32_t watch, bool nan, bool only_made) {
    const auto is_faulty = [&](const Array& result) { return first_fault(result, nan) != kNowhere; };
    if ((wanted & watch) != 0 && std::any_of(results.begin(), results.end(), is_faulty))
      Search(nan, only_made).blame(graph, kept);
  };
  // Where there are both, the infinity most often came first.
  search(kWatchInfs, false, false);
  search(kWatchNans, true, false);
  // An infinity that the program wrote, as into a mask, is no fault.
  search(kWatchNans, false, true);
  return results;
}

}  // namespace lisse

#include "compiler/cpu/native_loop.h"

#include <xxhash.h>

#include <algorithm>

#include "base/format.h"
#include "compiler/compile.h"
#include "compiler/cpu/code_cache.h"
#include "compiler/cpu/llvm.h"
#include "compiler/cpu/make.h"
#include "compiler/cpu/unroller.h"
#include "ir/constant.h"
#include "ir/stored.h"
#include "loops/structural.h"
#include "runtime/native_loop_step.h"
#include "transforms/control/primitives.h"

namespace lisse::cpu {
namespace {

using Values = Emitter::Values;

// A larger carry or constant stays in memory, where changing one element doesn't move the rest.
constexpr int64_t kMostInRegisters = 64;
// Compiling this many takes some tens of milliseconds, which a scan of a few steps would hardly earn back.
constexpr int64_t kMostInstructions = 3000, kMostInstructionsIfShort = 750, kShortScan = 16;
constexpr int kParameters = 2;

bool fits_registers(const ArrayType& type) { return element_count(type.shape).value() <= kMostInRegisters; }

// A quick test that spares large bodies an attempt.
bool may_be_small(const Graph& body) {
  return std::none_of(body.nodes().begin(), body.nodes().end(), [&](const Node& node) {
    const Lowering lowering = node.op->lowering();
    return (lowering == Lowering::kPointwise || lowering == Lowering::kContraction) &&
           element_count(body.type(node.outputs[0]).shape).value() > kMostUnrolledElements;
  });
}

// The array for a nested graph, which may overwrite it only if `is_given` and nothing else needs it.
Held lent(const Held& array, bool is_given = false) {
  if (array.memory == nullptr) return array;
  const Memory memory{array.memory->base, array.memory->offset, is_given && array.can_overwrite()};
  return {array.type, array.lanes, std::make_shared<Memory>(memory)};
}

GraphPtr graph_of(const Node& node, const Helds& in, Types results) {
  const auto graph = std::make_shared<Graph>();
  ValueIds inputs;
  for (const Held& array : in) inputs.push_back(graph->add_input(array.type));
  graph->set_outputs(Span(graph->add_node(node.op, inputs, results, node.where).outputs).to_vector());
  return graph;
}

// Slice number `row` of a stack in memory.
Held slice_of(const Held& stack, const Value& row) {
  ArrayType type = stack.type;
  type.shape.erase(type.shape.begin());
  return held_at(type, {stack.address().as(uint8) + row * type.nbytes()});
}

// Arrays that outlive a trip of a loop, or a branch. Small ones pass in vectors, and each of the others has a home in
// memory.
class Passage {
 public:
  // `home_of` is asked for each large array.
  Passage(Types types, const std::function<Held(size_t)>& home_of) {
    for (const ArrayType& type : types) homes_.push_back(fits_registers(type) ? Held{type} : home_of(homes_.size()));
  }

  Values vectors(Span<Held> arrays) const {
    Values all;
    for (size_t i = 0; i < homes_.size(); ++i) {
      if (homes_[i].memory != nullptr) continue;
      for (const Value& vector : as_vectors(lanes_of(arrays[i]))) all.push_back(vector);
    }
    return all;
  }

  // Everything is read before anything is written, since arrays may exchange homes.
  Values send(Span<Held> arrays) const {
    Values small = vectors(arrays);
    std::vector<std::pair<size_t, Lanes>> moves;
    for (size_t i = 0; i < homes_.size(); ++i) {
      const Memory *home = homes_[i].memory.get(), *now = arrays[i].memory.get();
      const bool is_home =
          now != nullptr && home != nullptr && now->base.ref == home->base.ref && now->offset == home->offset;
      if (home != nullptr && !is_home) moves.emplace_back(i, lanes_of(arrays[i]));
    }
    for (const auto& [i, lanes] : moves) store(homes_[i], lanes);
    return small;
  }

  Helds receive(const Values& vectors, bool may_overwrite = true) const {
    const Lanes lanes = lanes_of(vectors);
    auto next = lanes.begin();
    Helds arrays;
    for (const Held& home : homes_) {
      arrays.push_back(lent(home, may_overwrite));
      if (home.memory != nullptr) continue;
      arrays.back().lanes.assign(next, next + home.size());
      next += home.size();
    }
    return arrays;
  }

 private:
  Helds homes_;
};

class NativeEmitter {
 public:
  NativeEmitter(Emitter& emitter, const Loop& loop, Types in, Simplify simplify)
      : emitter_(emitter),
        loop_(loop),
        operands_(in),
        results_(loop.infer(in)),
        simplify_(simplify),
        unroller_(emitter, array_pointer(in.size() + results_.size()), most_instructions(loop)) {}

  // Returns the constants and the copies.
  NativeLoop emit() {
    Helds in, out;
    for (const ArrayType& type : operands_) in.push_back(held_at(type, {array_pointer(in.size())}));
    for (const ArrayType& type : results_)
      out.push_back(held_at(type, {array_pointer(in.size() + out.size()), 0, true}));
    for (size_t i = 0, operand = loop_.consts(); i < loop_.carries(); ++i, ++operand) {
      if (fits_registers(results_[i])) continue;
      native_.copies.push_back({operand, in.size() + i, static_cast<size_t>(results_[i].nbytes())});
      in[operand] = lent(out[i], true);
    }
    const Value length = field(offsetof(NativeRun, length)).load();
    emitter_.end_prologue();
    const Helds carry = emit_loop(loop_, std::move(in), Span(out).from(loop_.carries()), length);
    for (size_t i = 0; i < carry.size(); ++i) {
      if (fits_registers(results_[i])) store(out[i], carry[i].lanes);
    }
    unroller_.check_length();
    return std::move(native_);
  }

  size_t scratch_bytes() const { return unroller_.scratch_bytes(); }
  // What each of the loop's routines must do.
  const std::vector<GraphPtr>& calls() const { return calls_; }

 private:
  static int64_t most_instructions(const Loop& loop) {
    const auto* scan = loop.as<Scan>();
    return scan != nullptr && scan->length().value() < kShortScan ? kMostInstructionsIfShort : kMostInstructions;
  }

  Pointer array_pointer(size_t number) const { return (emitter_.parameter(0, int64) + number).load_pointer(uint8); }
  Pointer field(size_t offset) const { return (emitter_.parameter(1, uint8) + offset).as(int64); }

  // ---- Graphs

  Helds emit_graph(const GraphPtr& traced, Helds in) {
    if (!may_be_small(*traced)) throw CannotUnroll();
    const GraphPtr graph = simplify_(traced);
    std::vector<int> uses(graph->value_count());
    for (const ValueId output : graph->outputs()) ++uses[output];
    for (const Node& node : graph->nodes()) {
      for (const ValueId input : node.inputs) ++uses[input];
    }
    // A value is let go at its last use, which may then overwrite it.
    Helds values(graph->value_count());
    const auto define = [&](Span<ValueId> ids, Helds arrays) {
      for (size_t i = 0; i < ids.size(); ++i) {
        if (uses[ids[i]] > 0) values[ids[i]] = std::move(arrays[i]);
      }
    };
    const auto use = [&](Span<ValueId> ids) {
      Helds arrays;
      for (const ValueId id : ids) arrays.push_back(--uses[id] == 0 ? std::move(values[id]) : values[id]);
      return arrays;
    };
    define(graph->inputs(), std::move(in));
    for (const Node& node : graph->nodes())
      define(node.outputs, emit_node(node, use(node.inputs), graph->types(node.outputs)));
    return use(graph->outputs());
  }

  Helds emit_node(const Node& node, Helds in, Types results) {
    if (const auto* constant = node.op->as<Constant>()) return {emit_constant(constant->value())};
    if (const auto* cond = node.op->as<Cond>()) return emit_cond(*cond, std::move(in), results);
    if (node.op->lowering() != Lowering::kHost) return unroller_.compute(*node.op, std::move(in), results);
    const auto* loop = node.op->as<Loop>();
    Helds made;
    for (const ArrayType& type : results.from(loop != nullptr ? loop->carries() : 0))
      made.push_back(unroller_.new_array(type));
    if (loop == nullptr) {
      emit_host_call(node, in, made);
      calls_.push_back(graph_of(node, in, results));
      return made;
    }
    const auto* scan = loop->as<Scan>();
    Helds out = emit_loop(*loop, std::move(in), made, emitter_.constant(scan != nullptr ? scan->length().value() : 0));
    out.insert(out.end(), made.begin(), made.end());
    return out;
  }

  // As in kernels, only the commonest numbers are compiled in.
  Held emit_constant(const Array& value) {
    if (value.ndim() == 0 && is_structural(Scalar::load(value.dtype(), value.data())))
      return {value.type(), {{emitter_.constant_from_bits(value.data(), value.dtype())}}};
    Held array;
    emitter_.in_prologue([&] {
      const Pointer table = field(offsetof(NativeRun, constants)).load_pointer(int64);
      array = loaded_if_small(held_at(value.type(), {(table + native_.constants.size()).load_pointer(uint8)}));
    });
    native_.constants.push_back(buffer_of(value));
    return array;
  }

  static Held loaded_if_small(Held array) {
    if (fits_registers(array.type)) array.lanes = lanes_of(array);
    return array;
  }

  // ---- Branches and loops

  // The first branch chooses where large results live, and the others follow it.
  Helds emit_cond(const Cond& cond, Helds in, Types results) {
    const Value index = convert(as_vector(lanes_of(in[0])), int32);
    Values vectors;
    for (const ArrayType& type : results) {
      if (!fits_registers(type)) continue;
      const Lanes zeros(element_count(type.shape).value(), {emitter_.constant(0, type.dtype)});
      for (const Value& vector : as_vectors(zeros)) vectors.push_back(vector);
    }
    std::optional<Passage> passage;
    const int64_t last = std::ssize(cond.branches()) - 1;
    const Value chosen = lesser(greater(index, 0), last);
    for (int64_t number = 0; number <= last; ++number) {
      const auto branch = [&] {
        Helds operands;
        for (const Held& operand : Span(in).from(1)) operands.push_back(lent(operand, true));
        Helds out = emit_graph(cond.branches()[number], std::move(operands));
        const auto home_of = [&](size_t i) {
          return out[i].can_overwrite() ? lent(out[i], true) : unroller_.new_array(results[i]);
        };
        if (!passage) passage.emplace(results, home_of);
        return passage->send(out);
      };
      vectors = emitter_.branch(chosen == number, branch, vectors);
    }
    return passage->receive(vectors);
  }

  // Returns the last carry. A scan fills `stacks`.
  Helds emit_loop(const Loop& loop, Helds in, Span<Held> stacks, const Value& length) {
    const size_t consts = loop.consts(), carries = loop.carries();
    const Graph& body = *loop.body();
    const Passage passage(body.types(Span(body.outputs()).first(carries)),
                          [&](size_t i) { return unroller_.owned(std::move(in[consts + i])); });
    const Values start = passage.vectors(Span(in).from(consts));
    for (size_t i = 0; i < consts; ++i) in[i] = loaded_if_small(lent(in[i]));
    for (size_t i = consts + carries; i < in.size(); ++i) in[i] = unroller_.in_memory(std::move(in[i]));

    const auto arguments = [&](const Values& state, bool may_overwrite) {
      Helds all = Span(in).first(consts).to_vector();
      for (Held& array : passage.receive(state, may_overwrite)) all.push_back(std::move(array));
      return all;
    };
    if (const auto* open_ended = loop.as<While>()) {
      const auto test = [&](const Values& state) {
        return as_vector(lanes_of(emit_graph(open_ended->test(), arguments(state, false))[0]));
      };
      return passage.receive(emitter_.loop_while(start, test, [&](const Values& state) {
        count_trip();
        return passage.send(emit_graph(loop.body(), arguments(state, true)));
      }));
    }
    return passage.receive(emitter_.loop(0, length, 1, start, [&](const Value& trip, const Values& state) {
      count_trip();
      const Value row = loop.as<Scan>()->reverse() ? length - 1 - trip : trip;
      Helds all = arguments(state, true);
      for (const Held& stack : Span(in).from(consts + carries)) all.push_back(slice_of(stack, row));
      const Helds out = emit_graph(loop.body(), std::move(all));
      for (size_t i = 0; i < stacks.size(); ++i) store(slice_of(stacks[i], row), lanes_of(out[carries + i]));
      return passage.send(out);
    }));
  }

  // ---- Calls back to the runtime

  void count_trip() {
    const Pointer counter = field(offsetof(NativeRun, trips_left));
    const Value left = counter.load() - 1;
    counter.store(left);
    rarely(left == 0, [&] { call_runtime(NativeRun::kPoll, counter); });
  }

  void emit_host_call(const Node& node, const Helds& in, const Helds& out) {
    const auto call = [&] {
      Pointer table = unroller_.new_array({int64, {std::ssize(in) + std::ssize(out) + 1}}).address(), entry = table;
      for (const Helds* arrays : {&in, &out}) {
        for (const Held& array : *arrays)
          std::exchange(entry, entry + 1).store_pointer(unroller_.in_memory(array).address());
      }
      entry.store_pointer(field(offsetof(NativeRun, scratch)).load_pointer(uint8));
      call_runtime(std::ssize(calls_), table);
    };
    if (node.op->name() != "check") return call();
    Value failed = emitter_.constant(false, bool_);
    for (const Value& vector : as_vectors(lanes_of(in[0]))) failed = failed | any_lane(vector);
    rarely(failed, call);
  }

  void rarely(const Value& condition, const std::function<void()>& then) {
    emitter_.when(condition, then, Emitter::Odds::kRare);
  }

  void call_runtime(int64_t routine, const Pointer& arrays) {
    const Pointer function = field(offsetof(NativeRun, call)).load_pointer(uint8);
    const Value succeeded = function.call(uint8, {field(0).ref, emitter_.constant(routine).ref, arrays.ref});
    emitter_.return_if(succeeded == 0);
  }

  Emitter& emitter_;
  const Loop& loop_;
  Types operands_;
  std::vector<ArrayType> results_;
  Simplify simplify_;
  Unroller unroller_;
  NativeLoop native_;
  std::vector<GraphPtr> calls_;
};

}  // namespace

// Generating the IR is quick beside compiling it, so a trial does it all: it finds whether the loop is small enough,
// and its text is the key to the code.
std::optional<ControlStep> native_loop_step(const Loop& loop, Types in, Simplify simplify) {
  if (!may_be_small(*loop.body())) return std::nullopt;
  Emitter trial(host_target(), "native_loop", kParameters);
  NativeEmitter generator(trial, loop, in, simplify);
  NativeLoop native;
  try {
    native = generator.emit();
  } catch (const CannotUnroll&) {
    return std::nullopt;
  }
  trial.finish();
  const std::string text = ir_text(trial);
  const XXH128_hash_t digest = XXH3_128bits(text.data(), text.size());
  const CodeRequest request{fmt::format("native_loop {:016x}{:016x}", digest.high64, digest.low64), kParameters,
                            [&](Emitter& emitter) { NativeEmitter(emitter, loop, in, simplify).emit(); }};
  if (Dump dump("native_loop"); dump.is_on()) dump_code(request, "loop", dump);
  native.code = find_code({request})[0];
  if (const auto* scan = loop.as<Scan>()) native.length = scan->length().value();
  const double work = static_cast<double>(trial.instruction_count()) * static_cast<double>(native.length);
  ControlStep step{{}, generator.scratch_bytes(), std::max(work, kLeastLoopWork)};
  step.is_native = true;
  native.scratch_array = in.size() + loop.body()->outputs().size();
  native.scratch_offset = generator.scratch_bytes();
  for (const GraphPtr& graph : generator.calls()) {
    const ControlStep call = make<call_step>(std::make_shared<Executable>(compile_part(graph, {}, "host_call")));
    native.routines.push_back(call.routine);
    step.scratch_bytes = std::max(step.scratch_bytes, native.scratch_offset + call.scratch_bytes);
  }
  step.routine = make<native_loop_routine>(std::move(native));
  for (size_t i = 0; i < loop.carries(); ++i) step.in_place.emplace_back(loop.consts() + i, in.size() + i);
  return step;
}

}  // namespace lisse::cpu

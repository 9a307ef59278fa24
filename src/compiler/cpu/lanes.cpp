#include "compiler/cpu/lanes.h"

#include <algorithm>
#include <unordered_map>

#include "base/array_types.h"
#include "compiler/cpu/scalar_ops.h"

namespace lisse::cpu {
namespace {

bool is_constant(const Value& x) { return LLVMIsConstant(x.ref) != 0; }

size_t vector_length(const Emitter& emitter) { return emitter.target().lanes(); }

Span<Lane> chunk_at(Span<Lane> lanes, size_t first) {
  return lanes.from(first).first(std::min(vector_length(*lanes[0].vector.emitter), lanes.size() - first));
}

// How many offsets from `first` on rise by one and fit in a vector.
size_t run_at(const Pointer& base, Span<int64_t> offsets, size_t first) {
  const size_t most = std::min(vector_length(*base.emitter), offsets.size() - first);
  size_t length = 1;
  while (length < most && offsets[first + length] == offsets[first + length - 1] + 1) ++length;
  return length;
}

// A vector that has those of `wanted` that come from `source` in their places.
Value moved_into_place(const Value& source, Span<Lane> wanted) {
  if (source.lanes == 1) return splat(source, static_cast<int>(wanted.size()));
  std::vector<int> picks(wanted.size(), kAnyLane);
  bool is_in_place = static_cast<size_t>(source.lanes) == wanted.size();
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (wanted[i].vector.ref != source.ref) continue;
    picks[i] = wanted[i].number;
    is_in_place = is_in_place && picks[i] == static_cast<int>(i);
  }
  return is_in_place ? source : pick_lanes(source, source, picks);
}

}  // namespace

Lanes lanes_of(Span<Value> vectors) {
  Lanes lanes;
  for (const Value& vector : vectors) {
    for (int number = 0; number < vector.lanes; ++number)
      lanes.push_back(is_constant(vector) ? Lane{extract_lane(vector, number)} : Lane{vector, number});
  }
  return lanes;
}

std::optional<int64_t> known_value(const Lane& lane) {
  const Value& x = lane.vector;
  if (LLVMIsAConstantInt(x.ref) == nullptr || (x.dtype != bool_ && !is_integer(x.dtype))) return std::nullopt;
  return is_signed(x.dtype) ? LLVMConstIntGetSExtValue(x.ref) : static_cast<int64_t>(LLVMConstIntGetZExtValue(x.ref));
}

bool is_uniform(Span<Lane> lanes) {
  return std::all_of(lanes.begin(), lanes.end(), [&](const Lane& lane) { return lane == lanes[0]; });
}

Value as_vector(Span<Lane> lanes) {
  const auto count = static_cast<int>(lanes.size());
  Value result = lanes[0].vector;
  if (count == 1) return extract_lane(result, lanes[0].number);
  if (std::all_of(lanes.begin(), lanes.end(), [](const Lane& lane) { return is_constant(lane.vector); })) {
    std::vector<LLVMValueRef> elements;
    for (const Lane& lane : lanes) elements.push_back(lane.vector.ref);
    return {result.emitter, LLVMConstVector(elements.data(), count), result.dtype, count};
  }
  // LLVM merges these shuffles, one for each source, into as few instructions as the target allows.
  result = moved_into_place(result, lanes);
  for (int next = 1; next < count; ++next) {
    const Value& source = lanes[next].vector;
    const auto is_from_source = [&](const Lane& lane) { return lane.vector.ref == source.ref; };
    if (std::any_of(lanes.begin(), lanes.begin() + next, is_from_source)) continue;
    std::vector<int> picks(count);
    for (int i = 0; i < count; ++i) picks[i] = is_from_source(lanes[i]) ? count + i : i;
    result = pick_lanes(result, moved_into_place(source, lanes), picks);
  }
  return result;
}

Emitter::Values as_vectors(Span<Lane> lanes) {
  Emitter::Values vectors;
  for (size_t first = 0; first < lanes.size(); first += vectors.back().lanes)
    vectors.push_back(as_vector(chunk_at(lanes, first)));
  return vectors;
}

Lanes apply_to_lanes(ScalarOp op, Span<Span<Lane>> operands, DType result) {
  const size_t count = operands[0].size();
  const bool is_same_everywhere = std::all_of(operands.begin(), operands.end(), is_uniform);
  Emitter::Values vectors;
  for (size_t first = 0; first < (is_same_everywhere ? 1 : count); first += vectors.back().lanes) {
    SmallVector<Value, 3> chunks;
    for (const Span<Lane> operand : operands)
      chunks.push_back(as_vector(is_same_everywhere ? operand.first(1) : chunk_at(operand, first)));
    vectors.push_back(emit_scalar_op(op, chunks, result));
  }
  return is_same_everywhere ? Lanes(count, {vectors[0]}) : lanes_of(vectors);
}

// Folding the far half onto the near one keeps whole vectors together for as long as possible.
Lanes reduce_lanes(ScalarOp op, Lanes lanes, int64_t length, int64_t inner) {
  const int64_t outer = std::ssize(lanes) / (length * inner);
  for (; length > 1; length -= length / 2) {
    const int64_t half = length / 2 * inner, whole = length * inner;
    Lanes near, far, folded;
    for (auto block = lanes.begin(); block != lanes.end(); block += whole) {
      near.insert(near.end(), block, block + half);
      far.insert(far.end(), block + half, block + 2 * half);
    }
    const Lanes combined = apply_to_lanes(op, {near, far}, lanes[0].vector.dtype);
    for (int64_t block = 0; block < outer; ++block) {
      folded.insert(folded.end(), combined.begin() + block * half, combined.begin() + (block + 1) * half);
      folded.insert(folded.end(), lanes.begin() + block * whole + 2 * half, lanes.begin() + (block + 1) * whole);
    }
    lanes = std::move(folded);
  }
  return lanes;
}

Lanes load_lanes(const Pointer& base, Span<int64_t> offsets) {
  Lanes lanes;
  std::unordered_map<int64_t, Lane> loaded;
  for (size_t i = 0; i < offsets.size(); ++i) {
    if (!loaded.contains(offsets[i])) {
      const Value run = (base + offsets[i]).load(static_cast<int>(run_at(base, offsets, i)));
      for (int number = 0; number < run.lanes; ++number)
        loaded.insert_or_assign(offsets[i] + number, Lane{run, number});
    }
    lanes.push_back(loaded.at(offsets[i]));
  }
  return lanes;
}

void store_lanes(const Pointer& base, Span<int64_t> offsets, Span<Lane> lanes) {
  for (size_t first = 0, length = 0; first < lanes.size(); first += length) {
    length = run_at(base, offsets, first);
    (base + offsets[first]).store(as_vector(lanes.from(first).first(length)));
  }
}

}  // namespace lisse::cpu

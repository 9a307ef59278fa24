// Recipes: an executable as data, from which a library that was compiled ahead of time makes its steps again.
//
// A recipe is the number of one of kMakers and then its arguments. The library is linked with the runtime of the build
// that wrote its recipes, so they are no stored format. One `transfer` for each type both writes and reads it.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "runtime/attention_step.h"
#include "runtime/checks.h"
#include "runtime/control_steps.h"
#include "runtime/matmul_step.h"
#include "runtime/native_loop_step.h"
#include "runtime/projection_step.h"
#include "runtime/sorting.h"

namespace lisse::recipes {

using Routine = std::function<void(std::byte* const*)>;

template <class Functor>
Routine as_routine(Functor functor) {
  return functor;
}

// Each gives a Step, a ControlStep or a Routine.
inline constexpr auto kMakers = std::make_tuple(
    loop_step, matmul_step, attention_step, projection_step, copy_step, host_step, call_step, cond_step, while_step,
    scan_step, native_loop_routine, as_routine<CheckRoutine>, as_routine<AssertRoutine>, as_routine<SortRoutine>);

template <class Result, class... Parameters>
std::tuple<std::decay_t<Parameters>...> arguments_of(Result (*)(Parameters...));

// A writer leaves each value as it is, and a reader fills it in.
class Channel {
 public:
  virtual ~Channel() = default;
  virtual void bytes(void* data, size_t size) = 0;
  virtual void code(Code& code) = 0;
  virtual void buffer(Buffer& buffer) = 0;
  virtual void step(std::unique_ptr<const Step>& step) = 0;
  virtual void routine(Routine& routine) = 0;
};

template <class T>
  requires std::is_arithmetic_v<T> || std::is_enum_v<T> || std::is_same_v<T, Dim>
void transfer(Channel& channel, T& value) {
  channel.bytes(&value, sizeof(value));
}
inline void transfer(Channel& channel, Code& code) { channel.code(code); }
inline void transfer(Channel& channel, Buffer& buffer) { channel.buffer(buffer); }
inline void transfer(Channel& channel, Routine& routine) { channel.routine(routine); }
void transfer(Channel& channel, Location& where);
void transfer(Channel& channel, Walk& walk);
void transfer(Channel& channel, Executable::Instruction& instruction);
void transfer(Channel& channel, ExecutablePtr& executable);

template <class T>
  requires requires(T list) { list.begin(); }
void transfer(Channel& channel, T& list) {
  if constexpr (requires { list.resize(0); }) {
    size_t size = list.size();
    transfer(channel, size);
    list.resize(size);
  }
  for (auto& item : list) transfer(channel, item);
}

template <class T>
void transfer(Channel& channel, std::optional<T>& value) {
  bool is_present = value.has_value();
  transfer(channel, is_present);
  if (is_present) transfer(channel, value ? *value : value.emplace());
}

template <class... T>
void transfer_each(Channel& channel, T&... values) {
  (transfer(channel, values), ...);
}

template <class A, class B>
void transfer(Channel& channel, std::pair<A, B>& pair) {
  transfer_each(channel, pair.first, pair.second);
}

// A field that is added to the struct and not here stops the build.
#define LISSE_TRANSFER(Type, ...)                       \
  inline void transfer(Channel& channel, Type& value) { \
    auto& [__VA_ARGS__] = value;                        \
    transfer_each(channel, __VA_ARGS__);                \
  }

// NOLINTBEGIN(bugprone-macro-parentheses)
LISSE_TRANSFER(ArrayType, dtype, shape, weak)
LISSE_TRANSFER(Address, buffer, offset)
LISSE_TRANSFER(Executable::Result, type, bytes, donor)
LISSE_TRANSFER(Executable::Output, type, buffer)
LISSE_TRANSFER(Executable, arguments, constants, results, arena_bytes, instructions, outputs, kernels, work)
LISSE_TRANSFER(LoopCall, code, parameters)
LISSE_TRANSFER(TaskGrid, rows, columns, period, rows_per_task, columns_per_task, parts_are_columns, rows_together)
LISSE_TRANSFER(MatrixView, offset, batch, free, depth)
LISSE_TRANSFER(MatmulShape, batch, rows, columns, depth, lhs, rhs, element_bytes)
LISSE_TRANSFER(MatmulBlocking, tile_rows, tile_columns, depth, columns)
LISSE_TRANSFER(MatmulSchedule, row_scale, column_scale, prefetches)
LISSE_TRANSFER(BlockKernel, call, first_array, arrays)
LISSE_TRANSFER(MatmulPlan, shape, blocking, schedule, tile, pack_lhs, pack_rhs, rhs_array, result_array, lhs_producer,
               rhs_producer, epilogue, aligned_arrays, rhs_layout)
LISSE_TRANSFER(AttentionRules, behind, ahead, blind_is_nan)
LISSE_TRANSFER(AttentionView, array, offset, batch_strides, row_stride, column_stride)
LISSE_TRANSFER(ByRole<AttentionView>, items)
LISSE_TRANSFER(AttentionShape, dtype, query_is_narrow, batch, group, queries, keys, features, value_features, rules,
               views)
LISSE_TRANSFER(AttentionBlocking, tile_rows, tile_columns, by_query)
LISSE_TRANSFER(AttentionPlan, shape, blocking, code)
LISSE_TRANSFER(ProjectionShape, rows, columns, depth, dtype, bits, is_counted)
LISSE_TRANSFER(ProjectionPlan, shape, tile_rows, tile, round_row)
LISSE_TRANSFER(ScanLayout, consts, carries, slice_bytes, length, reverse)
LISSE_TRANSFER(NativeLoop::Copy, from, to, bytes)
LISSE_TRANSFER(NativeLoop, code, length, constants, routines, scratch_array, scratch_offset, copies)
LISSE_TRANSFER(CheckRoutine, kind, summary, hint, places, culprit, where)
LISSE_TRANSFER(AssertRoutine, message, batch_axes, types, where)
LISSE_TRANSFER(SortRoutine, keys, rows, length)
// NOLINTEND(bugprone-macro-parentheses)

#undef LISSE_TRANSFER

// The weights' file begins with this. Each array follows at the next multiple of kAlignment.
struct WeightsHeader {
  char magic[12] = "LisseWeight";
  uint32_t version = 1;
  uint64_t checksum = 0;  // XXH3 of each array in turn, seeded with the value so far
};

}  // namespace lisse::recipes

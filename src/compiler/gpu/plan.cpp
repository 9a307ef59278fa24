#include "compiler/gpu/plan.h"

#include <algorithm>

#include "base/error.h"
#include "compiler/gpu/library_calls.h"
#include "compiler/gpu/operands.h"
#include "compiler/gpu/passes.h"
#include "compiler/gpu/schedules.h"
#include "compiler/partition/exchange.h"
#include "primitives/reduce.h"
#include "primitives/windows.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/program.h"
#include "transforms/control/primitives.h"
#include "transforms/host_operation.h"

namespace lisse::gpu {
namespace {

bool is_row_reduction(const ExprNode& node) { return node.kind == ExprKind::kRowReduce; }
bool is_across_rows(const Store& store) { return store.across_rows.has_value(); }

// The launch's node whose operation is a T, or null.
template <class T>
const Node* node_with(const Launch& launch) {
  const auto found = std::find_if(launch.nodes.begin(), launch.nodes.end(),
                                  [](const Node* node) { return node->op->as<T>() != nullptr; });
  return found == launch.nodes.end() ? nullptr : *found;
}

// One thread notes the failure, unless an earlier check has. reduce_checks has left it one element to look at.
Call check_call(size_t number, DType culprit, const Properties& device) {
  Source source("check", false);
  const std::string failed = source.array(0), value = source.array(1), note = source.array(kVerdictArray);
  source.line("if (THREAD != 0 || !AT(u8, {}, 0) || AT(i64, {}, 0) != 0) return;", failed, note);
  source.line("AT(i64, {}, 0) = {};", note, source.number(static_cast<int64_t>(number) + 1));
  source.line("AT(i64, {}, 1) = (i64)AT({}, {}, 0);", note, type_of(culprit), value);
  return std::move(source).finish(1, device);
}

class Planner {
 public:
  Planner(const Graph& graph, Program program, Gpu& gpu, std::vector<Routine>& checks)
      : graph_(graph), gpu_(gpu), device_(gpu.properties()), checks_(checks), plan_{std::move(program), {}} {}

  Plan run() && {
    for (Launch& launch : std::exchange(plan_.program.launches, {})) {
      if (std::holds_alternative<LoopLaunch>(launch.work)) {
        add_loops(std::move(launch));
      } else if (std::holds_alternative<MatmulLaunch>(launch.work)) {
        add_matmul(std::move(launch));
      } else if (const auto* attention = std::get_if<AttentionLaunch>(&launch.work)) {
        const std::vector<Call> calls = attention_calls(attention->shape, setting_of(launch));
        plan_.add(std::move(launch), {calls});
      } else if (std::holds_alternative<HostLaunch>(launch.work)) {
        add_host(std::move(launch));
      } else {
        ensure(std::holds_alternative<CopyLaunch>(launch.work),
               "prepare_for_gpu leaves no launch that only the CPU has");
        const Routine copy = copy_routine(type_of_array(launch, 0).nbytes());
        plan_.add(std::move(launch), {.routine = copy});
      }
    }
    return std::move(plan_);
  }

 private:
  const ArrayType& type_of_array(const Launch& launch, size_t array) const {
    return plan_.program.tensors[launch.arrays[array]].type;
  }
  Setting setting_of(const Launch& launch) const { return {device_, plan_.sizes_of(launch.arrays)}; }

  int add_working_array(Launch& launch, int64_t size) {
    launch.arrays.push_back(plan_.new_tensor(uint64, size));
    return static_cast<int>(launch.arrays.size()) - 1;
  }

  void add_loops(Launch launch) {
    const auto& [kernel, grid] = std::get<LoopLaunch>(launch.work);
    if (const Node* node = node_with<Cumulative>(launch)) {
      const Shape& shape = graph_.type(node->outputs[0]).shape;
      const auto axis = shape.begin() + node->op->as<Cumulative>()->axis();
      const int64_t rows_in_run = element_count({axis + 1, shape.end()}) == 1 ? 0 : axis->value();
      const Call call = running_call(kernel, rows_in_run, setting_of(launch));
      return plan_.add(std::move(launch), {{call}});
    }
    if (const Node* node = node_with<Scatter>(launch)) {
      const Windows& windows = node->op->as<Scatter>()->windows();
      const Shape& starts = graph_.type(node->inputs[2]).shape;
      const bool may_collide = element_count({starts.begin() + windows.batch_axes, starts.end()}) != 1;
      if (may_collide) return add_scatter(std::move(launch), element_count(windows.sizes) != 1);
    }
    if (std::ranges::any_of(kernel.exprs, is_row_reduction) && std::ranges::any_of(kernel.stores, is_across_rows))
      return add_rows_then_columns(launch);
    plan_.add_loops(launch, kernel, grid, launch.arrays, device_);
  }

  // Threads can't lie both along the rows and down the columns. So a first kernel leaves the rows' totals to a second.
  void add_rows_then_columns(const Launch& launch) {
    const auto& [kernel, grid] = std::get<LoopLaunch>(launch.work);
    Kernel rows = kernel, columns = kernel;
    std::erase_if(rows.stores, is_across_rows);
    std::erase_if(columns.stores, std::not_fn(is_across_rows));
    const ExprId row = add_offset(rows, 0, kernel.row_axes);
    add_offset(columns, 0, kernel.row_axes);

    std::vector<TensorId> arrays = launch.arrays;
    Mask is_needed(kernel.exprs.size());
    for (const Store& store : columns.stores) is_needed[store.value] = true;
    for (auto id = static_cast<ExprId>(kernel.exprs.size()); id-- > 0;) {
      const ExprNode& node = kernel.exprs[id];
      if (!is_needed[id]) continue;
      if (!is_row_reduction(node)) {
        for (const ExprId operand : node.operands) is_needed[operand] = true;
        continue;
      }
      const auto buffer = static_cast<int32_t>(arrays.size());
      arrays.push_back(plan_.new_tensor(node.dtype, kernel.rows()));
      rows.stores.push_back({buffer, row, id});
      columns.exprs[id] = {.kind = ExprKind::kLoad, .dtype = node.dtype, .slot = buffer, .operands = {row}};
    }
    plan_.add_loops(launch, std::move(rows), grid, arrays, device_);
    Launch second = launch;
    second.description.flops = 0;
    plan_.add_loops(second, std::move(columns), grid, arrays, device_);
  }

  // Windows that may overlap in part are sorted element by element, and others row by row.
  void add_scatter(Launch launch, bool may_overlap_in_part) {
    Kernel kernel = std::get<LoopLaunch>(launch.work).kernel;
    if (may_overlap_in_part) kernel.row_axes = static_cast<int>(kernel.extents.size());
    const auto working = [&] { return add_working_array(launch, kernel.rows()); };
    const SortArrays arrays{{working()}, working(), working(), working(), working()};
    const std::vector<Call> calls = scatter_calls(kernel, arrays, setting_of(launch));
    launch.work = HostLaunch{"scatter", {}};
    plan_.add(std::move(launch), {calls});
  }

  void add_matmul(Launch launch) {
    if (add_library_product(launch, gpu_, plan_)) return;
    const Call call = matmul_call(std::get<MatmulLaunch>(launch.work), setting_of(launch));
    plan_.add(std::move(launch), {{call}});
  }

  void add_sort(Launch launch) {
    const ArrayType keys = type_of_array(launch, 0);
    const int64_t size = element_count(keys.shape).value(), length = keys.shape.back().value();
    const int order = static_cast<int>(launch.arrays.size()) - 1;
    const auto working = [&] { return add_working_array(launch, size); };
    SortArrays arrays{{}, order, working(), working(), working()};
    for (int key = 0; key < order; ++key) arrays.keys.push_back(key);
    const std::vector<Call> calls = sort_calls(arrays, size / length, length, setting_of(launch));
    plan_.add(std::move(launch), {calls});
  }

  void add_host(Launch launch) {
    const Node& node = *launch.nodes.back();
    const Routine routine = std::get<HostLaunch>(launch.work).routine;
    if (node.op->name() == "sort_order" && node.op->as<HostOperation>() == nullptr) return add_sort(std::move(launch));
    if (is_index_check(*node.op)) {
      const Call call = check_call(checks_.size(), type_of_array(launch, 1).dtype, device_);
      checks_.push_back(routine);
      return plan_.add(std::move(launch), {{call}});
    }
    if (const auto* library = node.op->as<LibraryCall>()) {
      add_working_array(launch, library->workspace_bytes() / 8 + 1);
      return plan_.add(std::move(launch), {.routine = library_routine(routine)});
    }
    // These routines were made for the device's memory.
    if (node.op->as<ControlFlow>() != nullptr || node.op->as<partitioner::ExchangeOp>() != nullptr)
      return plan_.add(std::move(launch), {.routine = routine, .waits = !is_short_scan(*node.op)});

    std::vector<size_t> bytes;
    for (size_t i = 0; i < launch.arrays.size(); ++i) bytes.push_back(type_of_array(launch, i).nbytes());
    launch.description.kind += " on the host";
    plan_.add(std::move(launch), {.routine = staged_routine(routine, bytes, node.inputs.size()), .waits = true});
  }

  // A longer one is left out of recordings, which hold every kernel of every trip.
  static bool is_short_scan(const Primitive& op) {
    constexpr int64_t kMostTrips = 256;
    return op.as<Scan>() != nullptr && op.as<Scan>()->length().value() <= kMostTrips;
  }

  const Graph& graph_;
  Gpu& gpu_;
  const Properties& device_;
  std::vector<Routine>& checks_;
  Plan plan_;
};

}  // namespace

TensorId Plan::new_tensor(DType dtype, int64_t size) {
  program.tensors.push_back({{dtype, {size}}});
  return static_cast<TensorId>(program.tensors.size() - 1);
}

void Plan::add_loops(const Launch& like, Kernel kernel, const TaskGrid& grid, const std::vector<TensorId>& arrays,
                     const Properties& device) {
  keep_needed(std::exchange(kernel.exprs, {}), kernel);
  std::vector<TensorId> used;
  const auto renumber = [&](int32_t& buffer) {
    auto found = std::find(used.begin(), used.end(), arrays[buffer]);
    if (found == used.end()) found = used.insert(found, arrays[buffer]);
    buffer = static_cast<int32_t>(found - used.begin());
  };
  for (ExprNode& node : kernel.exprs) {
    if (node.kind == ExprKind::kLoad) renumber(node.slot);
  }
  for (Store& store : kernel.stores) renumber(store.buffer);

  const Setting setting{device, sizes_of(used)};
  const Call call = std::ranges::any_of(kernel.stores, is_across_rows)    ? columns_call(kernel, grid, setting)
                    : std::ranges::any_of(kernel.exprs, is_row_reduction) ? rows_call(kernel, grid, setting)
                                                                          : map_call(kernel, setting);
  add({LoopLaunch{std::move(kernel), grid}, std::move(used), like.description, like.nodes}, {{call}});
}

void Plan::add(Launch launch, Work own) {
  program.launches.push_back(std::move(launch));
  work.push_back(std::move(own));
}

Ints Plan::sizes_of(const std::vector<TensorId>& arrays) const {
  Ints sizes;
  for (const TensorId array : arrays) sizes.push_back(element_count(program.tensors[array].type.shape).value());
  return sizes;
}

Plan plan_launches(const Graph& graph, Program program, Gpu& gpu, std::vector<Routine>& checks) {
  return Planner(graph, std::move(program), gpu, checks).run();
}

}  // namespace lisse::gpu

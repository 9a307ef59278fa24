#include "compiler/cpu/schedule.h"

#include <algorithm>

#include "base/integers.h"

namespace lisse::cpu {
namespace {

// Computing again what costs no more than this is as quick as saving and restoring it.
constexpr int kRecomputeCost = 7;
// This many reductions fill the registers, and this many streams of one array keep memory busy with no prefetching.
constexpr size_t kManyStreams = 8;
// Each adds to the code, and to what must stay in cache.
constexpr size_t kMostBands = 3;

// What an expression costs in a later sweep, if nothing under it is saved.
std::vector<int> recompute_costs(const Kernel& kernel, const Schedule& schedule) {
  std::vector<int> costs(kernel.exprs.size(), 0);
  for (size_t id = 0; id < costs.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    if (schedule.level[id] != schedule.vector_level) continue;
    int cost = node.kind == ExprKind::kScalar ? cost_of(node.op) : node.kind == ExprKind::kLoad ? 1 : 0;
    if (node.kind == ExprKind::kQuotient) cost = kRecomputeCost + 1;
    for (const ExprId operand : node.operands) cost += costs[operand];
    costs[id] = std::min(cost, kRecomputeCost + 1);
  }
  return costs;
}

// Independent vectors hide the latency of a reduction's chain, or of a polynomial's. A long body already has enough
// to do, and repeating it would only slow compilation.
int registers_for(const Sweep& sweep) {
  constexpr int kPolynomialCost = 16, kShortCost = 64, kLongCost = 256;
  if (sweep.reductions.empty() && sweep.cost >= kPolynomialCost && sweep.cost <= kShortCost) return 4;
  return sweep.cost <= kLongCost && sweep.reductions.size() < kManyStreams ? 2 : 1;
}

// Sweeps that work in cache would leave memory idle, so the streams are shared among them by how long each takes.
void share_prefetches(const Kernel& kernel, std::vector<Sweep>& sweeps) {
  const auto add = [&](const Stream& stream) {
    const ExprNode& sum = kernel.exprs[stream.offset];
    if (sweeps.empty() || sum.operands.size() != kernel.extents.size()) return;  // a broadcast stays in cache
    for (size_t i = 0; i < sum.operands.size(); ++i) {
      const ExprNode& term = kernel.exprs[sum.operands[i]];
      if (term.kind != ExprKind::kAxis || (term.slot + 1 == std::ssize(kernel.extents) && sum.numbers[i] != 1)) return;
    }
    const auto spare_time = [](const Sweep& sweep) {
      return (sweep.cost + 4.0) / static_cast<double>(sweep.prefetched.size() + 1);
    };
    std::max_element(sweeps.begin(), sweeps.end(), [&](const Sweep& a, const Sweep& b) {
      return spare_time(a) < spare_time(b);
    })->prefetched.push_back(stream);
  };
  const auto loads_of = [&](int buffer) {
    const auto is_load = [&](const ExprNode& node) { return node.kind == ExprKind::kLoad && node.slot == buffer; };
    return static_cast<size_t>(std::count_if(kernel.exprs.begin(), kernel.exprs.end(), is_load));
  };
  for (const ExprNode& node : kernel.exprs) {
    if (node.kind == ExprKind::kLoad && loads_of(node.slot) < kManyStreams)
      add({node.slot, node.operands[0], node.dtype});
  }
  for (const Store& store : kernel.stores) {
    if (!store.across_rows && !kernel.streams) add({store.buffer, store.offset, kernel.exprs[store.value].dtype});
  }
}

class SweepPlanner {
 public:
  SweepPlanner(const Kernel& kernel, Schedule& schedule)
      : kernel_(kernel),
        schedule_(schedule),
        costs_(recompute_costs(kernel, schedule)),
        first_sweep_(costs_.size(), -1) {}

  // Adds the next sweep, which needs the expressions marked in `needed`.
  void add(Sweep sweep, std::vector<bool> needed) {
    const auto number = static_cast<int>(schedule_.sweeps.size());
    for (auto id = static_cast<ExprId>(needed.size()); id-- > 0;) {
      if (!needed[id] || schedule_.level[id] < kFirstInnerLevel) continue;
      if (is_worth_saving(id)) {
        sweep.restored.push_back(id);
        save(id);
        continue;
      }
      sweep.exprs.push_back(id);
      if (kernel_.exprs[id].kind == ExprKind::kScalar) sweep.cost += cost_of(kernel_.exprs[id].op);
      if (first_sweep_[id] < 0) first_sweep_[id] = number;
      for (const ExprId operand : kernel_.exprs[id].operands) needed[operand] = true;
    }
    std::reverse(sweep.exprs.begin(), sweep.exprs.end());
    sweep.registers = registers_for(sweep);
    schedule_.sweeps.push_back(std::move(sweep));
  }

 private:
  bool is_worth_saving(ExprId id) const {
    const ExprNode& node = kernel_.exprs[id];
    return first_sweep_[id] >= 0 && costs_[id] > kRecomputeCost && node.kind != ExprKind::kAffine &&
           static_cast<int64_t>(itemsize(node.dtype)) <= kScratchElementBytes;
  }

  void save(ExprId id) {
    if (std::find(schedule_.saved.begin(), schedule_.saved.end(), id) != schedule_.saved.end()) return;
    schedule_.saved.push_back(id);
    schedule_.sweeps[first_sweep_[id]].saved.push_back(id);
  }

  const Kernel& kernel_;
  Schedule& schedule_;
  std::vector<int> costs_;
  std::vector<int> first_sweep_;
};

}  // namespace

Schedule::Schedule(const Kernel& kernel) : level(kernel.exprs.size(), kTaskLevel), wait(kernel.exprs.size(), 0) {
  const int inner_axes = static_cast<int>(kernel.extents.size()) - kernel.row_axes;
  vector_level = kFirstInnerLevel + std::max(inner_axes - 1, 0);
  int count = 0;
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    for (const ExprId operand : node.operands) {
      level[id] = std::max(level[id], level[operand]);
      wait[id] = std::max(wait[id], wait[operand]);
    }
    if (node.kind == ExprKind::kAxis) level[id] = std::max(kRunLevel, kFirstInnerLevel + node.slot - kernel.row_axes);
    if (node.kind == ExprKind::kLoad && kernel.ordered && node.slot == 0) level[id] = std::max(level[id], kRowLevel);
    if (node.kind == ExprKind::kRunning) level[id] = vector_level;
    if (node.kind == ExprKind::kRowReduce) {
      level[id] = kRowLevel;
      count = std::max(count, ++wait[id]);
    }
  }

  std::vector<bool> stored(kernel.exprs.size());
  for (const Store& store : kernel.stores) {
    if (store.across_rows) ++scratch_arrays;
    if (level[store.offset] < kFirstInnerLevel) continue;
    for (const ExprId id : {store.value, store.offset, store.guard}) {
      if (id == kNoExpr) continue;
      stored[id] = true;
      count = std::max(count, wait[id] + 1);
    }
  }

  SweepPlanner planner(kernel, *this);
  for (int number = 0; number < count; ++number) {
    Sweep sweep;
    std::vector<bool> needed = number == count - 1 ? stored : std::vector<bool>(stored.size());
    for (size_t id = 0; id < kernel.exprs.size(); ++id) {
      if (kernel.exprs[id].kind != ExprKind::kRowReduce || wait[id] != number + 1) continue;
      sweep.reductions.push_back(static_cast<ExprId>(id));
      needed[kernel.exprs[id].operands[0]] = true;
    }
    planner.add(std::move(sweep), std::move(needed));
  }
  scratch_arrays += static_cast<int>(saved.size());
  for (size_t id = 0; id < kernel.exprs.size(); ++id) {
    const ExprNode& node = kernel.exprs[id];
    const bool is_banded =
        kernel.in_bands && kept.size() < kMostBands && kernel.crossed_axis(node) == kernel.row_axes - 1;
    if (!is_banded && (node.kind != ExprKind::kRunning || node.operands.size() == 1)) continue;
    kept.emplace_back(id, scratch_arrays);
    scratch_arrays += is_banded ? kBandRows : 1;
  }
  share_prefetches(kernel, sweeps);
}

size_t scratch_bytes(const Kernel& kernel, int64_t columns) {
  const int arrays = Schedule(kernel).scratch_arrays;
  if (arrays == 0) return 0;
  Ints extents(kernel.extents.begin() + kernel.row_axes, kernel.extents.end());
  extents[0] = columns;
  extents.back() = round_up(extents.back(), kScratchPadding);
  int64_t elements = 1;
  for (const int64_t extent : extents) elements *= extent;
  return arrays * (elements + kScratchPadding) * kScratchElementBytes;
}

}  // namespace lisse::cpu

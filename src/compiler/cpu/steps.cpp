#include "compiler/cpu/steps.h"

#include <xxhash.h>

#include <algorithm>

#include "base/axes.h"
#include "base/format.h"
#include "compiler/cpu/attention.h"
#include "compiler/cpu/code_cache.h"
#include "compiler/cpu/loops.h"
#include "compiler/cpu/make.h"
#include "compiler/cpu/matmul.h"
#include "compiler/cpu/projection.h"
#include "compiler/cpu/schedule.h"
#include "compiler/cpu/tuning.h"
#include "runtime/thread_pool.h"

namespace lisse::cpu {
namespace {

// Instructions that take about as long as handing work to another thread.
constexpr double kLeastParallelWork = 12'000;

CodeRequest loop_request(const Kernel& kernel, Coverage coverage = Coverage::kStretches) {
  return {coverage == Coverage::kBlocks ? kernel.key() + " on blocks" : kernel.key(), kLoopFunctionParameters,
          [&kernel, coverage](Emitter& emitter) { emit_loops(emitter, kernel, coverage); }};
}

// Packing only moves bits, so one routine serves all the dtypes of a size.
CodeRequest pack_request(DType dtype, int64_t width, const MatrixView& view) {
  const PackSource source = pack_source(view);
  const DType moved = itemsize(dtype) == 4 ? float32 : float64;
  return {fmt::format("pack {} {} {}", moved, width, static_cast<int>(source)), 1,
          [=](Emitter& emitter) { emit_pack(emitter, moved, static_cast<int>(width), source); }};
}

// The code that a launch needs, in the order that make_step takes it.
std::vector<CodeRequest> requests_of(const Launch& launch) {
  if (const auto* loops = std::get_if<LoopLaunch>(&launch.work)) return {loop_request(loops->kernel)};
  if (const auto* attention = std::get_if<AttentionLaunch>(&launch.work)) return attention_requests(attention->shape);
  if (const auto* product = std::get_if<ProjectionLaunch>(&launch.work)) return projection_requests(product->shape);
  const auto* matmul = std::get_if<MatmulLaunch>(&launch.work);
  if (matmul == nullptr) return {};
  const DType dtype = matmul->dtype;
  const auto rows = static_cast<int>(matmul->blocking.tile_rows),
             columns = static_cast<int>(matmul->blocking.tile_columns);
  const PackSource lhs = pack_source(matmul->shape.lhs);
  std::vector<CodeRequest> requests{{fmt::format("tile {} {} {} {}", dtype, rows, columns, static_cast<int>(lhs)), 1,
                                     [=](Emitter& emitter) { emit_tile(emitter, dtype, rows, columns, lhs); }},
                                    pack_request(dtype, columns, matmul->shape.rhs)};
  if (matmul->shape.packs_lhs()) requests.push_back(pack_request(dtype, rows, matmul->shape.lhs));
  for (const auto* kernel : {&matmul->lhs_producer, &matmul->rhs_producer, &matmul->epilogue}) {
    if (*kernel) requests.push_back(loop_request(**kernel, Coverage::kBlocks));
  }
  return requests;
}

// Roughly the instructions that a launch takes.
double work_of(const Launch& launch, const Program& program) {
  const double lanes = host_target().lanes();
  if (const auto* loops = std::get_if<LoopLaunch>(&launch.work)) {
    const Kernel& kernel = loops->kernel;
    return static_cast<double>(kernel.rows()) * std::max(1.0, static_cast<double>(kernel.row_length()) / lanes) *
           static_cast<double>(kernel.cost());
  }
  if (const auto* matmul = std::get_if<MatmulLaunch>(&launch.work)) return matmul->shape.multiplications() / lanes;
  if (const auto* attention = std::get_if<AttentionLaunch>(&launch.work)) return attention->shape.work() / lanes;
  if (const auto* product = std::get_if<ProjectionLaunch>(&launch.work))
    return product->shape.multiplications() / lanes;
  double bytes = 0;
  for (const TensorId tensor : launch.arrays) bytes += static_cast<double>(program.tensors[tensor].type.nbytes());
  const auto* host = std::get_if<HostLaunch>(&launch.work);
  return host == nullptr ? bytes / (4 * lanes) : bytes + host->work;
}

// All that the packed rhs depends on, but for its one array. A narrow array gets no copy, since reading the copy
// would take longer than widening the array.
std::optional<uint64_t> rhs_layout(const MatmulLaunch& matmul, const ArrayType& source) {
  const MatmulShape& shape = matmul.shape;
  if (matmul.result_array != matmul.rhs_array + 1 || itemsize(source.dtype) < itemsize(matmul.dtype))
    return std::nullopt;
  Ints numbers{shape.element_bytes, shape.batch, shape.columns, shape.depth, shape.rhs.offset};
  for (const Walk* walk : {&shape.rhs.batch, &shape.rhs.free, &shape.rhs.depth})
    numbers = joined(joined(numbers, walk->strides()), joined(walk->extents(), {-1}));
  uint64_t seed = 0;
  if (matmul.rhs_producer) {
    const std::string key = matmul.rhs_producer->key();
    seed = XXH3_64bits(key.data(), key.size());
    for (const int64_t parameter : matmul.rhs_producer->parameters()) numbers.push_back(parameter);
  }
  return XXH3_64bits_withSeed(numbers.data(), numbers.size() * sizeof(int64_t), seed);
}

MatmulPlan plan_matmul(const MatmulLaunch& matmul, Span<TensorId> arrays, const Program& program, const Code*& code) {
  const auto on_blocks = [&](const std::optional<Kernel>& kernel, size_t first, size_t end) {
    return kernel ? std::optional(BlockKernel{{*code++, kernel->parameters()}, first, end - first}) : std::nullopt;
  };
  MatmulPlan plan;
  plan.shape = matmul.shape;
  plan.blocking = matmul.blocking;
  plan.rhs_array = matmul.rhs_array;
  plan.result_array = matmul.result_array;
  plan.tile = *code++;
  plan.pack_rhs = *code++;
  if (plan.shape.packs_lhs()) plan.pack_lhs = *code++;
  plan.lhs_producer = on_blocks(matmul.lhs_producer, 0, matmul.rhs_array);
  plan.rhs_producer = on_blocks(matmul.rhs_producer, matmul.rhs_array, matmul.result_array);
  plan.epilogue = on_blocks(matmul.epilogue, matmul.result_array, arrays.size());
  const MatmulShape& shape = matmul.shape;
  for (size_t i = matmul.result_array; matmul.epilogue && i < arrays.size(); ++i) {
    const ArrayType& type = program.tensors[arrays[i]].type;
    if (element_count(type.shape) == shape.batch * shape.rows * shape.columns)
      plan.aligned_arrays.emplace_back(i, itemsize(type.dtype));
  }
  plan.rhs_layout = rhs_layout(matmul, program.tensors[arrays[matmul.rhs_array]].type);
  return plan;
}

// Variant 0 of each list is the usual one.
constexpr MatmulSchedule kMatmulSchedules[] = {{},       {0.25, 1}, {0.5, 1},    {2, 1},
                                               {1, 0.5}, {2, 0.5},  {0.5, 0.25}, {1, 1, false}};
struct LoopSchedule {
  int64_t task_scale = 1;
  bool flips_threading = false;
};
constexpr LoopSchedule kLoopSchedules[] = {{}, {1, true}, {4}, {16}};

// Three tasks would leave one of two threads idle half the time, so a few tasks become one for each thread.
void share_rows_evenly(TaskGrid& grid) {
  constexpr int64_t kFewTasksEach = 4;
  const int64_t tasks = grid.tasks(), threads = thread_count();
  if (tasks != grid.blocks_per_period() || tasks <= threads || tasks > kFewTasksEach * threads) return;
  grid.rows_per_task = round_up(ceil_divide(grid.period, threads), grid.rows_together);
}

std::unique_ptr<Step> make_loops(const LoopLaunch& loops, const Code& code, bool parallel,
                                 const LoopSchedule& schedule) {
  TaskGrid grid = loops.grid;
  const auto is_part = [](const ExprNode& node) { return node.kind == ExprKind::kPart; };
  // Tasks that write partial results decide how a sum is grouped.
  if (std::none_of(loops.kernel.exprs.begin(), loops.kernel.exprs.end(), is_part)) {
    grid.rows_per_task *= schedule.task_scale;
    if (parallel && AheadOfTime::current() == nullptr) share_rows_evenly(grid);
  }
  return make<loop_step>(LoopCall{code, loops.kernel.parameters()}, grid,
                         scratch_bytes(loops.kernel, grid.columns_per_task), parallel != schedule.flips_threading);
}

// The fastest of the variants if this thread is tuning, and otherwise the first.
std::unique_ptr<Step> choose_variant(const Launch& launch, const Program& program, size_t variants,
                                     const std::function<std::unique_ptr<Step>(size_t)>& build) {
  if (!is_tuning() || AheadOfTime::current() != nullptr || work_of(launch, program) < kLeastParallelWork / 4)
    return build(0);
  Trial trial{.key = {}, .variants = variants, .make = build, .array_bytes = {}};
  for (const CodeRequest& request : requests_of(launch)) trial.key += request.key;
  for (const TensorId tensor : launch.arrays) {
    trial.array_bytes.push_back(program.tensors[tensor].type.nbytes());
    trial.key += fmt::format(" {}", program.tensors[tensor].type);
  }
  if (const auto* matmul = std::get_if<MatmulLaunch>(&launch.work)) {
    const TensorId rhs = launch.arrays[matmul->rhs_array];
    if (static_cast<size_t>(rhs) < program.arguments || !program.tensors[rhs].constant.is_null())
      trial.stable_array = matmul->rhs_array;
    trial.key += fmt::format(" {} {} {}", matmul->shape.rows, matmul->shape.columns, trial.stable_array.has_value());
  }
  return build(fastest_variant(trial));
}

std::unique_ptr<Step> make_step(const Launch& launch, const Program& program, const Code*& code) {
  if (const auto* loops = std::get_if<LoopLaunch>(&launch.work)) {
    const Code& own = *code++;
    return choose_variant(launch, program, std::size(kLoopSchedules), [&](size_t variant) {
      return make_loops(*loops, own, work_of(launch, program) >= kLeastParallelWork, kLoopSchedules[variant]);
    });
  }
  if (const auto* matmul = std::get_if<MatmulLaunch>(&launch.work)) {
    MatmulPlan plan = plan_matmul(*matmul, launch.arrays, program, code);
    return choose_variant(launch, program, std::size(kMatmulSchedules), [&](size_t variant) {
      plan.schedule = kMatmulSchedules[variant];
      return make<matmul_step>(plan);
    });
  }
  if (const auto* attention = std::get_if<AttentionLaunch>(&launch.work))
    return make_attention_step(attention->shape, code);
  if (const auto* product = std::get_if<ProjectionLaunch>(&launch.work))
    return make_projection_step(product->shape, code);
  if (const auto* host = std::get_if<HostLaunch>(&launch.work)) {
    if (AheadOfTime::current() != nullptr && !has_recipe(host->routine)) {
      throw ValueError(fmt::format("a standalone library cannot hold the operation {}", host->name),
                       {.detail = "it links no LAPACK, and cannot call the host",
                        .where = launch.description.lines.empty() ? Location() : launch.description.lines[0]});
    }
    return make<host_step>(host->routine);
  }
  return make<copy_step>(program.tensors[launch.arrays[0]].type.nbytes());
}

}  // namespace

std::string code_key(const Launch& launch) {
  return join(requests_of(launch), "\n", [](const CodeRequest& request) { return request.key; });
}

std::string assembly_of(const Launch& launch) {
  return join(requests_of(launch), "\n", [](const CodeRequest& request) { return assembly_of(request); });
}

void add_steps(const Program& program, Executable& executable, Dump& dump) {
  constexpr double kMostWork = 1e18;
  std::vector<CodeRequest> requests;
  double work = 0;
  for (size_t i = 0; i < program.launches.size(); ++i) {
    std::vector<CodeRequest> own = requests_of(program.launches[i]);
    if (!own.empty()) ++executable.kernels;
    work += work_of(program.launches[i], program);
    for (CodeRequest& request : own) {
      if (dump.is_on())
        dump_code(request, fmt::format("launch{}_{}", i, request.key.substr(0, request.key.find(' '))), dump);
      requests.push_back(std::move(request));
    }
  }
  executable.work = static_cast<int64_t>(std::min(work, kMostWork));

  const std::vector<Code> codes = find_code(requests);
  const Code* next = codes.data();
  for (const Launch& launch : program.launches)
    executable.instructions.push_back({make_step(launch, program, next), {}});
}

}  // namespace lisse::cpu

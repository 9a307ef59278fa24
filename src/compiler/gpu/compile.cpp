#include "compiler/gpu/compile.h"

#include <algorithm>
#include <set>

#include "compiler/control_flow.h"
#include "compiler/fuse/lower.h"
#include "compiler/gpu/dialect.h"
#include "compiler/gpu/kernel_cache.h"
#include "compiler/gpu/library_calls.h"
#include "compiler/gpu/passes.h"
#include "compiler/gpu/plan.h"
#include "compiler/plan/overlap.h"
#include "compiler/stages.h"
#include "ir/on_gpu.h"
#include "runtime/gpu/gpu.h"
#include "runtime/gpu/program.h"
#include "transforms/control/primitives.h"

namespace lisse::gpu {
namespace {

// The schedules choose their own tiles. Lowering needs only strides for its blocks, which no kernel follows.
MatmulBlocking any_blocking(DType /*dtype*/, const MatmulShape& /*shape*/) { return {8, 16, 64, 64}; }

GraphPtr simplify_for(Gpu& gpu, const GraphPtr& graph, Dump& dump) {
  return simplify(use_libraries(graph, gpu), dump, {"prepare_for_gpu", prepare_for_gpu});
}

// In the other dialect too, as a GPU would get them.
void write_kernels(const KernelBatch& kernels, const Properties& device, Dump& dump) {
  for (const Dialect dialect : {Dialect::kCuda, Dialect::kOpenCl}) {
    Properties other;
    other.dialect = dialect;
    dump.write(dialect == Dialect::kCuda ? "kernels.cu" : "kernels.cl",
               [&] { return prelude_for(device.dialect == dialect ? device : other) + kernels.text(); });
  }
}

// A program with the bodies of its branches and loops.
class Compiler {
 public:
  explicit Compiler(Device device) : gpu_(Gpu::of(device)), kernels_(gpu_) {}

  std::shared_ptr<const LoadedProgram> load(const GraphPtr& graph, const Mask& donated, std::string_view name) && {
    Dump dump(name);
    Executable executable = compile(graph, donated, dump);
    write_kernels(kernels_, gpu_.properties(), dump);
    kernels_.load();
    return std::make_shared<const LoadedProgram>(gpu_, std::move(executable), std::move(checks_), never_waits_);
  }

  Plan plan(const Graph& simplified) {
    const auto control_flow = [this](const Primitive& op, Types in) { return control_step(op, in); };
    Program program = overlap_exchanges(lower_to_kernels(simplified, {any_blocking, control_flow, /*is_cpu=*/false}));
    return plan_launches(simplified, std::move(program), gpu_, checks_);
  }

 private:
  // The host runs branches and loops, and queues the kernels of their bodies.
  std::optional<ControlStep> control_step(const Primitive& op, Types in) {
    const auto body = [this](const GraphPtr& graph, size_t first_donated, size_t donated, std::string_view name) {
      Mask mask(first_donated);
      mask.resize(first_donated + donated, true);
      Dump dump(name);
      return std::make_shared<const Executable>(compile(graph, mask, dump));
    };
    if (const auto* scan = op.as<Scan>())
      return scan_step_in(&memory_of_run(), body(scan->body(), scan->consts(), scan->carries(), "scan_body"),
                          layout_of(*scan));
    if (const auto* loop = op.as<While>()) {
      const ExecutablePtr test = body(loop->test(), 0, 0, "while_test");
      return while_step_in(&memory_of_run(), test, body(loop->body(), loop->consts(), loop->carries(), "while_body"));
    }
    const auto* cond = op.as<Cond>();
    if (cond == nullptr) return std::nullopt;
    std::vector<ExecutablePtr> branches;
    for (const GraphPtr& branch : cond->branches()) branches.push_back(body(branch, 0, in.size() - 1, "branch"));
    return cond_step_in(&memory_of_run(), branches, in[0].dtype);
  }

  Executable compile(const GraphPtr& graph, const Mask& donated, Dump& dump) {
    const GraphPtr simplified = simplify_for(gpu_, graph, dump);
    Plan planned = plan(*simplified);
    const Program& program = planned.program;
    Executable executable = lay_out(*graph, program, donated, dump, [&](Executable& made) {
      for (Work& work : planned.work) {
        never_waits_ = never_waits_ && !work.waits;
        made.instructions.push_back({device_step(work.routine ? std::move(work.routine) : routine_of(work.calls)), {}});
      }
    });
    // Only branches and loops count, since the host does little for any other launch.
    const auto is_control = [](const Launch& launch) { return launch.nodes.back()->op->as<ControlFlow>() != nullptr; };
    if (std::ranges::any_of(program.launches, is_control)) executable.work = static_cast<int64_t>(kLeastLoopWork);
    auto constant = executable.constants.begin();
    for (const Tensor& tensor : Span(program.tensors).from(program.arguments)) {
      if (!tensor.constant.is_null()) *constant++ = buffer_on(gpu_.device(), tensor.constant);
    }
    return executable;
  }

  Routine routine_of(const std::vector<Call>& calls) {
    std::vector<KernelCall> ready;
    for (const Call& call : calls) {
      KernelCall& made = ready.emplace_back(KernelCall{kernels_.add(call), call.blocks, call.arrays, call.numbers});
      if (!call.has_numbers_in_memory) continue;
      made.numbers_in_memory = allocate(gpu_, call.numbers.size());
      gpu_.upload(made.numbers_in_memory.data(), reinterpret_cast<const std::byte*>(call.numbers.data()),
                  call.numbers.size());
      made.numbers.clear();
    }
    return kernel_routine(std::move(ready));
  }

  Gpu& gpu_;
  KernelBatch kernels_;
  Checks checks_;
  bool never_waits_ = true;
};

}  // namespace

std::shared_ptr<const LoadedProgram> compile(const GraphPtr& graph, const Mask& donated, std::string_view name,
                                             Device device) {
  const TimedStep timed(is_profiling() ? std::make_shared<StepDescription>(StepDescription{"compile"}) : nullptr);
  return Compiler(device).load(graph, donated, name);
}

Outline outline(const GraphPtr& graph, Device device) {
  Dump dump("explain");
  const GraphPtr simplified = simplify_for(Gpu::of(device), graph, dump);
  Plan plan = Compiler(device).plan(*simplified);
  std::vector<std::string> sources;
  for (const Work& work : plan.work) {
    std::set<std::string> distinct;
    sources.push_back(join(
        work.calls, "", [&](const Call& call) { return distinct.insert(call.text).second ? named_text(call) : ""; }));
  }
  if (dump.is_on()) {
    KernelBatch kernels(Gpu::of(device));
    for (const Work& work : plan.work) {
      for (const Call& call : work.calls) kernels.add(call);
    }
    write_kernels(kernels, Gpu::of(device).properties(), dump);
  }
  return {simplified, std::move(plan.program), std::move(sources)};
}

}  // namespace lisse::gpu

#include "compiler/program.h"

#include <algorithm>

#include "base/format.h"

namespace lisse {
namespace {

// The kernel's buffer 0 is the launch's array `first`.
bool kernel_can_overwrite(const Kernel& kernel, const std::vector<TensorId>& arrays, int first, TensorId read,
                          TensorId written) {
  const auto buffer = [&](TensorId tensor) {
    return static_cast<int>(std::find(arrays.begin(), arrays.end(), tensor) - arrays.begin()) - first;
  };
  return kernel.can_overwrite(buffer(read), buffer(written));
}

std::string tensor_text(TensorId tensor) { return fmt::format("t{}", tensor); }

std::string describe(const Walk& walk) {
  return walk.is_even() ? fmt::format("stride {}", walk.stride())
                        : fmt::format("{} at strides {}", walk.extents(), walk.strides());
}

struct DescribeLaunch {
  std::string operator()(const LoopLaunch& loops) const {
    return fmt::format("loops, {} task(s): {}\n{}", loops.grid.tasks(), buffers(0, arrays.size(), 0),
                       to_string(loops.kernel));
  }
  std::string operator()(const MatmulLaunch& matmul) const {
    const MatmulShape& shape = matmul.shape;
    const auto operand = [&](size_t array, const MatrixView& view, bool is_produced) {
      if (is_produced) return std::string("a producer");
      return fmt::format("t{} (free {}, depth {})", arrays[array], describe(view.free), describe(view.depth));
    };
    std::string text = fmt::format("matmul {} x {} x {}, batch {}: {} by {}", shape.rows, shape.depth, shape.columns,
                                   shape.batch, operand(0, shape.lhs, matmul.lhs_producer.has_value()),
                                   operand(matmul.rhs_array, shape.rhs, matmul.rhs_producer.has_value()));
    text += matmul.epilogue ? "\n" : fmt::format(" into t{}\n", arrays[matmul.result_array]);
    const auto add = [&](const char* role, const std::optional<Kernel>& kernel, size_t first, size_t end) {
      if (kernel) text += fmt::format("  {} {}\n{}", role, buffers(first, end, 1), to_string(*kernel));
    };
    add("producer: b0=lhs", matmul.lhs_producer, 0, matmul.rhs_array);
    add("producer: b0=rhs", matmul.rhs_producer, matmul.rhs_array, matmul.result_array);
    add("epilogue: b0=product", matmul.epilogue, matmul.result_array, arrays.size());
    return text;
  }
  std::string operator()(const AttentionLaunch& attention) const {
    const AttentionShape& shape = attention.shape;
    return fmt::format("attention{} {} x {}, {} head(s): {}\n", shape.is_backward() ? " backward" : "", shape.queries,
                       shape.keys, shape.heads(), join(arrays, " ", tensor_text));
  }
  std::string operator()(const ProjectionLaunch& projection) const {
    const ProjectionShape& shape = projection.shape;
    return fmt::format("projection {} x {} x {}: {}\n", shape.rows, shape.depth, shape.columns,
                       join(arrays, " ", tensor_text));
  }
  std::string operator()(const CopyLaunch& /*copy*/) const {
    return fmt::format("copy t{} to t{}\n", arrays[1], arrays[0]);
  }
  std::string operator()(const HostLaunch& host) const {
    return fmt::format("{}: {}\n", host.name, join(arrays, " ", tensor_text));
  }

  std::string buffers(size_t first, size_t end, size_t number) const {
    return join(Span(arrays).first(end).from(first), " ",
                [&](TensorId tensor) { return fmt::format("b{}=t{}", number++, tensor); });
  }

  const std::vector<TensorId>& arrays;
};

}  // namespace

bool Launch::can_overwrite(TensorId read, TensorId written) const {
  if (const auto* loops = std::get_if<LoopLaunch>(&work))
    return kernel_can_overwrite(loops->kernel, arrays, 0, read, written);
  if (const auto* matmul = std::get_if<MatmulLaunch>(&work)) {
    const auto operands = Span(arrays).first(matmul->result_array);
    return matmul->epilogue && std::count(operands.begin(), operands.end(), read) == 0 &&
           kernel_can_overwrite(*matmul->epilogue, arrays, static_cast<int>(matmul->result_array) - 1, read, written);
  }
  if (const auto* host = std::get_if<HostLaunch>(&work)) {
    const auto is_pair = [&](const auto& pair) { return arrays[pair.first] == read && arrays[pair.second] == written; };
    return std::any_of(host->in_place.begin(), host->in_place.end(), is_pair) &&
           std::count(arrays.begin(), arrays.end(), read) == 1;
  }
  return std::holds_alternative<CopyLaunch>(work);
}

std::string to_string(const Launch& launch) { return std::visit(DescribeLaunch{launch.arrays}, launch.work); }

std::string to_string(const Program& program) {
  std::string text;
  for (size_t i = 0; i < program.tensors.size(); ++i) {
    const Tensor& tensor = program.tensors[i];
    text += fmt::format("t{}: {}{}\n", i, tensor.type,
                        i < program.arguments       ? " argument"
                        : tensor.constant.is_null() ? ""
                                                    : " constant");
  }
  for (const Launch& launch : program.launches) text += "\n" + to_string(launch);
  return text + "\nreturn " + join(program.outputs, " ", tensor_text) + "\n";
}

}  // namespace lisse

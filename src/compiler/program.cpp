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

struct DescribeLaunch {
  std::string operator()(const LoopLaunch& loops) const {
    return fmt::format("loops, {} task(s): {}\n{}", loops.grid.tasks(), buffers(0, 0), to_string(loops.kernel));
  }
  std::string operator()(const MatmulLaunch& matmul) const {
    const MatmulShape& shape = matmul.shape;
    const auto operand = [&](int number, const MatrixView& view) {
      return fmt::format("t{} (free stride {}, depth stride {})", arrays[number], view.free_stride, view.depth_stride);
    };
    const std::string text = fmt::format("matmul {} x {} x {}, batch {}: {} by {}", shape.rows, shape.depth,
                                         shape.columns, shape.batch, operand(0, shape.lhs), operand(1, shape.rhs));
    if (!matmul.epilogue) return fmt::format("{} into t{}\n", text, arrays[2]);
    return fmt::format("{}\n  epilogue: b0=product {}\n{}", text, buffers(2, 1), to_string(*matmul.epilogue));
  }
  std::string operator()(const CopyLaunch& /*copy*/) const {
    return fmt::format("copy t{} to t{}\n", arrays[1], arrays[0]);
  }
  std::string operator()(const HostLaunch& host) const {
    return fmt::format("{}: {}\n", host.name, join(arrays, " ", tensor_text));
  }

  std::string buffers(size_t first_array, size_t number) const {
    return join(Span(arrays).from(first_array), " ",
                [&](TensorId tensor) { return fmt::format("b{}=t{}", number++, tensor); });
  }

  const std::vector<TensorId>& arrays;
};

}  // namespace

bool Launch::can_overwrite(TensorId read, TensorId written) const {
  if (const auto* loops = std::get_if<LoopLaunch>(&work))
    return kernel_can_overwrite(loops->kernel, arrays, 0, read, written);
  if (const auto* matmul = std::get_if<MatmulLaunch>(&work)) {
    return matmul->epilogue && read != arrays[0] && read != arrays[1] &&
           kernel_can_overwrite(*matmul->epilogue, arrays, 1, read, written);
  }
  if (const auto* host = std::get_if<HostLaunch>(&work)) {
    const auto is_pair = [&](const auto& pair) { return arrays[pair.first] == read && arrays[pair.second] == written; };
    return std::any_of(host->in_place.begin(), host->in_place.end(), is_pair) &&
           std::count(arrays.begin(), arrays.end(), read) == 1;
  }
  return std::holds_alternative<CopyLaunch>(work);
}

std::string to_string(const Program& program) {
  std::string text;
  for (size_t i = 0; i < program.tensors.size(); ++i) {
    const Tensor& tensor = program.tensors[i];
    text += fmt::format("t{}: {}{}\n", i, tensor.type,
                        i < program.arguments       ? " argument"
                        : tensor.constant.is_null() ? ""
                                                    : " constant");
  }
  for (const Launch& launch : program.launches) text += "\n" + std::visit(DescribeLaunch{launch.arrays}, launch.work);
  return text + "\nreturn " + join(program.outputs, " ", tensor_text) + "\n";
}

}  // namespace lisse

// A graph after fusion: kernels to launch in order, on numbered arrays that have no addresses yet.
#pragma once

#include <variant>

#include "ir/primitive.h"
#include "loops/kernel.h"
#include "runtime/attention_shape.h"
#include "runtime/matmul_step.h"
#include "runtime/projection_step.h"
#include "runtime/timeline.h"

namespace lisse {

struct Node;
using TensorId = int32_t;
inline constexpr TensorId kNoTensor = -1;

struct Tensor {
  ArrayType type;
  Array constant{};    // null unless it is one
  int32_t value = -1;  // of the graph, unless this is working memory
};

// Buffer i of the kernel is array i of the launch.
struct LoopLaunch {
  Kernel kernel;
  TaskGrid grid;
};

// The arrays are those of the lhs, those of the rhs, and then the result or the epilogue's. Buffer 0 of each kernel is
// a block of its matrix, and the others are those arrays.
struct MatmulLaunch {
  DType dtype;
  MatmulShape shape;
  MatmulBlocking blocking;
  size_t rhs_array = 1, result_array = 2;
  std::optional<Kernel> lhs_producer{}, rhs_producer{}, epilogue{};
};

struct AttentionLaunch {
  AttentionShape shape;
};

struct ProjectionLaunch {
  ProjectionShape shape;
};

// From array 1 to array 0. It costs nothing if the memory plan puts both in one place.
struct CopyLaunch {};

struct HostLaunch {
  std::string name;
  HostRoutine routine;
  double work = 0;                                    // beyond reading and writing its arrays
  std::vector<std::pair<size_t, size_t>> in_place{};  // an operand and a result that may be the same memory
};

// The first launch that names a tensor, unless it is an argument or a constant, writes it.
struct Launch {
  std::variant<LoopLaunch, MatmulLaunch, AttentionLaunch, ProjectionLaunch, CopyLaunch, HostLaunch> work;
  std::vector<TensorId> arrays;
  // See describe_launches. The nodes are those of the graph that was lowered.
  StepDescription description{};
  std::vector<const Node*> nodes{};

  // Whether the result `written` may have the memory of `read`, if nothing needs that afterwards.
  bool can_overwrite(TensorId read, TensorId written) const;
};

struct Program {
  size_t arguments = 0;  // the first tensors
  std::vector<Tensor> tensors;
  std::vector<Launch> launches;
  std::vector<TensorId> outputs;
};

std::string to_string(const Launch& launch);
std::string to_string(const Program& program);

}  // namespace lisse

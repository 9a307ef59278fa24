// The schedules: how the threads of a GPU share the work of a kernel. Each depends on shapes alone, and none adds
// floats atomically, so a program gives the same bits on every run.
#pragma once

#include "compiler/gpu/source.h"
#include "compiler/program.h"

namespace lisse::gpu {

// What a schedule knows beside the kernel.
struct Setting {
  const Properties& device;
  Ints sizes;  // the number of elements in each of the launch's arrays
};

// ---- maps.cpp

// Any positions may be computed in any order. A transpose goes through tiles in shared memory.
Call map_call(const Kernel& kernel, const Setting& setting);

// ---- reductions.cpp

// A group of threads sweeps each row, or each piece of a long one, once for each link in the chain of reductions.
Call rows_call(const Kernel& kernel, const TaskGrid& grid, const Setting& setting);
// For a kernel that has stores across rows, and no reduction along them.
Call columns_call(const Kernel& kernel, const TaskGrid& grid, const Setting& setting);
// A running value: along each row if `rows_in_run` is 0, or else down that many rows.
Call running_call(const Kernel& kernel, int64_t rows_in_run, const Setting& setting);

// ---- sorting.cpp

// The arrays of a sort, by their numbers in the launch. All have 8-byte elements.
struct SortArrays {
  std::vector<int> keys;
  int order, sorted;            // results: the positions, and the first key in that order
  int spare_order, spare_keys;  // working memory
};
// A stable sort of each row.
std::vector<Call> sort_calls(const SortArrays& arrays, int64_t rows, int64_t length, const Setting& setting);

// The rows of `kernel` update buffer 0, and any two touch either the same elements or none in common. The updates of an
// element are made in order. `arrays` has one key, and each of its arrays has an element for each row.
std::vector<Call> scatter_calls(const Kernel& kernel, const SortArrays& arrays, const Setting& setting);

// ---- matmul.cpp

// The product with its producers and its epilogue, in one kernel.
Call matmul_call(const MatmulLaunch& matmul, const Setting& setting);

// ---- attention.cpp

// One kernel for the forward pass, or one for each slope of the backward pass.
std::vector<Call> attention_calls(const AttentionShape& shape, const Setting& setting);

}  // namespace lisse::gpu

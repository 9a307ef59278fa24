// Printing the expressions of a Kernel. A schedule says which thread takes which positions, and this does the rest.
#pragma once

#include <memory>

#include "compiler/gpu/source.h"
#include "loops/kernel.h"

namespace lisse::gpu {

// Whether the kernel's indices, or the count of its elements, may need more than 32 bits. `parts` bounds kPart.
bool needs_wide_indices(const Kernel& kernel, int64_t parts = 1);
// For each expression: whether it changes along any of the axes from `first_axis` on. A row's reduction doesn't.
std::vector<bool> varying_from(const Kernel& kernel, int first_axis);

// The expressions that have names in one scope of the source. Copy it for an inner scope.
class Values {
 public:
  // Buffer i of the kernel is array `first_array + i` of the launch.
  Values(Source& source, const Kernel& kernel, int first_array = 0);

  // Puts the axes from `begin` up to `end` at this row-major offset over them.
  void place(int begin, int end, const std::string& offset);
  void place_row(const std::string& row) { place(0, kernel_->row_axes, row); }
  void place_column(const std::string& column) { place(kernel_->row_axes, axes(), column); }
  // Moves along the last axis, and forgets what depends on it.
  void advance(const std::string& steps);
  void set_part(std::string part) { part_ = std::move(part); }

  bool has(ExprId id) const { return !names_[id].empty(); }
  void set(ExprId id, std::string name) { names_[id] = std::move(name); }
  // Stands `name` in for every load of the buffer.
  void set_loads(int buffer, const std::string& name);
  // Declares the expression, and all that it needs, unless it has a name already.
  std::string get(ExprId id);
  // The memory of an element.
  std::string element(int buffer, const std::string& type, ExprId offset);
  void store(const Store& store);
  void store(const Store& store, const std::string& value);

  Source& source() const { return *source_; }
  const Kernel& kernel() const { return *kernel_; }

 private:
  int axes() const { return static_cast<int>(kernel_->extents.size()); }
  std::string declare(ExprId id);
  std::string sum_text(ExprId id);
  std::string scalar_text(const ExprNode& node);
  // What `make` gave the first time, so that a number is passed once however often it is needed.
  const std::string& passed(ExprId id, size_t number, const std::function<std::string()>& make);

  Source* source_;
  const Kernel* kernel_;
  int first_array_;
  std::vector<std::string> axes_, names_;
  std::string part_;
  std::shared_ptr<std::map<std::pair<ExprId, size_t>, std::string>> passed_;
};

}  // namespace lisse::gpu

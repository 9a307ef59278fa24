// Moving a value from one layout to another, in the program of one device.
#pragma once

#include "base/layout.h"
#include "compiler/partition/exchange.h"

namespace lisse::partitioner {

// What one device has of a value.
struct Held {
  Array array;
  Layout layout;
  Axes unsummed{};  // the value is the sum of the arrays along these mesh axes, in increasing order
};

class Resharder {
 public:
  explicit Resharder(Mesh mesh) : mesh_(mesh) {}
  Mesh mesh() const { return mesh_; }

  // Takes the cheapest step that leads toward `target`, again and again: keeping a slice, which sends nothing; a
  // reduce-scatter; an all-reduce; an all-to-all; an all-gather. `is_fallback` marks the gathers.
  Array reshard(Held held, const Layout& target, bool is_fallback = false);

  Array exchange(const Array& x, ExchangeOp::Options options);

 private:
  bool slice(Held& held, const Layout& target) const;
  bool sum(Held& held, const Layout& target);
  bool move_split(Held& held, const Layout& target);
  bool gather(Held& held, const Layout& target, bool is_fallback);

  Mesh mesh_;
  int64_t channels_ = 0;
};

}  // namespace lisse::partitioner

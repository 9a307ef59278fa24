#include "compiler/partition/exchange.h"

#include <cstring>

#include "base/axes.h"
#include "base/layout.h"
#include "runtime/devices.h"

namespace lisse::partitioner {
namespace {

class DeviceRank final : public Primitive {
 public:
  DeviceRank(Mesh mesh, Axes axes) : mesh_(mesh), axes_(std::move(axes)) {}

  std::string_view name() const override { return "device_rank"; }
  Attributes attributes() const override { return {{"mesh", mesh_.sizes()}, {"axes", axes_}}; }
  DimRule dims(Types /*in*/) const override { return DimRule().result({}); }
  ElementType element(Types /*in*/) const override { return {int32}; }
  Lowering lowering() const override { return Lowering::kHost; }
  HostRoutine host_routine(Types /*in*/, Location /*where*/) const override {
    return [mesh = mesh_, axes = axes_](std::byte* const* data) {
      const auto rank = static_cast<int32_t>(rank_along(mesh, axes, this_device().position()));
      std::memcpy(data[0], &rank, sizeof(rank));
    };
  }

 private:
  Mesh mesh_;
  Axes axes_;
};

// The dtype whose sums have the same bits.
DType wire_dtype(DType dtype) {
  if (is_complex(dtype)) return real_dtype(dtype);
  return dtype == uint32 ? int32 : dtype == uint64 ? int64 : dtype;
}

}  // namespace

int64_t ExchangeOp::members() const { return span_of(mesh_, options_.axes); }

Attributes ExchangeOp::attributes() const {
  Attributes attributes{{"mesh", mesh_.sizes()}, {"axes", options_.axes}, {"channel", channel_}};
  if (options_.kind == ExchangeKind::kPermute) attributes.add({"sources", options_.sources});
  return attributes;
}

DimRule ExchangeOp::dims(Types in) const {
  Shape shape = in[0].shape;
  if (options_.kind == ExchangeKind::kAllGather) shape.insert(shape.begin(), members());
  if (options_.kind == ExchangeKind::kReduceScatter) shape.erase(shape.begin());
  DimRule rule;
  rule.operand(rule.factors(in[0].shape));
  return rule.result(rule.factors(shape));
}

HostRoutine ExchangeOp::host_routine(Types in, Location /*where*/) const {
  const Exchange exchange{options_.kind, options_.axes, wire_dtype(in[0].dtype), static_cast<size_t>(in[0].nbytes()),
                          options_.sources};
  return [exchange](std::byte* const* data) { this_device().start(exchange, data[0], data[1]); };
}

bool names_exchange(std::string_view operation) {
  for (int kind = 0; kind <= static_cast<int>(ExchangeKind::kPermute); ++kind) {
    if (operation == name_of(static_cast<ExchangeKind>(kind))) return true;
  }
  return false;
}

Array device_rank(Mesh mesh, const Axes& axes) { return make_op<DeviceRank>(mesh, axes)->bind_one({}); }

DType summing_dtype(DType dtype) {
  if (is_half(dtype)) return float32;
  return is_integer(dtype) && itemsize(dtype) < 4 ? int32 : dtype;
}

}  // namespace lisse::partitioner

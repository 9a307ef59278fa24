#include "lisse/array.h"

#include <algorithm>
#include <cstring>

#include "base/axes.h"
#include "base/fork.h"
#include "base/format.h"
#include "ir/concrete.h"
#include "ir/on_gpu.h"
#include "ir/sharded.h"
#include "ir/trace.h"
#include "runtime/devices.h"
#include "runtime/gpu/memory.h"
#include "runtime/shards.h"

namespace lisse {
namespace {

class Stored final : public ArrayState {
 public:
  Stored(ArrayType type, Buffer buffer) : ArrayState(std::move(type), nullptr), buffer(std::move(buffer)) {}

  bool is_donated() const { return buffer.is_null() && shards == nullptr; }

  // It has one or the other, until it is donated.
  Buffer buffer;
  std::shared_ptr<const Shards> shards;

  // See on_gpu.h.
  std::unique_ptr<std::pair<Device, Buffer>> uploaded;
  bool is_placed = false;
};

Stored& stored(const Array& array) {
  array.type();  // throws for a null array
  if (array.is_tracer()) array.state()->trace()->throw_escaped(array);
  auto& state = static_cast<Stored&>(*array.state());
  if (state.is_donated()) {
    throw DonatedError(fmt::format("this {} array was donated to a jitted function, or deleted", array.type()),
                       {.hint = "use the array that the call returned, or leave this argument out of donate_argnums; a "
                                "train.Step donates its state, unless it is made with donate=False"});
  }
  return state;
}

}  // namespace

Array stored_array(ArrayType type, Buffer buffer) { return Array(new Stored(std::move(type), std::move(buffer))); }

Buffer allocate_for(const ArrayType& type) {
  for (const Dim size : type.shape) {
    if (size.value() < 0) throw ShapeError(fmt::format("an array can't have the shape {}", type.shape));
  }
  return allocate_array(type, type.nbytes());
}

const Buffer& buffer_of(const Array& array) {
  const Stored& state = stored(array);
  return state.shards == nullptr ? state.buffer : state.shards->whole();
}

Buffer donate(const Array& array) {
  Stored& state = stored(array);
  state.shards = nullptr;
  state.uploaded = nullptr;
  return std::exchange(state.buffer, Buffer());
}

Array sharded_array(ArrayType type, Shards shards) {
  if (is_default_device(shards.sharding().mesh())) return stored_array(std::move(type), shards.buffers()[0]);
  Array array = stored_array(std::move(type), Buffer());
  static_cast<Stored*>(array.state())->shards = std::make_shared<const Shards>(std::move(shards));
  return array;
}

const Shards* shards_of(const Array& array) {
  return array.is_null() || array.is_tracer() ? nullptr : static_cast<const Stored*>(array.state())->shards.get();
}

bool any_sharded(Span<Array> arrays) {
  return std::any_of(arrays.begin(), arrays.end(), [](const Array& array) { return shards_of(array) != nullptr; });
}

Array new_handle(const Array& array) {
  const Stored& state = stored(array);
  Array handle = stored_array(array.type(), state.buffer);
  static_cast<Stored*>(handle.state())->shards = state.shards;
  static_cast<Stored*>(handle.state())->is_placed = state.is_placed;
  return handle;
}

Buffer buffer_on(Device gpu, const Array& array) {
  static std::mutex& mutex = fork_safe_mutex();
  Stored& state = stored(array);
  if (state.shards != nullptr) {
    const std::vector<Device>& devices = state.shards->sharding().mesh().devices();
    return devices.size() == 1 && devices[0] == gpu ? state.shards->buffers()[0] : gpu::upload(gpu, buffer_of(array));
  }
  if (const std::lock_guard lock(mutex); state.uploaded && state.uploaded->first == gpu) return state.uploaded->second;
  Buffer copy = gpu::upload(gpu, state.buffer);
  auto made = std::make_unique<std::pair<Device, Buffer>>(gpu, copy);
  const std::lock_guard lock(mutex);
  std::swap(state.uploaded, made);
  return copy;
}

void mark_placed(const Array& array) { stored(array).is_placed = true; }
bool is_marked_placed(const Array& array) { return stored(array).is_placed; }

Array Array::from_bytes(const ArrayType& type, const void* data, Caller /*caller*/) {
  Buffer buffer = allocate_for(type);
  if (buffer.size() > 0) std::memcpy(buffer.data(), data, buffer.size());
  if (type.dtype == bool_) {  // kernels rely on true being 1
    for (size_t i = 0; i < buffer.size(); ++i) buffer.data()[i] = std::byte{buffer.data()[i] != std::byte{0}};
  }
  return stored_array(type, std::move(buffer));
}

Array Array::scalar(const Scalar& value, ElementType element, Caller /*caller*/) {
  Buffer buffer(itemsize(element.dtype));
  value.store(element.dtype, buffer.data());
  return stored_array({element.dtype, {}, element.weak}, std::move(buffer));
}

bool Array::is_donated() const { return !is_null() && !is_tracer() && static_cast<Stored*>(state_)->is_donated(); }

Dim Array::dim(int64_t axis) const { return shape()[normalize_axis(axis, type(), "dim")]; }

const void* Array::data(Caller /*caller*/) const { return buffer_of(concrete_value(*this, "data()")).data(); }

Scalar Array::item(Caller /*caller*/) const {
  if (size() != 1) throw ShapeError(fmt::format("item() needs an array of one element, but got {}", type()));
  return Scalar::load(dtype(), buffer_of(concrete_value(*this, "item()")).data());
}

ArrayType Array::type_for_values(DType dtype, size_t count, const std::optional<Shape>& shape) {
  const auto size = static_cast<int64_t>(count);
  if (shape && element_count(*shape) != size) {
    throw ShapeError(fmt::format("{} values can't fill an array of shape {}", count, *shape));
  }
  return {dtype, shape.value_or(Shape{size})};
}

void Array::throw_null() {
  throw ValueError("a null Array was used",
                   {.hint = "an Array that was default-constructed or moved from has no value"});
}

void Array::copy_to(DType target, void* destination) const {
  const Buffer buffer = buffer_of(concrete_value(*this, "to_vector()"));
  auto* out = static_cast<std::byte*>(destination);
  for (size_t at = 0; at < buffer.size(); at += itemsize(dtype()), out += itemsize(target)) {
    Scalar::load(dtype(), buffer.data() + at).store(target, out);
  }
}

void Array::release() noexcept {
  // The only handle needs no atomic write, and most arrays have just one.
  if (state_->handles_.load(std::memory_order_acquire) == 1 ||
      state_->handles_.fetch_sub(1, std::memory_order_acq_rel) == 1) {
    delete state_;
  }
}

void ArrayLike::hold(const Scalar& number) {
  ElementType element = number.element();
  // A large integer may still be on its way to a type that holds it.
  if (!number.fits(element.dtype)) element.dtype = number.fits(int64) ? int64 : uint64;
  Array::operator=(Array::scalar(number, element));
  number_ = number;
}

}  // namespace lisse

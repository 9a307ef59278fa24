#include "onnx/operator.h"

#include <algorithm>
#include <bit>
#include <unordered_map>

#include "base/axes.h"
#include "io/formats.h"
#include "ir/concrete.h"
#include "lisse/lax.h"
#include "lisse/random.h"

namespace lisse::onnx {
namespace {

// Exporters write INT64_MAX and INT64_MIN for the ends of an axis, and arithmetic on sizes would overflow with those.
Shape clamped_sizes(Span<int64_t> numbers) {
  constexpr int64_t kLargest = int64_t{1} << 61;
  Shape sizes;
  for (const int64_t number : numbers) sizes.push_back(std::clamp(number, -kLargest, kLargest));
  return sizes;
}

}  // namespace

const Operator* find_operator(std::string_view name) {
  static const auto& by_name = *[] {
    auto* table = new std::unordered_map<std::string_view, const Operator*>;
    for (const auto family :
         {attention_operators, control_operators, detection_operators, elementwise_operators, indexing_operators,
          normalization_operators, product_operators, quantized_operators, random_operators, recurrent_operators,
          reduction_operators, resize_operators, sampling_operators, sequence_operators, shape_operators,
          signal_operators, window_operators}) {
      for (const Operator& op : family()) table->emplace(op.name, &op);
    }
    return table;
  }();
  const auto found = by_name.find(name);
  return found != by_name.end() ? found->second : nullptr;
}

std::string_view Use::name() const { return step_.op->name; }

void Use::fail(const std::string& complaint) const { throw ValueError(fmt::format("{} {}", name(), complaint)); }

Array Use::key() const {
  Array own =
      random::fold_in(frame_.key.is_null() ? random::key(0) : frame_.key, output_count() > 0 ? step_.outputs[0] : 0);
  for (const Array& trip : frame_.trips) own = random::fold_in(own, lax::convert_element_type(trip, uint32));
  if (!has("seed")) return own;
  const double seed = name() == "Dropout" ? static_cast<double>(integer("seed")) : real("seed");
  return random::fold_in(own, std::bit_cast<uint32_t>(static_cast<float>(seed)));
}

const Value& Use::value(size_t input) const {
  require(has(input), "lacks its input {}", input);
  return inputs_[input];
}

Array Use::with_rank(size_t input, int64_t rank) const {
  Array x = (*this)[input];
  require(x.ndim() == rank, "needs {} axes in its input {}, but got {}", rank, input, x.type());
  return x;
}

Array Use::with_least_rank(size_t input, int64_t rank) const {
  Array x = (*this)[input];
  require(x.ndim() >= rank, "needs at least {} axes in its input {}, but got {}", rank, input, x.type());
  return x;
}

Array Use::scalar(size_t input) const {
  const Array x = (*this)[input];
  require(x.size() == 1, "needs one number as its input {}, but got {}", input, x.type());
  return x.ndim() == 0 ? x : lax::reshape(x, {});
}

Array Use::concrete(size_t input) const {
  return concrete_value(
      (*this)[input], name().data(),
      "the model's shapes follow from this value; call it outside vmap and export, or with fixed sizes");
}

Shape Use::sizes(size_t input) const {
  if (const std::optional<Dims> known = value(input).sizes()) return {known->begin(), known->end()};
  const ArrayType& type = value(input).type();
  require(is_integer(type.dtype), "needs integers as its input {}, but got {}", input, type);
  return clamped_sizes(concrete(input).to_vector<int64_t>());
}

Dim Use::size(size_t input) const {
  const Shape elements = sizes(input);
  require(elements.size() == 1, "needs one number as its input {}, but got {}", input, elements);
  return elements[0];
}

double Use::number(size_t input) const {
  const std::vector<double> elements = reals(input);
  require(elements.size() == 1, "needs one number as its input {}, but got {}", input, elements.size());
  return elements[0];
}

const Setting* Use::find(std::string_view attribute) const {
  for (const auto& [name, setting] : step_.attributes) {
    if (name == attribute) return setting.get();
  }
  return nullptr;
}

template <class T>
const T* Use::get(std::string_view attribute, bool may_lack) const {
  const Setting* setting = find(attribute);
  require(setting != nullptr || may_lack, "lacks its attribute {}", attribute);
  const T* value = std::get_if<T>(setting);
  require(value != nullptr || setting == nullptr, "has an attribute {} of the wrong type", attribute);
  return value;
}

int64_t Use::integer(std::string_view attribute, std::optional<int64_t> otherwise) const {
  const auto* value = get<int64_t>(attribute, otherwise.has_value());
  return value != nullptr ? *value : otherwise.value_or(0);
}

double Use::real(std::string_view attribute, std::optional<double> otherwise) const {
  const auto* value = get<float>(attribute, otherwise.has_value());
  // Attributes are float32, and so are their defaults.
  return value != nullptr ? *value : static_cast<float>(otherwise.value_or(0));
}

std::string Use::text(std::string_view attribute) const { return *get<std::string>(attribute, false); }

Ints Use::integers(std::string_view attribute, const std::optional<Ints>& otherwise) const {
  const auto* values = get<std::vector<int64_t>>(attribute, otherwise.has_value());
  return values != nullptr ? Ints(values->begin(), values->end()) : otherwise.value_or(Ints{});
}

std::vector<float> Use::reals(std::string_view attribute) const {
  const auto* values = get<std::vector<float>>(attribute, true);
  return values != nullptr ? *values : std::vector<float>();
}

std::vector<std::string> Use::texts(std::string_view attribute) const {
  const auto* values = get<std::vector<std::string>>(attribute, true);
  return values != nullptr ? *values : std::vector<std::string>();
}

Array Use::tensor(std::string_view attribute) const { return *get<Array>(attribute, false); }

const Block& Use::body(std::string_view attribute) const { return **get<std::shared_ptr<Block>>(attribute, false); }

DType Use::dtype(std::string_view attribute, std::optional<DType> otherwise) const {
  const std::optional<DType> named = proto::dtype_of(static_cast<proto::DataType>(integer(attribute, 0)));
  if (named) return *named;
  if (!otherwise) fail(fmt::format("lacks its attribute {}", attribute));
  return *otherwise;
}

std::string_view Use::choice(std::string_view attribute, std::initializer_list<std::string_view> choices) const {
  const auto* given = get<std::string>(attribute, true);
  if (given == nullptr || given->empty()) return *choices.begin();
  const auto* found = std::ranges::find(choices, *given);
  if (found != choices.end()) return *found;
  fail(fmt::format("has {} as its {}, which is none of {}", io::quoted(*given), attribute,
                   join(choices, ", ", std::identity())));
}

int64_t Use::axis(const ArrayType& type, std::optional<int64_t> otherwise) const {
  return normalize_axis(integer("axis", otherwise), type, name());
}

std::optional<Shape> Use::list(std::string_view attribute, size_t input) const {
  if (has(input)) return sizes(input);
  if (!has(attribute)) return {};
  return clamped_sizes(integers(attribute));
}

std::optional<Axes> Use::axes(std::string_view attribute, size_t input, int64_t rank) const {
  const std::optional<Shape> given = list(attribute, input);
  if (!given) return {};
  Axes counted;
  for (const int64_t axis : static_sizes(*given)) {
    counted.push_back(axis < 0 ? axis + rank : axis);
    require(axis >= -rank && axis < rank && counted.index_of(counted.back()) + 1 == std::ssize(counted),
            "needs distinct axes among {}, but got {}", rank, *given);
  }
  return counted;
}

}  // namespace lisse::onnx

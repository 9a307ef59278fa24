// ONNX models as pure functions, which every transform accepts.
//
//   const auto [model, parameters] = onnx::load("resnet.onnx");
//   const Array logits = model(parameters, {images})[0];
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lisse/array.h"

namespace lisse::onnx {

// The floating-point initializers, by name, apart from scalars and those that decide a shape.
using Parameters = std::map<std::string, Array>;

// An input or an output, as the file declares it.
struct Port {
  std::string name;
  std::optional<DType> dtype;  // only an output may lack one
  // Empty if even the rank is unknown. A size that isn't fixed has the file's name for it, or one made from the port's.
  std::optional<Shape> shape;
};

// Copies share one cache of compiled code, and may be called from many threads.
class Function {
 public:
  // These two are for Lisse's own use.
  struct State;
  explicit Function(std::shared_ptr<const State> state) : state_(std::move(state)) {}

  // The outputs, in order. It is compiled as by jit. An input is converted to its declared dtype if it is of the same
  // kind. Random operators draw from `key`, and without one draw the same numbers at every call.
  Arrays operator()(const Parameters& parameters, const Arrays& inputs, const Array& key = {}, Caller = {}) const;

  // What the file declares.
  const std::vector<Port>& inputs() const;
  const std::vector<Port>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;

 private:
  std::shared_ptr<const State> state_;
};

struct Model {
  Function function;
  Parameters parameters;
};

// Throws FileError for a file that is damaged or past a limit, or whose external data lies outside its folder. Throws
// ValueError, with a list of them all, for operators and types that Lisse lacks.
Model load(const std::string& path, Caller = {});
// The same, from a file's contents. Such a model can have no external data.
Model parse(std::string_view bytes, Caller = {});

}  // namespace lisse::onnx

// A model made ready to trace: operators are looked up, functions are inlined, and names have become slots.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "onnx/model.h"
#include "onnx/value.h"

namespace lisse::onnx {

struct Operator;
struct Block;

// The place of a value. All the blocks of a program share one numbering, so a body reads outer values directly.
using Slot = uint32_t;
using Slots = std::vector<Slot>;
inline constexpr Slot kAbsent = 0;

using Setting = std::variant<std::monostate, float, int64_t, std::string, std::vector<float>, std::vector<int64_t>,
                             std::vector<std::string>, Array, std::shared_ptr<Block>>;

struct Step {
  const Operator* op = nullptr;
  int64_t opset = 0;
  std::string label{};  // for errors and profiles
  Slots inputs{}, outputs{};
  std::vector<std::pair<std::string, std::shared_ptr<const Setting>>> attributes{};
  Slots expired{};  // nothing after this step reads them
  // Whether a later step may need the results while tracing, as Reshape needs its shape.
  bool is_wanted = false;

  std::vector<Block*> bodies() const;
};

struct Block {
  Slots inputs{}, outputs{};
  std::vector<Step> steps{};
  Slots locals{};  // its inputs, and the results of its steps
};

struct Program {
  Block main{};
  Values constants{Value()};                   // one for each slot, absent for most
  std::map<std::string, Slot> initializers{};  // of the main graph
};

inline constexpr int64_t kNewestOpset = 26;

// `source` names the model in errors. External data is looked for beside `path`, and refused if that is empty.
Program link(const proto::Model& model, const std::string& source, const std::string& path);

// Sets Step::is_wanted. Returns, for each slot, whether it decides a shape whatever the model's inputs hold: such a
// value must stay a constant for the model to compile as one graph.
std::vector<bool> mark_wanted(Program& program);

// The values of one run.
class Frame {
 public:
  Frame(const Program& program, Array key) : values(program.constants), key(std::move(key)) {}

  // Binds the block's operations in the current trace.
  Values run(const Block& block, const Values& inputs);

  Values values;
  Array key;     // null if the caller gave none
  Arrays trips;  // the number of the current one, in each loop that is being traced
};

}  // namespace lisse::onnx

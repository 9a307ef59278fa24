// Putting an ONNX graph together: its nodes, its constants, and the values of its named sizes.
#pragma once

#include <map>
#include <set>

#include "export/signature.h"
#include "onnx/model.h"

namespace lisse::exporting {

namespace proto = onnx::proto;

using Name = std::string;
using Names = std::vector<Name>;

// A pair, which is a complex number or a key, has a last axis of its two halves.
ArrayType unpaired(ArrayType type);
// Runtimes do most arithmetic only in bool, int32, int64, float32 and float64, so each dtype is held in one of those.
DType holder_of(DType dtype);
proto::ValueInfo info_of(Name name, const ArrayType& type);

class OnnxBuilder {
 public:
  // `inputs` name the arguments, from whose shapes the sizes are read.
  OnnxBuilder(const Signature& signature, Names inputs) : signature_(signature), inputs_(std::move(inputs)) {}

  // No name from outside starts as these do.
  Name new_name() { return "/" + std::to_string(next_name_++); }
  Name add(const char* type, Names inputs, std::vector<proto::Attribute> attributes = {});
  Names add_many(const char* type, Names inputs, std::vector<proto::Attribute> attributes, size_t results);

  // In its own dtype.
  Name constant(const Array& value);
  // A vector of int64, and a scalar.
  Name sizes(const Shape& values);
  Name sizes(const Ints& values) { return sizes(Shape(values.begin(), values.end())); }
  Name scalar(Dim value);
  // A formula with a constant term may hold only for names of at least 1, so the model will refuse others.
  void rely_on(Dim size);

  Name cast(const Name& x, DType to);
  Name reshape(const Name& x, const Shape& from, const Shape& to);
  Name transpose(const Name& x, const Axes& order);

  // A graph for an attribute. `write` adds its nodes, and returns the names of the results.
  std::shared_ptr<const proto::Graph> subgraph(std::vector<proto::ValueInfo> inputs, Types results,
                                               const std::function<Names()>& write);
  // The main graph, without what no output needs.
  proto::Graph finish(std::vector<proto::ValueInfo> inputs, const Names& results,
                      std::vector<proto::ValueInfo> outputs);

 private:
  struct Reshaped {
    Name source;
    Shape shape;
  };

  Name size(Dim value);
  Name factor(const Factor& value);
  Name guard(const std::string& name);

  const Signature& signature_;
  Names inputs_;
  proto::Graph main_;
  proto::Graph* current_ = &main_;
  int64_t next_name_ = 0;
  std::map<std::string, Name> known_;  // constants and sizes, which all lie in the main graph
  std::map<Name, Reshaped> reshaped_;
  std::set<std::string> guarded_;  // the named sizes for which 0 would give wrong shapes
  Arrays kept_;                    // so that no other array gets the address of a constant
};

}  // namespace lisse::exporting

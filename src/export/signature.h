// What an exported function takes, and how the shapes of a call give its named sizes their values.
#pragma once

#include "base/symbolic.h"
#include "ir/dim_rule.h"

namespace lisse::exporting {

class Signature {
 public:
  // `name` is (size of that axis - rest) / coefficient. Only the names of earlier sources are in `rest`.
  struct Source {
    std::string name;
    size_t input, axis;
    int64_t coefficient;
    Dim rest;
  };

  // Throws ShapeError if the shapes don't determine all their names.
  Signature(std::string function, std::vector<ArrayType> types, std::vector<std::string> names,
            Constraints constraints);

  const std::vector<ArrayType>& types() const { return types_; }
  const std::vector<std::string>& names() const { return names_; }
  const std::vector<Source>& sources() const { return sources_; }

  // Throws ShapeError if `size` has a name that no argument gives.
  void require_known(Dim size) const;
  // Throws an error that names the argument and the size at fault.
  Sizes solve(Types given) const;
  // The types for these sizes. Throws ValueError unless there is exactly one for each name.
  std::vector<ArrayType> types_for(const std::map<std::string, int64_t>& sizes) const;

 private:
  bool is_known(const std::string& name) const;
  std::optional<Source> source_at(size_t input, size_t axis) const;
  [[noreturn]] void refuse(Types given, size_t input, const std::string& detail) const;
  std::string origins(Dim size, const Sizes& sizes) const;

  std::string function_;
  std::vector<ArrayType> types_;
  std::vector<std::string> names_;
  Constraints constraints_;
  std::vector<Source> sources_;
};

}  // namespace lisse::exporting

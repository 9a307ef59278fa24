#include "export/signature.h"

#include <algorithm>
#include <unordered_set>

#include "base/format.h"

namespace lisse::exporting {
namespace {

constexpr size_t kMostNames = 256;

// "n - 4 >= 0" as "n >= 4".
std::string constraint_text(Dim constraint) {
  const std::vector<SizeTerm> terms = terms_of(constraint);
  const int64_t constant = terms.empty() || !terms.back().factors.empty() ? 0 : terms.back().coefficient;
  if (!terms.empty() && terms[0].coefficient < 0) return fmt::format("{} <= {}", constant - constraint, constant);
  return fmt::format("{} >= {}", constraint - constant, -constant);
}

}  // namespace

Signature::Signature(std::string function, std::vector<ArrayType> types, std::vector<std::string> names,
                     Constraints constraints)
    : function_(std::move(function)),
      types_(std::move(types)),
      names_(std::move(names)),
      constraints_(std::move(constraints)) {
  std::vector<std::pair<size_t, size_t>> axes;
  std::unordered_set<size_t> seen;
  for (size_t input = 0; input < types_.size(); ++input) {
    for (size_t axis = 0; axis < types_[input].shape.size(); ++axis) {
      const Dim size = types_[input].shape[axis];
      if (!size.is_static() && seen.insert(size.hash()).second) axes.emplace_back(input, axis);
    }
  }
  if (axes.size() > kMostNames || constraints_.size() > kMostNames)
    throw ShapeError(fmt::format("{} has over {} different symbolic sizes, or constraints", function_, kMostNames));
  for (bool has_grown = true; has_grown;) {
    has_grown = false;
    for (const auto& [input, axis] : axes) {
      if (std::optional<Source> source = source_at(input, axis)) {
        sources_.push_back(std::move(*source));
        has_grown = true;
      }
    }
  }
  for (const auto& [input, axis] : axes) require_known(types_[input].shape[axis]);
  for (const Dim constraint : constraints_) require_known(constraint);
}

bool Signature::is_known(const std::string& name) const {
  return std::any_of(sources_.begin(), sources_.end(), [&](const Source& source) { return source.name == name; });
}

std::optional<Signature::Source> Signature::source_at(size_t input, size_t axis) const {
  const Dim size = types_[input].shape[axis];
  std::vector<std::string> unknown = names_in(size);
  std::erase_if(unknown, [&](const std::string& name) { return is_known(name); });
  if (unknown.size() != 1) return std::nullopt;
  for (const SizeTerm& term : terms_of(size)) {
    if (term.factors.size() != 1 || term.factors[0].kind != Factor::Kind::kName || term.factors[0].name != unknown[0])
      continue;
    const Dim rest = size - term.coefficient * Dim::named(unknown[0]);
    const std::vector<std::string> others = names_in(rest);
    if (std::find(others.begin(), others.end(), unknown[0]) == others.end())
      return Source{unknown[0], input, axis, term.coefficient, rest};
  }
  return std::nullopt;
}

void Signature::require_known(Dim size) const {
  if (size.is_static()) return;
  for (const std::string& name : names_in(size)) {
    if (is_known(name)) continue;
    throw ShapeError(fmt::format("the size {} cannot be found from the shapes of the arguments of {}", name, function_),
                     {.hint = fmt::format("give some argument an axis of size {0}, or of one such as 2*{0}+1", name)});
  }
}

void Signature::refuse(Types given, size_t input, const std::string& detail) const {
  throw ShapeError(fmt::format("{} was exported for {} of type {}, but got {}", function_, names_[input], types_[input],
                               given[input]),
                   {.detail = detail});
}

std::string Signature::origins(Dim size, const Sizes& sizes) const {
  std::string text;
  for (const std::string& name : names_in(size)) {
    const Source& source =
        *std::find_if(sources_.begin(), sources_.end(), [&](const Source& s) { return s.name == name; });
    text += fmt::format("; {} is {}, from axis {} of {}", name, sizes.at(name), source.axis, names_[source.input]);
  }
  return text;
}

Sizes Signature::solve(Types given) const {
  if (given.size() != types_.size())
    throw TreeError(fmt::format("{} takes {} arrays, but got {}", function_, types_.size(), given.size()));
  for (size_t i = 0; i < given.size(); ++i) {
    if (given[i].ndim() != types_[i].ndim()) refuse(given, i, fmt::format("it must have {} axes", types_[i].ndim()));
    if (given[i].dtype != types_[i].dtype) {
      throw DTypeError(fmt::format("{} was exported for {} of dtype {}, but got {}", function_, names_[i],
                                   types_[i].dtype, given[i].dtype));
    }
  }
  Sizes sizes;
  for (const auto& [name, input, axis, coefficient, rest] : sources_) {
    const Dim size = given[input].shape[axis], multiple = size - substituted(rest, sizes);
    const Dim value = floor_div(multiple, coefficient);
    if (value * coefficient != multiple || is_at_least(value, 1) != true) {
      refuse(given, input,
             fmt::format("axis {} has size {}, which isn't {} for any {} of at least 1{}", axis, size,
                         types_[input].shape[axis], name, origins(rest, sizes)));
    }
    sizes.emplace(name, value);
  }
  for (size_t i = 0; i < given.size(); ++i) {
    for (size_t axis = 0; axis < given[i].shape.size(); ++axis) {
      const Dim wanted = types_[i].shape[axis];
      if (substituted(wanted, sizes) == given[i].shape[axis]) continue;
      refuse(given, i,
             fmt::format("axis {} has size {}, but must have size {}{}", axis, given[i].shape[axis], wanted,
                         origins(wanted, sizes)));
    }
  }
  for (const Dim constraint : constraints_) {
    if (is_at_least(substituted(constraint, sizes), 0) == true) continue;
    throw ShapeError(
        fmt::format("{} was exported for {}{}", function_, constraint_text(constraint), origins(constraint, sizes)));
  }
  return sizes;
}

std::vector<ArrayType> Signature::types_for(const std::map<std::string, int64_t>& sizes) const {
  for (const auto& [name, size] : sizes) {
    if (!is_known(name)) throw ValueError(fmt::format("{} has no size called {}", function_, name));
    if (size < 1) throw ValueError(fmt::format("the size {} must be at least 1, but is {}", name, size));
  }
  for (const Source& source : sources_) {
    if (!sizes.contains(source.name))
      throw ValueError(fmt::format("the size {} of {} needs a value", source.name, function_));
  }
  const Sizes values(sizes.begin(), sizes.end());
  std::vector<ArrayType> types = types_;
  for (ArrayType& type : types) {
    for (Dim& size : type.shape) size = substituted(size, values);
  }
  return types;
}

}  // namespace lisse::exporting

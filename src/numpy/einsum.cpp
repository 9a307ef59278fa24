// Einstein summation: reading the subscripts, choosing an order, and contracting in pairs.
#include <algorithm>
#include <array>
#include <bitset>
#include <cmath>

#include "lisse/numpy/creation.h"
#include "lisse/numpy/products.h"
#include "lisse/numpy/reductions.h"
#include "lisse/numpy/shapes.h"
#include "numpy/common.h"
#include "numpy/contraction.h"

namespace lisse {
inline namespace numpy {
namespace {

// A letter's label is its code. The axes under an ellipsis count down from just below the letters.
constexpr int64_t kLabelCount = 128, kFirstLetter = 'A';
using LabelSet = std::bitset<kLabelCount>;

LabelSet set_of(const Ints& labels) {
  LabelSet set;
  for (const int64_t label : labels) set.set(label);
  return set;
}

// The subscripts, checked against the operands.
class Equation {
 public:
  Equation(std::string_view subscripts, Span<Array> operands) : text_(subscripts), operands_(operands) {
    require_some(operands, "einsum");
    std::string text(subscripts);
    std::erase(text, ' ');
    const size_t arrow = text.find("->");
    std::string_view rest = std::string_view(text).substr(0, arrow);
    const size_t terms = std::count(rest.begin(), rest.end(), ',') + 1;
    if (terms != operands.size()) throw failure(fmt::format("the subscripts are for {} operands", terms));
    sizes.fill(1);
    for (const Array& operand : operands) {
      const std::string_view term = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(term.size() + 1, rest.size()));
      read_input(term, operand);
    }
    if (arrow == std::string::npos) {
      infer_output();
    } else {
      read_output(std::string_view(text).substr(arrow + 2));
    }
  }

  std::vector<Ints> inputs;
  Ints output;
  std::array<Dim, kLabelCount> sizes;

 private:
  ShapeError failure(const std::string& detail) const {
    const std::string types = join(operands_, ", ", [](const Array& x) { return to_string(x.type()); });
    return {fmt::format("einsum cannot apply \"{}\" to {}", text_, types), {.detail = detail}};
  }

  Ints labels_of(std::string_view term, int64_t hidden_axes) const {
    const size_t dots = term.find("...");
    Ints labels;
    for (size_t i = 0; i < term.size(); ++i) {
      const char c = term[i];
      if (i == dots) {
        labels.append(axis_range(kFirstLetter - hidden_axes, kFirstLetter));
        i += 2;
      } else if ((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z')) {
        labels.push_back(c);
      } else {
        throw failure(fmt::format("\"{}\" may hold only the letters a-z and A-Z, and one ellipsis", term));
      }
    }
    return labels;
  }

  void read_input(std::string_view term, const Array& operand) {
    const int64_t hidden = operand.ndim() - static_cast<int64_t>(labels_of(term, 0).size());
    if (hidden < 0 || hidden > (term.find("...") == std::string_view::npos ? 0 : kFirstLetter)) {
      throw failure(fmt::format("\"{}\" doesn't name the {} axes of {}", term, operand.ndim(), operand.type()));
    }
    hidden_axes_ = std::max(hidden_axes_, hidden);
    const Ints& labels = inputs.emplace_back(labels_of(term, hidden));
    for (int64_t axis = 0; axis < operand.ndim(); ++axis) {
      const int64_t label = labels[axis];
      const Dim size = operand.dim(axis), first = operand.dim(labels.index_of(label));
      if (size != first || (size != 1 && sizes[label] != 1 && size != sizes[label])) {
        const std::string name = label < kFirstLetter ? "..." : std::string(1, static_cast<char>(label));
        throw failure(fmt::format("\"{}\" has sizes {} and {}", name, size != first ? first : sizes[label], size));
      }
      if (size != 1) sizes[label] = size;
      ++uses_[label];
    }
  }

  void infer_output() {
    output = labels_of("...", hidden_axes_);
    for (int64_t label = kFirstLetter; label < kLabelCount; ++label) {
      if (uses_[label] == 1) output.push_back(label);
    }
  }

  void read_output(std::string_view term) {
    output = labels_of(term, hidden_axes_);
    for (size_t i = 0; i < output.size(); ++i) {
      if (uses_[output[i]] == 0 || output.index_of(output[i]) != static_cast<int64_t>(i)) {
        throw failure(fmt::format("the result's \"{}\" is repeated, or in no operand", static_cast<char>(output[i])));
      }
    }
  }

  std::string_view text_;
  Span<Array> operands_;
  std::array<int64_t, kLabelCount> uses_{};
  int64_t hidden_axes_ = 0;
};

// The labels that are needed after the terms `first` and `second` are gone.
LabelSet still_needed(const std::vector<LabelSet>& terms, size_t first, size_t second, LabelSet output) {
  for (size_t i = 0; i < terms.size(); ++i) {
    if (i != first && i != second) output |= terms[i];
  }
  return output;
}

// Replaces two items by one at the end, as a step of a path does.
template <class T>
void replace_pair(std::vector<T>& items, size_t first, size_t second, T result) {
  items.erase(items.begin() + static_cast<int64_t>(second));
  items.erase(items.begin() + static_cast<int64_t>(first));
  items.push_back(std::move(result));
}

// Finds the order with the fewest multiplications. While many terms are left it takes the step that shrinks them most.
class PathSearch {
 public:
  explicit PathSearch(const Equation& equation) : equation_(equation), output_(set_of(equation.output)) {}

  EinsumPath run() {
    std::vector<LabelSet> terms;
    for (const Ints& labels : equation_.inputs) terms.push_back(set_of(labels));
    for (size_t i = 0; i < terms.size(); ++i) terms[i] &= still_needed(terms, i, i, output_);
    extend(terms, 0);
    return best_;
  }

 private:
  static constexpr size_t kMostTermsSearched = 6;

  double volume(const LabelSet& labels) const {
    double count = 1;
    for (int64_t label = 0; label < kLabelCount; ++label) {
      const Dim size = equation_.sizes[label];
      if (labels[label]) count *= size.is_static() ? static_cast<double>(size.value()) : 128;
    }
    return count;
  }

  LabelSet result_of(const std::vector<LabelSet>& terms, size_t first, size_t second) const {
    return (terms[first] | terms[second]) & still_needed(terms, first, second, output_);
  }

  void extend(const std::vector<LabelSet>& terms, double cost) {
    if (!best_.empty() && cost >= best_cost_) return;
    if (terms.size() == 1) {
      best_ = path_;
      best_cost_ = cost;
      return;
    }
    std::pair<size_t, size_t> greedy{0, 1};
    double least_growth = INFINITY;
    for (size_t second = 1; second < terms.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        if (terms.size() <= kMostTermsSearched) {
          step(terms, first, second, cost);
          continue;
        }
        const double growth = volume(result_of(terms, first, second)) - volume(terms[first]) - volume(terms[second]);
        if (growth < least_growth) greedy = {first, second};
        least_growth = std::min(growth, least_growth);
      }
    }
    if (terms.size() > kMostTermsSearched) step(terms, greedy.first, greedy.second, cost);
  }

  void step(std::vector<LabelSet> terms, size_t first, size_t second, double cost) {
    cost += volume(terms[first] | terms[second]);
    replace_pair(terms, first, second, result_of(terms, first, second));
    path_.emplace_back(first, second);
    extend(terms, cost);
    path_.pop_back();
  }

  const Equation& equation_;
  LabelSet output_;
  EinsumPath path_, best_;
  double best_cost_ = 0;
};

// Takes the diagonal where a label repeats, and drops axes of size 1 that only broadcast.
Labelled simplified(Labelled x, const Equation& equation) {
  for (int64_t axis = x.array.ndim() - 1; axis >= 0; --axis) {
    const int64_t label = x.labels[axis], first = x.labels.index_of(label);
    if (first != axis) {
      x.array = moveaxis(diagonal(x.array, 0, first, axis), -1, first);
    } else if (x.array.dim(axis) != equation.sizes[label]) {
      x.array = squeeze(x.array, axis);
    } else {
      continue;
    }
    x.labels.erase(x.labels.begin() + axis);
  }
  return x;
}

Labelled summed_down_to(const Labelled& x, const LabelSet& needed, DType dtype) {
  Axes axes;
  for (int64_t axis = 0; axis < x.array.ndim(); ++axis) {
    if (!needed[x.labels[axis]]) axes.push_back(axis);
  }
  if (axes.empty()) return x;
  return {sum(x.array, axes, {.dtype = dtype}), pick(x.labels, other_axes(axes, x.array.ndim()))};
}

std::vector<LabelSet> label_sets(const std::vector<Labelled>& terms) {
  std::vector<LabelSet> sets;
  sets.reserve(terms.size());
  for (const Labelled& term : terms) sets.push_back(set_of(term.labels));
  return sets;
}

}  // namespace

Array einsum(std::string_view subscripts, Span<Array> operands, OptionalDType dtype, Caller) {
  const Equation equation(subscripts, operands);
  const LabelSet output = set_of(equation.output);
  const ElementType element = dtype ? ElementType{*dtype} : common_element(operands);
  return fuse_list(operands, [&](const Arrays& in) {
    std::vector<Labelled> terms;
    for (size_t i = 0; i < in.size(); ++i) terms.push_back(simplified({in[i], equation.inputs[i]}, equation));
    const std::vector<LabelSet> sets = label_sets(terms);
    for (size_t i = 0; i < in.size(); ++i) {
      terms[i] = summed_down_to(terms[i], still_needed(sets, i, i, output), element.dtype);
    }
    for (const auto& [first, second] : PathSearch(equation).run()) {
      const LabelSet needed = still_needed(label_sets(terms), first, second, output);
      const Ints present = joined(terms[first].labels, terms[second].labels);
      Ints wanted;
      for (const int64_t label : joined(equation.output, present)) {
        if (needed[label] && present.contains(label) && !wanted.contains(label)) wanted.push_back(label);
      }
      replace_pair(terms, first, second, contract(terms[first], terms[second], wanted, element.dtype));
    }
    return cast(arranged(terms[0], equation.output), element);
  });
}

EinsumPath einsum_path(std::string_view subscripts, Span<Array> operands, Caller) {
  const Equation equation(subscripts, operands);
  return PathSearch(equation).run();
}

}  // namespace numpy
}  // namespace lisse

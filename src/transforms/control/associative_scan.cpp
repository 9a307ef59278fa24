// Running combinations in logarithmic depth, from slices alone, so that it needs no rules of its own.

#include "lisse/control_flow.h"
#include "primitives/rules.h"

namespace lisse::flat {
namespace {

class PrefixScan {
 public:
  PrefixScan(const Combine& combine, Axes axes, const LeafPath& path)
      : combine_(combine), axes_(std::move(axes)), path_(path) {}

  // Scanning the combined pairs gives the odd places. Each even place is then one step on from an odd one.
  Arrays run(const Arrays& x, int64_t length) const {
    if (length < 2) return x;
    const int64_t pairs = length / 2, evens = (length - 1) / 2;
    const Arrays odd = run(combined(sliced(x, 0, length - 1, 2), sliced(x, 1, length, 2)), pairs);
    Arrays even = sliced(x, 0, 1);
    if (evens > 0) even = appended(even, combined(sliced(odd, 0, evens), sliced(x, 2, length, 2)));
    Arrays woven = sliced(even, 0, pairs);
    for (size_t i = 0; i < x.size(); ++i) {
      const int64_t next = axes_[i] + 1;
      Shape shape = woven[i].shape();
      shape[axes_[i]] = 2 * pairs;
      const Arrays pair{lax::expand_dims(woven[i], {next}), lax::expand_dims(odd[i], {next})};
      woven[i] = lax::reshape(lax::concatenate(pair, next, {nullptr}), shape);
    }
    return length % 2 == 0 ? woven : appended(woven, sliced(even, pairs, pairs + 1));
  }

  Arrays reversed(Arrays x) const {
    for (size_t i = 0; i < x.size(); ++i) x[i] = lax::rev(x[i], {axes_[i]});
    return x;
  }

  std::string name_of(size_t leaf) const { return "elems" + (path_ ? path_(leaf) : fmt::format("[{}]", leaf)); }

 private:
  Arrays sliced(Arrays x, int64_t start, int64_t limit, int64_t stride = 1) const {
    for (size_t i = 0; i < x.size(); ++i) x[i] = lax::slice_in_dim(x[i], start, limit, stride, axes_[i]);
    return x;
  }

  Arrays appended(Arrays x, const Arrays& more) const {
    for (size_t i = 0; i < x.size(); ++i) x[i] = lax::concatenate({x[i], more[i]}, axes_[i], {nullptr});
    return x;
  }

  Arrays combined(const Arrays& a, const Arrays& b) const {
    Arrays results = combine_(a, b);
    if (results.size() != a.size()) {
      throw TreeError(
          fmt::format("associative_scan combines {} arrays, but its function returns {}", a.size(), results.size()));
    }
    for (size_t i = 0; i < a.size(); ++i) {
      if (results[i].shape() == a[i].shape() && results[i].dtype() == a[i].dtype()) continue;
      const std::string summary = fmt::format(
          "associative_scan needs a function that keeps types, but slices of {} go in as {} and come out as {}",
          name_of(i), a[i].type(), results[i].type());
      if (results[i].shape() == a[i].shape()) throw DTypeError(summary);
      throw ShapeError(summary, {.hint = "it is given many elements at once; vmap a function that combines only two"});
    }
    return results;
  }

  const Combine& combine_;
  Axes axes_;
  const LeafPath& path_;
};

}  // namespace

Arrays associative_scan(const Combine& combine, const Arrays& elements, const AssociativeScanOptions& options,
                        const LeafPath& path) {
  if (elements.empty()) return {};
  Axes axes;
  for (const Array& x : elements) axes.push_back(normalize_axis(options.axis, x.type(), "associative_scan"));
  const PrefixScan scan(combine, axes, path);
  const int64_t length = elements[0].shape()[axes[0]].value();
  for (size_t i = 1; i < elements.size(); ++i) {
    if (elements[i].shape()[axes[i]] == length) continue;
    throw ShapeError(fmt::format("associative_scan needs one length along axis {}, but {} is {} and {} is {}",
                                 options.axis, scan.name_of(0), elements[0].type(), scan.name_of(i),
                                 elements[i].type()));
  }
  return options.reverse ? scan.reversed(scan.run(scan.reversed(elements), length)) : scan.run(elements, length);
}

}  // namespace lisse::flat

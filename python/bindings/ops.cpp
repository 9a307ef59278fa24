// lisse.ops
#include "lisse/ops.h"

#include "numpy_arguments.h"
#include "sizes.h"

namespace lisse::python {
namespace {

template <auto Reduce>
Array over_segments(const ArrayLike& data, const ArrayLike& ids, std::optional<Size> count, Ignored /*sorted*/,
                    Ignored /*unique*/, Ignored /*bucket_size*/, OutOfBounds mode) {
  return Reduce(data, ids, count, mode);
}

const Registration ops_names("ops", [](Scope& m) {
  constexpr const char* kSignature =
      "(data: ArrayLike, segment_ids: ArrayLike, num_segments: int | None = None, indices_are_sorted: bool = False, "
      "unique_indices: bool = False, bucket_size: int | None = None, mode: str | None = None) -> Array";
  m.def("segment_sum", kSignature, "The sum of the rows that have each id.", over_segments<ops::segment_sum>);
  m.def("segment_prod", kSignature, "The product of the rows that have each id.", over_segments<ops::segment_prod>);
  m.def("segment_max", kSignature, "The maximum of the rows that have each id.", over_segments<ops::segment_max>);
  m.def("segment_min", kSignature, "The minimum of the rows that have each id.", over_segments<ops::segment_min>);
});

}  // namespace
}  // namespace lisse::python

// lisse.optim.muon
#include "lisse/optim/muon.h"
#include "optim/casters.h"

namespace lisse::python {
namespace {

optim::NewtonSchulzCoefficients to_coefficients(nb::handle given) {
  if (PyUnicode_Check(given.ptr())) {
    if (choice_among(given, "ns_coeffs", {"standard", "dion"}) == 0) return optim::ScaleByMuonOptions().ns_coeffs;
    // From Ahn et al., Dion: distributed orthonormalized updates, 2025.
    return {{4.0848, -6.8946, 2.927},
            {3.9505, -6.3029, 2.6377},
            {3.7418, -5.5913, 2.3037},
            {2.8769, -3.1427, 1.2046},
            {2.8366, -3.0525, 1.2012}};
  }
  const Array table = to_array(given, float64);
  if (table.ndim() < 1 || table.ndim() > 2 || table.dim(-1) != 3) throw WrongType("a triple, or a list of them", given);
  const std::vector<double> values = table.to_vector<double>();
  optim::NewtonSchulzCoefficients triples;
  for (size_t i = 0; i < values.size(); i += 3) triples.push_back({values[i], values[i + 1], values[i + 2]});
  return triples;
}

std::optional<optim::MuonDimensionNumbers> to_dimension_numbers(nb::handle given) {
  if (given.is_none()) return std::nullopt;
  const auto [rows, columns] = Caster<std::pair<Ints, Ints>>::load(given);
  return optim::MuonDimensionNumbers{rows, columns};
}

optim::MuonLayout to_layout(nb::handle given) { return to_per_leaf(given, to_dimension_numbers); }

optim::Preconditioning to_preconditioning(nb::handle given) {
  return static_cast<optim::Preconditioning>(
      choice_among(given, "preconditioning", {"frobenius", "spectral", "aol", "schatten"}));
}

Optimizer scale_by_muon(nb::handle coefficients, int64_t steps, const ArrayLike& beta, const ArrayLike& eps,
                        OptionalDType mu_dtype, bool nesterov, bool adaptive, nb::handle preconditioning,
                        nb::handle layout) {
  return optim::scale_by_muon({to_coefficients(coefficients), steps, beta, eps, mu_dtype, nesterov, adaptive,
                               to_preconditioning(preconditioning), to_layout(layout)});
}

Optimizer muon(const optim::Schedule& rate, nb::handle coefficients, int64_t steps, const ArrayLike& beta,
               const ArrayLike& eps, const optim::Schedule& decay, const optim::Mask& mask, OptionalDType mu_dtype,
               bool nesterov, bool adaptive, nb::handle preconditioning, const ArrayLike& b1, const ArrayLike& b2,
               const ArrayLike& eps_root, const optim::Schedule& adam_decay, const optim::Schedule& adam_rate,
               nb::handle layout, const ArrayOrNone& rms) {
  return optim::muon({rate, to_coefficients(coefficients), steps, beta, eps, decay, mask, mu_dtype, nesterov, adaptive,
                      to_preconditioning(preconditioning), b1, b2, eps_root, adam_decay, adam_rate, to_layout(layout),
                      rms});
}

const Registration muon_names("optim_contrib", [](Scope& m) {
  m.def("scale_by_muon",
        "(ns_coeffs: Any = 'standard', ns_steps: int = 5, beta: ArrayLike = 0.95, eps: ArrayLike = 1e-8, mu_dtype: "
        "DTypeLike | None = None, *, nesterov: bool = True, adaptive: bool = False, preconditioning: str = "
        "'frobenius', weight_dimension_numbers: PyTree = None) -> Optimizer",
        "Momentum, with each matrix made nearly orthogonal.", scale_by_muon);
  m.def("muon",
        "(learning_rate: ScalarOrSchedule, ns_coeffs: Any = 'standard', ns_steps: int = 5, beta: ArrayLike = 0.95, "
        "eps: ArrayLike = 1e-8, weight_decay: ScalarOrSchedule = 0.0, weight_decay_mask: MaskOrFn = None, mu_dtype: "
        "DTypeLike | None = None, *, nesterov: bool = True, adaptive: bool = False, preconditioning: str = "
        "'frobenius', adam_b1: ArrayLike = 0.9, adam_b2: ArrayLike = 0.999, adam_eps_root: ArrayLike = 0.0, "
        "adam_weight_decay: ScalarOrSchedule = 0.0, adam_learning_rate: ScalarOrSchedule | None = None, "
        "muon_weight_dimension_numbers: PyTree = None, consistent_rms: ArrayLike | None = None) -> Optimizer",
        "Orthogonalised momentum for the matrices, and AdamW for the other parameters.", muon);
});

}  // namespace
}  // namespace lisse::python

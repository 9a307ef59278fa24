// Muon: momentum whose matrices are made nearly orthogonal, by Newton-Schulz iterations.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "lisse/optim/optimizer.h"
#include "lisse/optim/schedules.h"

namespace lisse::optim {

// The axes of a weight that make a matrix's rows and columns. Any others count matrices.
struct MuonDimensionNumbers {
  Axes reduction_axis{0}, output_axis{1};
};
// Nothing, for a leaf that Muon leaves to Adam. A null one picks the leaves with two axes.
using MuonLayout = PerLeaf<std::optional<MuonDimensionNumbers>>;

// One triple (a, b, c) for all iterations of x = a x + (b G + c G G) x, where G = x x^T; or one for each.
using NewtonSchulzCoefficients = std::vector<std::array<double, 3>>;
// How a matrix is first scaled so that no singular value is above 1.
enum class Preconditioning : uint8_t { kFrobenius, kSpectral, kAol, kSchatten };

struct ScaleByMuonOptions {
  NewtonSchulzCoefficients ns_coeffs{{3.4445, -4.775, 2.0315}};
  int64_t ns_steps = 5;
  ArrayLike beta{0.95, nullptr}, eps{1e-8, nullptr};
  OptionalDType mu_dtype{};
  bool nesterov = true;
  bool adaptive = false;  // scale each update by its inner product with the momentum
  Preconditioning preconditioning = Preconditioning::kFrobenius;
  MuonLayout weight_dimension_numbers{};
};
// The momentum and the iterations, without a learning rate or weight decay.
Optimizer scale_by_muon(const ScaleByMuonOptions& options = {});

struct MuonOptions {
  Schedule learning_rate{};
  NewtonSchulzCoefficients ns_coeffs{{3.4445, -4.775, 2.0315}};
  int64_t ns_steps = 5;
  ArrayLike beta{0.95, nullptr}, eps{1e-8, nullptr};
  Schedule weight_decay = 0.0;
  Mask weight_decay_mask{};
  OptionalDType mu_dtype{};
  bool nesterov = true, adaptive = false;
  Preconditioning preconditioning = Preconditioning::kFrobenius;
  ArrayLike adam_b1{0.9, nullptr}, adam_b2{0.999, nullptr}, adam_eps_root{0.0, nullptr};
  Schedule adam_weight_decay = 0.0;
  Schedule adam_learning_rate{};  // by default the same as Muon's
  MuonLayout muon_weight_dimension_numbers{};
  ArrayLike consistent_rms = none;  // the root mean square to give every update, whatever its shape
};
// Muon for the matrices, and AdamW for the rest.
Optimizer muon(const MuonOptions& options);

}  // namespace lisse::optim

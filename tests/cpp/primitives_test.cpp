// Walks the list of primitives, and tries every rule on each one's example.

#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "compiler/compile.h"
#include "ir/stage.h"
#include "ir/text.h"
#include "lisse/error.h"
#include "lisse/flat.h"
#include "lisse/lax.h"
#include "lisse/operators.h"

namespace lisse {
namespace {

// Every test in this program has the verifier run between passes.
[[maybe_unused]] const bool kVerifies = (set_verify_passes(true), true);

class EveryPrimitive : public testing::TestWithParam<size_t> {
 protected:
  Array sample(const ArrayType& type) {
    std::vector<std::byte> bytes(type.nbytes());
    std::uniform_real_distribution<double> fraction(0.2, 0.8);
    for (size_t at = 0; at < bytes.size(); at += itemsize(type.dtype)) {
      const Scalar number =
          is_inexact(type.dtype) ? Scalar::complex(fraction(engine_), fraction(engine_)) : Scalar(engine_() % 4);
      number.store(type.dtype, &bytes[at]);
    }
    return Array::from_bytes(type, bytes.data());
  }

  Arrays samples(Types types) {
    Arrays arrays;
    for (const ArrayType& type : types) arrays.push_back(sample(type));
    return arrays;
  }

  flat::Function function() const {
    return [this](const Arrays& in) { return example_.op->bind(in); };
  }

  const PrimitiveEntry& entry_ = registered_primitives()[GetParam()];
  const Example example_ = parse_example(entry_.example);

 private:
  std::mt19937 engine_{7};
};

std::vector<Scalar> elements(const Array& array) {
  std::vector<Scalar> numbers;
  const auto* bytes = static_cast<const std::byte*>(array.data());
  for (int64_t at = 0; at < array.type().nbytes(); at += static_cast<int64_t>(itemsize(array.dtype()))) {
    numbers.push_back(Scalar::load(array.dtype(), bytes + at));
  }
  return numbers;
}

// The real part of the sum of products, which is the pairing that transposition keeps.
double pairing(const Arrays& a, const Arrays& b) {
  double total = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    if (!is_inexact(a[i].dtype())) continue;
    const std::vector<Scalar> x = elements(a[i]), y = elements(b[i]);
    for (size_t j = 0; j < x.size(); ++j) total += x[j].real() * y[j].real() - x[j].imag() * y[j].imag();
  }
  return total;
}

void expect_near(double actual, double expected) {
  if (std::isnan(expected)) {
    EXPECT_TRUE(std::isnan(actual));
  } else if (std::isinf(expected)) {
    EXPECT_EQ(actual, expected);
  } else {
    EXPECT_NEAR(actual, expected, 1e-4 * (1 + std::abs(expected)));
  }
}

TEST_P(EveryPrimitive, PrintsAndParses) {
  EXPECT_EQ(example_.op->name(), entry_.name);
  const std::string text = to_string(*stage_closed(function(), example_.operands));
  EXPECT_EQ(to_string(parse_graph(text)), text);
}

TEST_P(EveryPrimitive, CompilesToResultsOfItsTypes) {
  EXPECT_EQ(types_of(function()(samples(example_.operands))), example_.op->infer(example_.operands));
}

TEST_P(EveryPrimitive, MapsAsALoopWould) {
  constexpr int64_t kExamples = 3;
  // Each operand is mapped alone, and then all together.
  for (size_t alone = 0; alone <= example_.operands.size(); ++alone) {
    std::vector<ArrayType> types = example_.operands;
    flat::VmapOptions options{
        .in_axes = std::vector<flat::MappedAxis>(types.size()), .out_axes = {}, .axis_size = kExamples};
    for (size_t i = 0; i < types.size(); ++i) {
      if (i != alone && alone < types.size()) continue;
      options.in_axes[i] = 0;
      types[i].shape.insert(types[i].shape.begin(), kExamples);
    }
    const Arrays batch = samples(types), results = flat::vmap(function(), batch, options);
    for (int64_t n = 0; n < kExamples; ++n) {
      const auto example = [&](const Array& x) { return lax::squeeze(lax::slice_in_dim(x, n, n + 1), {0}); };
      Arrays one = batch;
      for (size_t i = 0; i < one.size(); ++i) one[i] = options.in_axes[i] ? example(one[i]) : one[i];
      const Arrays expected = function()(one);
      for (size_t i = 0; i < expected.size(); ++i) {
        ASSERT_EQ(example(results[i]).shape(), expected[i].shape());
        const std::vector<Scalar> got = elements(example(results[i])), wanted = elements(expected[i]);
        for (size_t j = 0; j < got.size(); ++j) {
          expect_near(got[j].real(), wanted[j].real());
          expect_near(got[j].imag(), wanted[j].imag());
        }
      }
    }
  }
}

TEST_P(EveryPrimitive, HasAReverseModeThatIsTheTransposeOfItsForwardMode) {
  const Arrays primals = samples(example_.operands), tangents = samples(example_.operands);
  try {
    const flat::Duals forward = flat::jvp(function(), primals, tangents);
    const Arrays cotangents = samples(types_of(forward.primals));
    expect_near(pairing(flat::vjp(function(), primals).linear(cotangents), tangents),
                pairing(cotangents, forward.tangents));
  } catch (const Error& error) {
    // Some operations, such as callbacks, refuse to be differentiated. A missing rule is an internal error.
    EXPECT_NE(error.kind(), ErrorKind::kInternal) << error.what();
    EXPECT_NE(example_.op->lowering(), Lowering::kPointwise) << error.what();
    EXPECT_FALSE(example_.op->is_linear()) << error.what();
  }
}

INSTANTIATE_TEST_SUITE_P(Registered, EveryPrimitive, testing::Range<size_t>(0, registered_primitives().size()),
                         [](const testing::TestParamInfo<size_t>& info) {
                           return registered_primitives()[info.param].name;
                         });

}  // namespace
}  // namespace lisse

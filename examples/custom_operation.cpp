// Two operations with kernels of their own, which then work under jit, grad and vmap like any other.

#include <cmath>
#include <cstdio>

#include "lisse/jit.h"
#include "lisse/lax.h"
#include "lisse/operation.h"
#include "lisse/operators.h"
#include "lisse/transforms.h"

using namespace lisse;
using Types = std::vector<ArrayType>;
using In = std::vector<KernelInput>;
using Out = std::vector<KernelOutput>;

// Lambert's W, the w for which w exp(w) = x, for x >= 0. The kernel iterates, but the derivative has a closed form.
Array lambert_w(const Array& x) {
  static const Operation operation({
      .name = "lambert_w",
      .result_types = [](const Types& in) { return in; },
      .kernel =
          [](const In& in, const Out& out) {
            const float* values = in[0].data<float>();
            float* results = out[0].data<float>();
            for (int64_t i = 0; i < in[0].size(); ++i) {
              double w = std::log1p(values[i]);
              for (int step = 0; step < 12; ++step) w -= (w - values[i] * std::exp(-w)) / (1 + w);
              results[i] = static_cast<float>(w);
            }
          },
      .jvp =
          [](const Arrays& in, const Arrays& tangents) {
            const Array w = lambert_w(in[0]);
            return flat::Duals{{w}, {tangents[0] * (lax::exp(-w) / (1 + w))}};
          },
      // The kernel takes any shape, so a batch is just a larger array.
      .batch = [](const Arrays& in, const std::vector<bool>&, Dim) { return Arrays{lambert_w(in[0])}; },
  });
  return operation({x})[0];
}

// y[i] = x[i] + y[i - 1] / 2. It is linear, so its transpose is all that derivatives need. It has no vmap rule, so
// vmap runs the kernel on each example.
Array echo(const Array& x) {
  static const Operation operation({
      .name = "echo",
      .result_types =
          [](const Types& in) {
            if (in[0].ndim() != 1) throw ShapeError("echo needs a vector, but got " + to_string(in[0]));
            return in;
          },
      .kernel =
          [](const In& in, const Out& out) {
            const float* values = in[0].data<float>();
            float* results = out[0].data<float>();
            float sum = 0;
            for (int64_t i = 0; i < in[0].size(); ++i) results[i] = sum = values[i] + sum / 2;
          },
      .transpose = [](const Arrays& cotangents, const Arrays&,
                      const Types&) { return Arrays{lax::rev(echo(lax::rev(cotangents[0], {0})), {0})}; },
  });
  return operation({x})[0];
}

void show(const char* label, const Array& x) {
  std::printf("%s:", label);
  for (const float value : x.to_vector<float>()) std::printf(" %.4f", value);
  std::printf("\n");
}

int main() {
  const Array x = Array::from_vector<float>({0, std::exp(1.0F)});
  show("W", lambert_w(x));
  show("W'", jit(vmap(grad(lambert_w)))(x));
  show("W''", vmap(grad(grad(lambert_w)))(x));

  const Array rows = Array::from_vector<float>({1, 0, 0, 0, 4, 0}, Shape{2, 3});
  show("echo", vmap(echo)(rows));
  show("gradient", jit(grad([](const Array& signal) { return lax::reduce_sum(vmap(echo)(signal), {0, 1}); }))(rows));
}

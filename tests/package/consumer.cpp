#include <lisse/lisse.h>

#include <cstdio>

using namespace lisse;

namespace {

Array loss(const nn::MLP& model, const Array& x) { return mean(optim::squared_error(model(x), x * x)); }

}  // namespace

int main() {
  const Array x = random::normal(random::key(0), {64, 3});
  const train::Step step(loss, optim::adam({.learning_rate = 1e-2}));
  train::State state = step.init(nn::MLP(3, 3, 32, 2, random::key(1)));
  const auto before = loss(state.model, x).item<float>();
  for (int i = 0; i < 200; ++i) state = step(state, x).first;
  const auto after = loss(state.model, x).item<float>();
  std::printf("the loss fell from %g to %g\n", before, after);
  return after < before / 20 ? 0 : 1;
}

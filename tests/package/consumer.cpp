#include <lisse/lisse.h>

#include <cstdio>

int main() {
  const auto slope = lisse::jit(lisse::grad([](const lisse::Array& x) { return x * x * x; }));
  const auto found = slope(lisse::asarray(2.0)).item<float>();
  std::printf("the slope of x^3 at 2 is %g\n", found);
  return found == 12 ? 0 : 1;
}

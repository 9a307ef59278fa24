// Fits a line to points that are spread over the processes of a job: mpirun -n 2 build/examples/processes
#include <cstdio>

#include "lisse/jit.h"
#include "lisse/multihost.h"
#include "lisse/numpy.h"
#include "lisse/transforms.h"

using namespace lisse;

int main() {
  // Each process makes only its own points. Together they run from -1 to 1, and lie on y = 3x + 2.
  constexpr int64_t kEach = 64;
  const auto index = static_cast<double>(process_index()), count = static_cast<double>(process_count());
  const Array own = (arange(kEach) / double{kEach} + index) * 2 / count - 1;
  const Mesh mesh = make_mesh({device_count()}, {"data"});
  const Array x = make_array_from_process_local_data({mesh, {"data"}}, own);
  const Array y = 3 * x + 2;

  const auto step = jit([](const Array& slope, const Array& offset, const Array& x, const Array& y) {
    const auto loss = [&](const std::tuple<Array, Array>& line) {
      return mean(square(std::get<0>(line) * x + std::get<1>(line) - y));
    };
    const auto [by_slope, by_offset] = grad(loss)(std::tuple{slope, offset});
    return std::tuple{slope - 0.5 * by_slope, offset - 0.5 * by_offset};
  });
  Array slope = zeros({}), offset = zeros({});
  for (int i = 0; i < 50; ++i) std::tie(slope, offset) = step(slope, offset, x, y);

  if (process_index() == 0) {
    std::printf("%s points: y = %.3f x + %.3f\n", to_string(x.shape()).c_str(), slope.item<float>(),
                offset.item<float>());
  }
}

// Matrix products and convolutions of many shapes, in float32, beside OpenBLAS and the processor's peak.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <functional>
#include <string>
#include <thread>
#include <vector>

#include "lisse/convolution.h"
#include "lisse/jit.h"
#include "lisse/numpy.h"
#include "lisse/random.h"

namespace {

using namespace lisse;
using Clock = std::chrono::steady_clock;

// The median over a fifth of a second, after a warm-up. The pause lets the last library's threads stop spinning.
double seconds_of(const std::function<void()>& call) {
  std::this_thread::sleep_for(std::chrono::milliseconds(150));
  for (int i = 0; i < 3; ++i) call();
  std::vector<double> times;
  for (const auto end = Clock::now() + std::chrono::milliseconds(200); times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    call();
    times.push_back(std::chrono::duration<double>(Clock::now() - start).count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

// Twelve independent chains of multiply-adds on each thread, in registers.
double peak_flops(unsigned threads) {
#if defined(__AVX512F__)
  constexpr int kBytes = 64;
#elif defined(__AVX__)
  constexpr int kBytes = 32;
#else
  constexpr int kBytes = 16;
#endif
  using Vector = float __attribute__((vector_size(kBytes)));
  constexpr int kChains = 12, kSteps = 4'000'000;
  const auto spin = [] {
    volatile float seed = 0.5F;
    std::array<Vector, kChains> sums{};
    for (Vector& sum : sums) sum += seed;
    const Vector factor = Vector{} + seed;
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (Vector& sum : sums) sum = sum * factor + factor;
    }
    for (const Vector& sum : sums) seed = sum[0];
  };
  const double seconds = seconds_of([&] {
    std::vector<std::jthread> running(threads);
    for (std::jthread& thread : running) thread = std::jthread(spin);
  });
  return 2.0 * kChains * kSteps * (kBytes / 4.0) * threads / seconds;
}

struct Product {
  int64_t rows, depth, columns;
  bool transposes_lhs = false, transposes_rhs = false;
  int64_t batch = 1;

  double flops() const { return 2.0 * static_cast<double>(batch * rows * depth * columns); }
};

// Zero if there is no OpenBLAS.
double openblas_flops(const Product& p) {
  using Gemm = void(int, int, int, int64_t, int64_t, int64_t, float, const float*, int64_t, const float*, int64_t,
                    float, float*, int64_t);
  constexpr int kRowMajor = 101, kPlain = 111, kTransposed = 112;
  static void* const kLibrary = dlopen("libopenblas64.so.0", RTLD_NOW);
  auto* gemm = kLibrary == nullptr ? nullptr : reinterpret_cast<Gemm*>(dlsym(kLibrary, "cblas_sgemm"));
  if (gemm == nullptr) return 0;
  const std::vector<float> a(p.batch * p.rows * p.depth, 1), b(p.batch * p.depth * p.columns, 1);
  std::vector<float> c(p.batch * p.rows * p.columns);
  return p.flops() / seconds_of([&] {
           for (int64_t i = 0; i < p.batch; ++i) {
             gemm(kRowMajor, p.transposes_lhs ? kTransposed : kPlain, p.transposes_rhs ? kTransposed : kPlain, p.rows,
                  p.columns, p.depth, 1, &a[i * p.rows * p.depth], p.transposes_lhs ? p.rows : p.depth,
                  &b[i * p.depth * p.columns], p.transposes_rhs ? p.depth : p.columns, 0, &c[i * p.rows * p.columns],
                  p.columns);
           }
         });
}

void compare(const std::string& name, const Product& product, double peak, const Shape& left, const Shape& right,
             const std::function<Array(const Array&, const Array&)>& f) {
  const Array a = random::normal(random::key(0), left), b = random::normal(random::key(1), right);
  const auto compiled = jit([&](const Array& x, const Array& y) { return f(x, y); });
  const double ours = product.flops() / seconds_of([&] { compiled(a, b); });
  std::printf("| %s | %.0f | %.0f | %.0f%% |\n", name.c_str(), ours / 1e9, openblas_flops(product) / 1e9,
              100 * ours / peak);
  std::fflush(stdout);
}

void sweep_products(double peak) {
  const std::vector<Product> products{{1024, 1024, 1024},
                                      {1001, 999, 1003},
                                      {2048, 1024, 256, false, true},
                                      {256, 2048, 1024, true},
                                      {64, 50000, 64, true},
                                      {128, 768, 3072},
                                      {8, 3072, 768},
                                      {1, 4096, 4096},
                                      {1, 4096, 4096, false, true},
                                      {4096, 16, 4096},
                                      {64, 64, 64, false, false, 96},
                                      {16, 16, 16, false, false, 4096}};
  for (const Product& p : products) {
    const auto shape = [&](int64_t a, int64_t b, bool is_transposed) {
      return Shape{p.batch, is_transposed ? b : a, is_transposed ? a : b};
    };
    const std::string name = (p.batch > 1 ? std::to_string(p.batch) + " of " : "") + std::to_string(p.rows) + " x " +
                             std::to_string(p.depth) + " x " + std::to_string(p.columns) +
                             (p.transposes_lhs ? ", lhs transposed" : "") +
                             (p.transposes_rhs ? ", rhs transposed" : "");
    compare(name, p, peak, shape(p.rows, p.depth, p.transposes_lhs), shape(p.depth, p.columns, p.transposes_rhs),
            [&](const Array& a, const Array& b) {
              return matmul(p.transposes_lhs ? swapaxes(a, 1, 2) : a, p.transposes_rhs ? swapaxes(b, 1, 2) : b);
            });
  }
}

// OpenBLAS is given the matrix of windows ready made.
void sweep_convolutions(double peak) {
  struct Layer {
    int64_t batch, side, in, out, kernel, stride;
  };
  const std::vector<Layer> layers{{1, 224, 3, 64, 7, 2},   {64, 14, 32, 64, 3, 1},  {1, 56, 64, 64, 3, 1},
                                  {8, 14, 256, 256, 3, 1}, {8, 28, 128, 256, 3, 2}, {8, 28, 256, 128, 1, 1},
                                  {3, 37, 21, 45, 5, 1}};
  for (const auto [batch, side, in, out, kernel, stride] : layers) {
    const int64_t pixels = (side + stride - 1) / stride, step = stride;
    const std::string name = "convolution of " + std::to_string(batch) + " x " + std::to_string(side) + "^2, " +
                             std::to_string(in) + " to " + std::to_string(out) + " channels, kernel " +
                             std::to_string(kernel) + ", stride " + std::to_string(stride);
    compare(name, {batch * pixels * pixels, kernel * kernel * in, out}, peak, {batch, side, side, in},
            {kernel, kernel, in, out}, [&](const Array& x, const Array& w) {
              return lax::conv_general_dilated(x, w,
                                               {.strides = {step, step},
                                                .padding = lax::PaddingType::kSame,
                                                .dimensions = lax::conv_dimension_numbers("NHWC", "HWIO", "NHWC")});
            });
  }
}

}  // namespace

int main() {
  const unsigned threads = std::thread::hardware_concurrency();
  const double peak = peak_flops(threads);
  std::printf("GFLOP/s on %u threads, whose peak is %.0f.\n\n", threads, peak / 1e9);
  std::printf("| Rows x depth x columns | Lisse | OpenBLAS | Of the peak |\n|---|---|---|---|\n");
  sweep_products(peak);
  sweep_convolutions(peak);
}

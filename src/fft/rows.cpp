#include "fft/rows.h"

#include <algorithm>
#include <kissfft/kissfft.hh>
#include <numbers>

#include "base/bounded_cache.h"
#include "runtime/thread_pool.h"

namespace lisse {
namespace {

using Complex = std::complex<double>;
using Signal = std::vector<Complex>;
using Kiss = kissfft<double>;
using lax::FftType;

// KissFFT has butterflies for the factors up to the first. Any other factor p costs it p steps an element, and beyond
// the second Bluestein's algorithm is quicker.
constexpr int64_t kLargestButterfly = 5, kLargestFactor = 31;

bool has_factors_up_to(int64_t n, int64_t limit) {
  for (int64_t factor = 2; factor <= limit; ++factor) {
    while (n % factor == 0) n /= factor;
  }
  return n == 1;
}

// The least product of twos, threes and fives that is at least n.
int64_t next_smooth(int64_t n) {
  int64_t best = 2 * n;
  for (int64_t fives = 1; fives < best; fives *= 5) {
    for (int64_t odd = fives; odd < best; odd *= 3) {
      int64_t size = odd;
      while (size < n) size *= 2;
      best = std::min(best, size);
    }
  }
  return best;
}

// exp(-2 pi i turns / whole)
Complex clockwise(int64_t turns, int64_t whole) {
  return std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(turns) / static_cast<double>(whole));
}

// The tables for forward transforms of n complex numbers.
struct Plan {
  explicit Plan(int64_t n)
      : n(n), size(has_factors_up_to(n, kLargestFactor) ? n : next_smooth(2 * n)), kiss(size, false) {
    for (int64_t k = 0; k <= n; ++k) half_turns.push_back(clockwise(k, 2 * n));
    if (size == n) return;
    // Since jk = (j^2 + k^2 - (k - j)^2) / 2, the transform is a convolution with a chirp, of any longer size.
    Signal wrapped(size);
    for (int64_t k = 0, square = 0; k < n; square = (square + 2 * k + 1) % (2 * n), ++k) {
      chirp.push_back(clockwise(square, 2 * n));
      wrapped[k] = wrapped[(size - k) % size] = std::conj(chirp[k]) / static_cast<double>(size);
    }
    filter.resize(size);
    kiss.transform(wrapped.data(), filter.data());
  }

  static std::shared_ptr<const Plan> of(int64_t n) {
    static BoundedCache& plans = *new BoundedCache(8);
    std::shared_ptr<const Plan> plan = plans.find<Plan>(n, [&](const Plan& known) { return known.n == n; });
    if (plan == nullptr) plans.insert(n, plan = std::make_shared<Plan>(n));
    return plan;
  }

  int64_t n, size;
  Kiss kiss;             // of `size`
  Signal half_turns;     // for a real signal of 2n numbers
  Signal chirp, filter;  // for Bluestein's algorithm, if size > n
};

// One thread's buffers. An inverse transform is the conjugate of the forward one of the conjugate. A real signal of
// even length is transformed as half as many complex numbers, which hold its even and its odd samples.
class Worker {
 public:
  Worker(const Plan& plan, const RowTransform& transform)
      : plan_(plan), length_(transform.length), scale_(transform.scale), in_(plan.size), out_(plan.size) {
    // KissFFT's step for the factors without a butterfly writes to a buffer inside it.
    if (!has_factors_up_to(plan.size, kLargestButterfly)) own_ = plan.kiss;
  }

  template <class T>
  void complex_row(const std::complex<T>* x, std::complex<T>* y, bool inverse) {
    const double sign = inverse ? -1 : 1;
    for (int64_t j = 0; j < length_; ++j) in_[j] = {x[j].real(), sign * x[j].imag()};
    run();
    for (int64_t k = 0; k < length_; ++k) y[k] = Complex(out_[k].real(), sign * out_[k].imag()) * scale_;
  }

  template <class T>
  void real_row(const T* x, std::complex<T>* y) {
    const int64_t n = plan_.n;
    if (n == length_) {
      for (int64_t j = 0; j < n; ++j) in_[j] = x[j];
      run();
      y[0] = static_cast<T>(out_[0].real() * scale_);
      for (int64_t k = 1; k <= n / 2; ++k) y[k] = out_[k] * scale_;
      return;
    }
    for (int64_t j = 0; j < n; ++j) in_[j] = {x[2 * j], x[2 * j + 1]};
    run();
    y[0] = static_cast<T>((out_[0].real() + out_[0].imag()) * scale_);
    y[n] = static_cast<T>((out_[0].real() - out_[0].imag()) * scale_);
    for (int64_t k = 1; k < n; ++k) y[k] = untangled(out_[k], std::conj(out_[n - k]), k) * (scale_ / 2);
  }

  template <class T>
  void inverse_real_row(const std::complex<T>* y, T* x) {
    const int64_t n = plan_.n;
    if (n == length_) {
      in_[0] = y[0].real();
      for (int64_t k = 1; k <= n / 2; ++k) in_[k] = std::conj(in_[n - k] = y[k]);
      run();
      for (int64_t j = 0; j < n; ++j) x[j] = static_cast<T>(out_[j].real() * scale_);
      return;
    }
    in_[0] = untangled(y[0].real(), y[n].real(), 0);
    for (int64_t k = 1; k < n; ++k) in_[k] = untangled(std::conj(y[k]), y[n - k], k);
    run();
    for (int64_t j = 0; j < n; ++j) {
      x[2 * j] = static_cast<T>(out_[j].real() * scale_);
      x[2 * j + 1] = static_cast<T>(-out_[j].imag() * scale_);
    }
  }

 private:
  // The butterfly between the spectrum of a real signal and that of its packed halves, in either direction.
  Complex untangled(Complex a, Complex b, int64_t k) const {
    const Complex turned = (a - b) * plan_.half_turns[k];
    return a + b + Complex(turned.imag(), -turned.real());
  }

  // Transforms the first plan_.n elements of in_ into out_.
  void run() {
    const Kiss& kiss = own_ ? *own_ : plan_.kiss;
    if (plan_.size == plan_.n) return kiss.transform(in_.data(), out_.data());
    for (int64_t j = 0; j < plan_.size; ++j) in_[j] = j < plan_.n ? in_[j] * plan_.chirp[j] : 0;
    kiss.transform(in_.data(), out_.data());
    for (int64_t k = 0; k < plan_.size; ++k) in_[k] = std::conj(out_[k] * plan_.filter[k]);
    kiss.transform(in_.data(), out_.data());
    for (int64_t k = 0; k < plan_.n; ++k) out_[k] = std::conj(out_[k]) * plan_.chirp[k];
  }

  const Plan& plan_;
  int64_t length_;
  double scale_;
  Signal in_, out_;
  std::optional<Kiss> own_;
};

template <class T>
void transform_row(Worker& worker, const RowTransform& transform, int64_t row, const void* in, void* out) {
  using Pair = std::complex<T>;
  const int64_t signal = row * transform.length, half = row * (transform.length / 2 + 1);
  if (transform.type == FftType::kRfft) {
    worker.real_row(static_cast<const T*>(in) + signal, static_cast<Pair*>(out) + half);
  } else if (transform.type == FftType::kIrfft) {
    worker.inverse_real_row(static_cast<const Pair*>(in) + half, static_cast<T*>(out) + signal);
  } else {
    worker.complex_row(static_cast<const Pair*>(in) + signal, static_cast<Pair*>(out) + signal,
                       transform.type == FftType::kIfft);
  }
}

}  // namespace

void transform_rows(const RowTransform& transform, int64_t rows, const void* in, void* out) {
  if (rows == 0) return;
  const bool is_real = transform.type == FftType::kRfft || transform.type == FftType::kIrfft;
  const auto plan = Plan::of(is_real && transform.length % 2 == 0 ? transform.length / 2 : transform.length);
  constexpr int64_t kElementsPerTask = 4096;
  const int64_t share = std::max<int64_t>(1, kElementsPerTask / transform.length);
  parallel_for((rows + share - 1) / share, [&](int64_t task) {
    Worker worker(*plan, transform);
    for (int64_t row = task * share; row < std::min(rows, (task + 1) * share); ++row) {
      (transform.is_double ? transform_row<double> : transform_row<float>)(worker, transform, row, in, out);
    }
  });
}

}  // namespace lisse

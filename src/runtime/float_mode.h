// The floating-point mode that kernels run in.
#pragma once

#include <cstdint>

namespace lisse {

// While one lives, this thread rounds to nearest and never traps. It may also read and write subnormal numbers as zero.
template <bool Flushes>
class FloatMode {
 public:
  FloatMode() : saved_(read_mode()) {
    if (must_switch()) write_mode((saved_ & ~kControlBits) | kMode);
  }
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode() {
    if (must_switch()) write_mode(saved_);
  }

 private:
#if defined(__x86_64__)
  using Mode = uint32_t;  // MXCSR
  static constexpr Mode kControlBits = 0xffc0;
  static constexpr Mode kMode = Flushes ? 0x9fc0 : 0x1f80;  // every exception masked; flush to zero, denormals are zero
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("stmxcsr %0" : "=m"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Mode = uint64_t;                            // FPCR
  static constexpr Mode kControlBits = 0x01c09f00;  // flush to zero, the rounding mode, the traps
  static constexpr Mode kMode = Flushes ? 0x01000000 : 0;
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "Lisse runs on x86-64 and AArch64."
#endif

  bool must_switch() const { return (saved_ & kControlBits) != kMode; }

  Mode saved_;
};

// Subnormals can slow arithmetic a hundredfold, and one mode on every thread keeps results the same on all of them.
using FlushSubnormals = FloatMode<true>;
// For the user's own code.
using StandardFloatMode = FloatMode<false>;

}  // namespace lisse

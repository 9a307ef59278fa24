// The floating-point mode that kernels run in.
#pragma once

#include <cstdint>

namespace lisse {

// While one lives, this thread rounds to nearest, never traps, and reads and writes subnormal numbers as zero.
// Subnormals can slow arithmetic a hundredfold, and one mode on every thread keeps results the same on all of them.
class FlushSubnormals {
 public:
  FlushSubnormals() : saved_(read_mode()) {
    if (must_switch()) write_mode((saved_ & ~kControlBits) | kKernelMode);
  }
  FlushSubnormals(const FlushSubnormals&) = delete;
  FlushSubnormals& operator=(const FlushSubnormals&) = delete;
  ~FlushSubnormals() {
    if (must_switch()) write_mode(saved_);
  }

 private:
#if defined(__x86_64__)
  using Mode = uint32_t;  // MXCSR
  static constexpr Mode kControlBits = 0xffc0;
  static constexpr Mode kKernelMode = 0x9fc0;  // flush to zero, every exception masked, denormals are zero
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("stmxcsr %0" : "=m"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("ldmxcsr %0" : : "m"(mode) : "memory"); }
#elif defined(__aarch64__)
  using Mode = uint64_t;                            // FPCR
  static constexpr Mode kControlBits = 0x01c09f00;  // flush to zero, the rounding mode, the traps
  static constexpr Mode kKernelMode = 0x01000000;
  static Mode read_mode() {
    Mode mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void write_mode(Mode mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "Lisse runs on x86-64 and AArch64."
#endif

  bool must_switch() const { return (saved_ & kControlBits) != kKernelMode; }

  Mode saved_;
};

}  // namespace lisse

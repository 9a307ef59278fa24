#include "compiler/gpu/dialect.h"

#include "base/format.h"
#include "compiler/cpu/polynomials.h"

namespace lisse::gpu {
namespace {

struct Difference {
  const char *macro, *cuda, *opencl;
};

constexpr Difference kDifferences[] = {
    {"KERNEL", R"(extern "C" __global__ void __launch_bounds__(THREADS))",
     "__kernel __attribute__((reqd_work_group_size(THREADS, 1, 1))) void"},
    {"FUNCTION", "static __device__ __forceinline__", "static inline"},
    {"GLOBAL", "", "__global"},
    {"SHARED", "__shared__", "__local"},
    {"ALIGNED(n)", "__align__(n)", "__attribute__((aligned(n)))"},
    {"LONG", "long long", "long"},
    {"THREAD", "((index)threadIdx.x)", "((index)get_local_id(0))"},
    {"BLOCK", "((index)blockIdx.x)", "((index)get_group_id(0))"},
    {"BARRIER", "__syncthreads()", "barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)"},
    // An array is passed as a pointer, or as a buffer and an offset.
    {"ARRAY(b)", "u8* b", "GLOBAL u8* b, u64 b##_offset"},
    {"OPEN(b)", "", "b += b##_offset"},
    {"MUL_HIGH(a, b)", "__umulhi(a, b)", "mul_hi(a, b)"},
    {"POPCOUNT(x)", "__popcll(x)", "popcount(x)"},
    {"CLZ(x)", "__clzll((i64)(x))", "clz(x)"},
    {"WIDEN_F16(to, x)", R"(asm("cvt.f32.f16 %0, %1;" : "=f"(to) : "h"(x)))", "to = vload_half(0, (half*)&x)"},
    {"NARROW_F32(to, x)", R"(asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to) : "f"(x)))", "vstore_half_rte(x, 0, (half*)&to)"},
    {"NARROW_F64(to, x)", R"(asm("cvt.rn.f16.f64 %0, %1;" : "=h"(to) : "d"(x)))", "vstore_half_rte(x, 0, (half*)&to)"},
    // Leaves, in the first of each n threads, the total of their x. `combined` is an expression of x and `other`, and n
    // is a power of two up to 32. All the threads of the block take part.
    {"FOLD(T, x, n, shared, combined)",
     "for (index far = n / 2; far > 0; far /= 2) { const T other = (T)__shfl_down_sync(~0u, +x, far); x = combined; }",
     "shared[THREAD] = x; BARRIER; if ((THREAD & (n - 1)) == 0) "
     "for (index far = 1; far < n; ++far) { const T other = shared[THREAD + far]; x = combined; }"},
};

// 16-bit floats are kept as their bits, and bool as 0 or 1.
constexpr const char* kCommon = R"(
typedef signed char i8; typedef short i16; typedef int i32; typedef LONG i64;
typedef unsigned char u8; typedef unsigned short u16; typedef unsigned int u32; typedef unsigned LONG u64;
typedef float f32; typedef u16 f16; typedef u16 bf16;
typedef struct ALIGNED(8) { f32 re, im; } c64;
typedef struct ALIGNED(8) { u32 re, im; } key;
#define AT(T, b, i) ((GLOBAL T*)b)[i]
#define PAIR(T, Part) FUNCTION T make_##T(Part re, Part im) { T pair; pair.re = re; pair.im = im; return pair; }
#define BITS(T, U) \
  FUNCTION U bits_of_##T(T x) { union { T x; U u; } both; both.x = x; return both.u; } \
  FUNCTION T T##_of_bits(U u) { union { T x; U u; } both; both.u = u; return both.x; }
PAIR(c64, f32) PAIR(key, u32) BITS(f32, u32) BITS(c64, u64) BITS(key, u64)
FUNCTION f32 f32_of_f16(f16 x) { f32 wide; WIDEN_F16(wide, x); return wide; }
FUNCTION f16 f16_of_f32(f32 x) { f16 narrow; NARROW_F32(narrow, x); return narrow; }
FUNCTION f32 f32_of_bf16(bf16 x) { return f32_of_bits((u32)x << 16); }
FUNCTION bf16 bf16_of_f32(f32 x) {
  const u32 bits = bits_of_f32(x), top = bits >> 16;
  return (bf16)(x != x ? top | 0x40 : (bits + 0x7fff + (top & 1)) >> 16);
}
)";

// Winitzki's estimate, and three of Halley's steps, as on the CPU.
constexpr const char* kFloat64 = R"(
typedef double f64;
typedef struct ALIGNED(16) { f64 re, im; } c128;
PAIR(c128, f64) BITS(f64, u64)
FUNCTION f16 f16_of_f64(f64 x) { f16 narrow; NARROW_F64(narrow, x); return narrow; }
FUNCTION f64 erf_inv_f64(f64 x) {
  const f64 slope = 1.1283791670955126, a = fabs(x), w = -log((1 - a) * (1 + a)), t = 4.330746750799873 - w / 2;
  f64 y = a < 0.05 ? a / slope : sqrt(sqrt(t * t + w / 0.147) - t);
  for (int step = 0; step < 3; ++step) {
    const f64 excess = a < 0.5 ? erf(y) - a : (1 - a) - erfc(y);
    y -= excess / (slope * exp(-(y * y)) + y * excess);
  }
  return a == 1 ? x / 0.0 : copysign(y, x);
}
)";

std::string polynomial_of(Span<float> coefficients, const char* x) {
  std::string text = fmt::format("{:a}f", coefficients.back());
  for (size_t power = coefficients.size() - 1; power-- > 0;)
    text = fmt::format("fma({}, {}, {:a}f)", text, x, coefficients[power]);
  return text;
}

// OpenCL has none, and with the CPU's polynomials a key gives the same normal samples, but for the logarithm's
// rounding.
std::string erf_inv_in_float32() {
  using namespace cpu::polynomials;
  return fmt::format(R"(FUNCTION f32 erf_inv_f32(f32 x) {{
  const f32 gap = fma(-x, x, 1.0f), w = -log(gap);
  if (w < 5) return x * {};
  const f32 t = sqrt(w) - 3;
  return gap == 0 ? x / 0.0f : x * {};
}}
)",
                     polynomial_of({cpu::polynomials::kErfInv, std::size(cpu::polynomials::kErfInv)}, "w"),
                     polynomial_of({kErfInvTail, std::size(kErfInvTail)}, "t"));
}

}  // namespace

std::string prelude_for(const Properties& device) {
  const bool is_cuda = device.dialect == Dialect::kCuda;
  // A product and a sum are fused only where a kernel says so, so that a value computed twice has the same bits.
  std::string text = is_cuda ? "" : "#pragma OPENCL FP_CONTRACT OFF\n";
  if (!is_cuda && device.has_float64) text += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n";
  text += fmt::format("#define THREADS {}\n", kBlockThreads);
  for (const auto& [macro, cuda, opencl] : kDifferences)
    text += fmt::format("#define {} {}\n", macro, is_cuda ? cuda : opencl);
  // Unrolling keeps small arrays in a GPU's registers. On a CPU it would only slow the compiler.
  text += fmt::format("#define UNROLLED {}\n", device.is_cpu ? "" : "_Pragma(\"unroll\")");
  return text + kCommon + erf_inv_in_float32() + (device.has_float64 ? kFloat64 : "");
}

}  // namespace lisse::gpu

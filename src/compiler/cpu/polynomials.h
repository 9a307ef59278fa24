// Written by tools/fit_polynomials.py. Coefficients run from the constant term up.
#pragma once

namespace lisse::cpu::polynomials {

// exp(r) = 1 + r P(r), for |r| <= ln(2)/2. Relative error 9.2e-08.
inline constexpr float kExp[] = {0.9999997F, 0.4999915F, 0.16667648F, 0.04189784F, 0.008289718F};
// expm1(r) = r + r^2 P(r), for |r| <= ln(2)/2. Relative error 1.4e-08.
inline constexpr float kExpm1[] = {0.49999997F, 0.16666546F, 0.04166744F, 0.008366254F, 0.0013870278F};
// 2^r - 1 = r P(r), for |r| <= 1/2. Relative error 1.3e-08.
inline constexpr float kExp2m1[] = {0.6931472F, 0.24022649F, 0.055503674F, 0.009618311F, 0.0013387377F, 0.00015382232F};
// tanh(r) = r (1 + r^2 P(r^2)), for |r| <= ln(2)/4. Relative error 5.5e-08.
inline constexpr float kTanh[] = {-0.33331272F, 0.13110624F};
// log(1 + f) = f + f^2 P(f), for 1 + f from sqrt(1/2) to sqrt(2). Relative error 3.0e-08.
inline constexpr float kLog[] = {-0.4999999F,  0.33333945F, -0.25001773F, 0.19962235F,
                                 -0.16570395F, 0.149165F,   -0.14307174F, 0.08737681F};
// log(1 + f) = f + f^2 P(f), for f from 0 to 1. Relative error 5.3e-09.
inline constexpr float kLog1pOfFraction[] = {-0.4999993F, 0.33330464F,  -0.24958019F, 0.19692102F,   -0.1534488F,
                                             0.10661128F, -0.05745723F, 0.020086242F, -0.0032904686F};
// sin(r) = r (1 + r^2 P(r^2)), for |r| <= 0.83. Relative error 6.2e-09.
inline constexpr float kSin[] = {-0.1666665F, 0.008331838F, -0.00019473334F};
// cos(r) = 1 + r^2 P(r^2), for |r| <= 0.83. Relative error 6.1e-08.
inline constexpr float kCos[] = {-0.4999984F, 0.041653067F, -0.0013557095F};
// erfc(a) = 2^(a P(a)), for a from 0 to 4, with the error weighed against erf(a). Relative error 3.7e-08.
inline constexpr float kErf[] = {-1.627907F,     -0.9184447F,    -0.14832158F,  0.027852291F,
                                 -0.0002652709F, -0.0018280264F, 0.0005572968F, -5.9745267e-05F};
// erfc(a) = exp(-a^2) (1 + q P(q)) / (1 + 2a), where q = a / (a + 2), for a from 0 to 9.4. Relative error 1.1e-08.
inline constexpr float kErfc[] = {1.7432417F,   -3.2837632F,  1.670272F,  0.5463757F,  -0.45329136F,
                                  -0.06655866F, -0.44248965F, 0.6239234F, -0.20943227F};
// erf_inv(x) = x P(w), where w = -log(1 - x^2), for w up to 5. Relative error 1.0e-07.
inline constexpr float kErfInv[] = {0.88622683F,   0.23201695F,     0.011530619F,    -0.002295005F, -0.000169816F,
                                    6.993879e-05F, -4.8827073e-06F, -1.8174762e-07F, 2.6057817e-08F};
// erf_inv(x) = x P(sqrt(w) - 3), for w from 5 to 16. Relative error 6.3e-08.
inline constexpr float kErfInvTail[] = {2.8329768F,     1.0016742F,    0.0094407F,      -0.0076226434F, 0.0057314537F,
                                        -0.0036738217F, 0.0013620101F, 0.000101618316F, -0.00020675534F};

}  // namespace lisse::cpu::polynomials

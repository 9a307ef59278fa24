"""Fits the polynomials of the float32 functions in src/compiler/cpu/vector_math.cpp.

    python tools/fit_polynomials.py > src/compiler/cpu/polynomials.h
    clang-format-19 -i src/compiler/cpu/polynomials.h

It needs NumPy and SciPy. The build doesn't run it.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

Floats = NDArray[np.float64]
Function = Callable[[Floats], Floats]

LN2 = float(np.log(2))
SAMPLES = 2000
ITERATIONS = 300


@dataclass(frozen=True)
class Fit:
    """P(variable(x)) should equal target(x). `weight` turns its error into the relative error of the result."""

    name: str
    meaning: str
    degree: int
    interval: tuple[float, float]
    target: Function
    weight: Function
    variable: Function = np.positive


def minimax(basis: Floats, target: Floats) -> Floats:
    """Lawson's method: least squares, with ever more weight on the points that fit worst."""
    emphasis = np.ones(len(target))
    for _ in range(ITERATIONS):
        root = np.sqrt(emphasis)
        solution = np.linalg.lstsq(basis * root[:, None], target * root, rcond=None)[0]
        emphasis *= np.abs(basis @ solution - target) + 1e-30
        emphasis /= emphasis.sum()
    return np.asarray(solution, np.float64)


def solve(fit: Fit) -> tuple[list[np.float32], float]:
    """Rounds one coefficient at a time, and lets the later ones make up for it."""
    low, high = fit.interval
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(SAMPLES) + 0.5) / SAMPLES)
    weight = np.abs(fit.weight(x))
    basis = np.vander(fit.variable(x), fit.degree + 1, increasing=True) * weight[:, None]
    rest = fit.target(x) * weight
    coefficients = []
    for power in range(fit.degree + 1):
        coefficients.append(np.float32(minimax(basis[:, power:], rest)[0]))
        rest = rest - basis[:, power] * float(coefficients[-1])
    return coefficients, float(np.abs(rest).max())


def erf_inv_ratio(w: Floats) -> Floats:
    """erf_inv(x) / x, where w = -log(1 - x^2)."""
    x = np.sqrt(-np.expm1(-w))
    return np.asarray(special.erfcinv(np.exp(-w) / (1 + x)) / x)


HALF_LN2 = LN2 / 2 * 1.0001
# A little over pi/4, since the quadrant of a large angle is found with a rounded 2/pi.
WIDEST_ANGLE = 0.83

FITS = [
    Fit(
        "kExp",
        "exp(r) = 1 + r P(r), for |r| <= ln(2)/2",
        degree=4,
        interval=(-HALF_LN2, HALF_LN2),
        target=lambda r: np.expm1(r) / r,
        weight=lambda r: r / np.exp(r),
    ),
    Fit(
        "kExpm1",
        "expm1(r) = r + r^2 P(r), for |r| <= ln(2)/2",
        degree=4,
        interval=(-HALF_LN2, HALF_LN2),
        target=lambda r: (np.expm1(r) - r) / r**2,
        weight=lambda r: r**2 / np.expm1(r),
    ),
    Fit(
        "kExp2m1",
        "2^r - 1 = r P(r), for |r| <= 1/2",
        degree=5,
        interval=(-0.5, 0.5),
        target=lambda r: np.expm1(LN2 * r) / r,
        weight=lambda r: r / np.expm1(LN2 * r),
    ),
    Fit(
        "kTanh",
        "tanh(r) = r (1 + r^2 P(r^2)), for |r| <= ln(2)/4",
        degree=1,
        interval=(1e-3, HALF_LN2 / 2),
        target=lambda r: (np.tanh(r) / r - 1) / r**2,
        weight=lambda r: r**3 / np.tanh(r),
        variable=np.square,
    ),
    Fit(
        "kLog",
        "log(1 + f) = f + f^2 P(f), for 1 + f from sqrt(1/2) to sqrt(2)",
        degree=7,
        interval=(0.5**0.5 - 1, 2**0.5 - 1),
        target=lambda f: (np.log1p(f) - f) / f**2,
        weight=lambda f: f**2 / np.log1p(f),
    ),
    Fit(
        "kLog1pOfFraction",
        "log(1 + f) = f + f^2 P(f), for f from 0 to 1",
        degree=8,
        interval=(1e-4, 1),
        target=lambda f: (np.log1p(f) - f) / f**2,
        weight=lambda f: f**2 / np.log1p(f),
    ),
    Fit(
        "kSin",
        f"sin(r) = r (1 + r^2 P(r^2)), for |r| <= {WIDEST_ANGLE}",
        degree=2,
        interval=(1e-3, WIDEST_ANGLE),
        target=lambda r: (np.sin(r) / r - 1) / r**2,
        weight=lambda r: r**3 / np.sin(r),
        variable=np.square,
    ),
    Fit(
        "kCos",
        f"cos(r) = 1 + r^2 P(r^2), for |r| <= {WIDEST_ANGLE}",
        degree=2,
        interval=(1e-3, WIDEST_ANGLE),
        target=lambda r: (np.cos(r) - 1) / r**2,
        weight=lambda r: r**2 / np.cos(r),
        variable=np.square,
    ),
    Fit(
        "kErf",
        "erfc(a) = 2^(a P(a)), for a from 0 to 4, with the error weighed against erf(a)",
        degree=7,
        interval=(1e-5, 4),
        target=lambda a: np.log2(special.erfc(a)) / a,
        weight=lambda a: LN2 * a * special.erfc(a) / special.erf(a),
    ),
    Fit(
        "kErfc",
        "erfc(a) = exp(-a^2) (1 + q P(q)) / (1 + 2a), where q = a / (a + 2), for a from 0 to 9.4",
        degree=8,
        interval=(1e-5, 9.4),
        target=lambda a: (special.erfcx(a) * (1 + 2 * a) - 1) * (a + 2) / a,
        weight=lambda a: a / (a + 2) / (special.erfcx(a) * (1 + 2 * a)),
        variable=lambda a: a / (a + 2),
    ),
    Fit(
        "kErfInv",
        "erf_inv(x) = x P(w), where w = -log(1 - x^2), for w up to 5",
        degree=8,
        interval=(1e-6, 5),
        target=erf_inv_ratio,
        weight=lambda w: 1 / erf_inv_ratio(w),
    ),
    Fit(
        "kErfInvTail",
        "erf_inv(x) = x P(sqrt(w) - 3), for w from 5 to 16",
        degree=8,
        interval=(5, 16),
        target=erf_inv_ratio,
        weight=lambda w: 1 / erf_inv_ratio(w),
        variable=lambda w: np.sqrt(w) - 3,
    ),
]


def main() -> None:
    print("// Written by tools/fit_polynomials.py. Coefficients run from the constant term up.")
    print("#pragma once\n\nnamespace lisse::cpu::polynomials {\n")
    for fit in FITS:
        coefficients, error = solve(fit)
        print(f"// {fit.meaning}. Relative error {error:.1e}.")
        print(f"inline constexpr float {fit.name}[] = {{{', '.join(f'{c!s}F' for c in coefficients)}}};")
    print("\n}  // namespace lisse::cpu::polynomials")


if __name__ == "__main__":
    main()

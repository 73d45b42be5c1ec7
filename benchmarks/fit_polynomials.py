"""Prints the float32 polynomial coefficients of `math.h` and `more_math.h` in `opgen/kernel`.

Each is a weighted minimax fit, found by Lawson's iteration. Coefficients are rounded to float32 one at a time, lowest
first, and the rest are fitted again so that they absorb the rounding.
"""

import math

import numpy as np


def coefficients_for(target, weight, low, high, terms):
    """Also the largest error."""
    x = (low + high) / 2 + (high - low) / 2 * np.cos(np.linspace(0, np.pi, 4000))
    wanted, scale = target(x), np.abs(weight(x))
    coefficients = []
    for first in range(terms):
        basis = np.stack([x**power for power in range(first, terms)], axis=1) * scale[:, None]
        rest = (wanted - np.polyval(coefficients[::-1] or [0], x)) * scale
        emphasis = np.ones_like(x)
        for _ in range(200):
            root = np.sqrt(emphasis)
            solution = np.linalg.lstsq(basis * root[:, None], rest * root, rcond=None)[0]
            emphasis *= np.abs(basis @ solution - rest) + 1e-30
            emphasis /= emphasis.sum()
        coefficients.append(float(np.float32(solution[0])))
    return coefficients, np.abs((np.polyval(coefficients[::-1], x) - wanted) * scale).max()


def listed(coefficients):
    return ", ".join(f"{np.float32(each)!s}f" for each in coefficients)


def fit(name, *problem):
    coefficients, error = coefficients_for(*problem)
    print(f"{name}, relative error {error:.2g}:", listed(coefficients))


def fit_pieces(name, function, per_unit, terms):
    """Of an odd function. Piece `n` is a polynomial in `x * per_unit - n`, and a row has one power of all."""

    def at(t):
        return function(t / per_unit)

    first, error = coefficients_for(lambda t: at(t) / t, lambda t: t / at(t), 1e-6, 0.5, terms - 1)
    others = [
        coefficients_for(lambda t, n=n: at(n + t), lambda t, n=n: 1 / at(n + t), -0.5, 0.5, terms) for n in range(1, 16)
    ]
    print(f"{name}, relative error {max(error, *(each for _, each in others)):.2g}:")
    for row in zip([0, *first], *(each for each, _ in others), strict=True):
        print(f"{{{listed(row)}}},")


def fit_odd(name, function, high, terms):
    """The P of `function(x) = x + x^3 P(x^2)`."""
    root = np.sqrt
    fit(
        name,
        lambda s: (function(root(s)) / root(s) - 1) / s,
        lambda s: s**1.5 / function(root(s)),
        1e-6,
        high**2,
        terms,
    )


def main():
    half = math.log(2) / 2 + 1e-4
    erf, erfc = np.vectorize(math.erf), np.vectorize(math.erfc)
    fit("exp", lambda r: np.expm1(r) / r, lambda r: r / np.exp(r), -half, half, 5)
    fit("expm1", lambda r: (np.expm1(r) - r) / r**2, lambda r: r**2 / np.expm1(r), -half, half, 5)
    fit("log", lambda f: (np.log1p(f) - f) / f**2, lambda f: f**2 / np.log1p(f), -1 / 3, 1 / 3, 8)
    fit("softplus", lambda t: (np.log1p(t) - t) / t**2, lambda t: t**2 / np.log1p(t), 1e-4, 1, 9)
    root = np.sqrt
    fit("sin", lambda s: (np.sin(root(s)) / root(s) - 1) / s, lambda s: s**1.5 / np.sin(root(s)), 1e-6, 2.52, 4)
    fit("exp2m1", lambda r: np.expm1(r * math.log(2)) / r, lambda r: r / np.expm1(r * math.log(2)), -0.5, 0.5, 6)
    fit("erf", lambda a: np.log2(erfc(a)) / a, lambda a: a * math.log(2) * erfc(a) / erf(a), 1e-6, 3.92, 9)
    fit_pieces("erf in pieces", erf, 3.921875, 6)
    fit("exp2", lambda r: np.expm1(r * math.log(2)) / r, lambda r: r / np.exp2(r), -0.5, 0.5, 6)
    fit_odd("tan", np.tan, 0.79, 6)
    fit_odd("asin", np.arcsin, 0.5, 5)
    fit_odd("atan", np.arctan, 1, 8)
    fit_odd("sinh", np.sinh, half, 2)
    fit("cosh", lambda s: (np.cosh(root(s)) - 1) / s, lambda s: s / np.cosh(root(s)), 1e-6, half**2, 3)

    def erfc_exponent(q):
        a = 2 * q / (1 - q)
        return (np.log((1 + a) * erfc(a)) + a * a) / q

    fit("erfc", erfc_exponent, lambda q: q, 1e-6, 9.36 / 11.36, 10)


if __name__ == "__main__":
    main()

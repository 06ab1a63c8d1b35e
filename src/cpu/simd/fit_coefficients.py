"""Prints coefficients.h: `python fit_coefficients.py | clang-format > coefficients.h`.

Needs mpmath. Each polynomial interpolates its function at Chebyshev nodes.
"""

from collections.abc import Callable

from mpmath import mp, mpf

mp.dps = 60
ERF_SPLIT = 1
ERFC_CENTRE = 2


def expm1_tail(r: mpf) -> mpf:
    return (mp.expm1(r) - r) / r**2 if abs(r) > 1e-20 else mpf(0.5)


def log_tail(z: mpf) -> mpf:
    return 2 * (mp.atanh(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erf_near_zero(z: mpf) -> mpf:
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z) - 1


def scaled_erfc(t: mpf) -> mpf:
    x = ERFC_CENTRE * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x)


def erfc_range(end: float) -> list[mpf]:
    return [mpf(x - ERFC_CENTRE) / (x + ERFC_CENTRE) for x in (ERF_SPLIT, end)]


def show(name: str, meaning: str, fn: Callable[[mpf], mpf], span: list[mpf], terms: int) -> None:
    values = ", ".join(repr(float(c)) for c in mp.chebyfit(fn, span, terms))
    print(f"// {meaning}\nstatic constexpr T {name}[] = {{{values}}};")


def main() -> None:
    print("// Made by fit_coefficients.py. The highest power comes first.\n#pragma once\n")
    print("namespace steppe::cpu {\nnamespace {\n\ntemplate <class T>\nstruct Coefficients;\n")
    half_ln2 = mp.log(2) / 2 * mpf("1.001")
    for kind, terms, erf_end in (("float", (5, 3, 7, 6), 4), ("double", (11, 7, 13, 15), 6)):
        print(f"template <>\nstruct Coefficients<{kind}> {{\nusing T = {kind};")
        show("kExpm1", "(exp(r) - 1 - r) / r^2", expm1_tail, [-half_ln2, half_ln2], terms[0])
        show("kLog", "2 (atanh(s) / s - 1) / z at z = s^2", log_tail, [0, mpf("0.0295")], terms[1])
        show("kErf", "erf(x) / x - 1 at z = x^2", erf_near_zero, [0, ERF_SPLIT**2], terms[2])
        meaning = "erfc(x) exp(x^2) at t = (x - 2) / (x + 2)"
        show("kErfc", meaning, scaled_erfc, erfc_range(erf_end), terms[3])
        print(f"// From here on, erf rounds to 1.\nstatic constexpr T kErfEnd = {erf_end};\n}};\n")
    print("}  // namespace\n}  // namespace steppe::cpu")


if __name__ == "__main__":
    main()

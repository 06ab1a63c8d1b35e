"""Prints coefficients.h: `python fit_coefficients.py | clang-format > coefficients.h`.

Needs mpmath. Each polynomial interpolates its function at Chebyshev nodes.
"""

from collections.abc import Callable

from mpmath import mp, mpf

mp.dps = 60
ERF_SPLIT = 1
ERFC_CENTRE = 2
ERFINV_SPLIT = 6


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


def whole_erfc(t: mpf) -> mpf:
    x = 4 * (1 + t) / (1 - t)
    return mp.erfc(x) * mp.exp(x * x) * (x + 0.5)


def sine_tail(z: mpf) -> mpf:
    return (mp.sin(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def cosine_tail(z: mpf) -> mpf:
    return (mp.cos(mp.sqrt(z)) - 1 + z / 2) / z**2


def atan_tail(z: mpf) -> mpf:
    return (mp.atan(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def erfinv_ratio(w: mpf) -> mpf:
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


def lgamma_near_two(t: mpf) -> mpf:
    return mp.loggamma(2 + t) / t if abs(t) > 1e-20 else mp.digamma(2)


def stirling_rest(z: mpf) -> mpf:
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


def show_circular(terms: tuple[int, int, int]) -> None:
    show("kSin", "(sin(r) / r - 1) / z at z = r^2", sine_tail, [0, 0.7], terms[0])
    show("kCos", "(cos(r) - 1 + z / 2) / z^2 at z = r^2", cosine_tail, [0, 0.7], terms[1])
    show("kAtan", "(atan(t) / t - 1) / z at z = t^2", atan_tail, [0, 0.172], terms[2])


def show_tails(terms: tuple[int, int, int], erfc_end: float, last_root: float) -> None:
    meaning = "erfc(x) exp(x^2) (x + 1/2) at t = (x - 4) / (x + 4)"
    show("kErfcWhole", meaning, whole_erfc, [-0.8, (erfc_end - 4) / (erfc_end + 4)], terms[0])
    meaning = "erfinv(x) / x at t = w - 3, where w = -log(1 - x^2) is under 6"
    show("kErfinv", meaning, lambda t: erfinv_ratio(t + 3), [-3, ERFINV_SPLIT - 3], terms[1])
    span = [mp.sqrt(ERFINV_SPLIT) - 4, last_root - 4]
    meaning = "The same for a larger w, at t = sqrt(w) - 4"
    show("kErfinvFar", meaning, lambda t: erfinv_ratio((t + 4) ** 2), span, terms[2])


def show_double_only() -> None:
    meaning = "(kLog - 2/3) / z"
    show("kLogRest", meaning, lambda z: (log_tail(z) - mpf(2) / 3) / z, [0, 0.0295], 8)
    show("kLgamma", "lgamma(2 + t) / t", lgamma_near_two, [-0.5, 0.5], 19)
    meaning = "x times what Stirling's formula lacks of lgamma(x), at z = 1 / x^2"
    show("kStirling", meaning, stirling_rest, [0, 1 / 64], 6)


def show_single_only() -> None:
    span = [0, 0.0295]
    show("kPowLog", "log2((1 + s) / (1 - s)) / s at z = s^2", log2_ratio, span, 5, "double")
    show("kPowExp", "(2^r - 1) / r", lambda r: (2**r - 1) / r, [-0.5, 0.5], 6, "double")


def log2_ratio(z: mpf) -> mpf:
    return (2 + z * log_tail(z)) / mp.log(2)


def show(
    name: str, meaning: str, fn: Callable[[mpf], mpf], span: list[mpf], terms: int, kind: str = "T"
) -> None:
    values = ", ".join(repr(float(c)) for c in mp.chebyfit(fn, span, terms))
    print(f"// {meaning}\nstatic constexpr {kind} {name}[] = {{{values}}};")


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
        if kind == "float":
            show_circular((3, 3, 5))
            show_tails((10, 11, 8), 10, 4)
            show_single_only()
        else:
            show_circular((7, 6, 11))
            show_tails((23, 25, 31), 28, 6.01)
            show_double_only()
        print(f"// From here on, erf rounds to 1.\nstatic constexpr T kErfEnd = {erf_end};\n}};\n")
    print("}  // namespace\n}  // namespace steppe::cpu")


if __name__ == "__main__":
    main()

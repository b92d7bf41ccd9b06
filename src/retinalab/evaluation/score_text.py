"""Scores as text."""

from math import floor, log10

_ROUNDING_ERROR = 1e-14
_MOST_DECIMALS = 5  # more zeros are harder to read than an exponent


def rounded(value: float, decimals: int = 3) -> str:
    """Write a score with this many decimals, or with two significant figures if those would show fewer.

    Errors are in the label's units, which may be as small as a thickness in metres.
    """
    if abs(value) < _ROUNDING_ERROR:
        return f"{0:.{decimals}f}"
    if abs(shortest := float(f"{value:.1e}")) < 1:
        decimals = max(decimals, 1 - floor(log10(abs(shortest))))
    return f"{value:.{decimals}f}" if decimals <= _MOST_DECIMALS else f"{value:.1e}"

"""Activation functions on lanes."""

from typing import Any

from .launch import helper
from .simd import exp2, where_less

LOG2_E = 1.4426950408889634


@helper
def _decay(x: Any) -> Any:
    """exp(-|x|), which cannot overflow."""
    return exp2(where_less(x, 0.0, x, 0.0 - x) * LOG2_E)


@helper
def sigmoid(x: Any) -> Any:
    decay = _decay(x)
    return where_less(x, 0.0, decay, 1.0) / (1.0 + decay)


@helper
def softplus(x: Any) -> Any:
    # log(1 + e) = 2 atanh(e / (2 + e)), whose series converges fast since its argument is at most a third.
    decay = _decay(x)
    z = decay / (2.0 + decay)
    s = z * z
    series = 2.0 + s * (2 / 3 + s * (2 / 5 + s * (2 / 7 + s * (2 / 9 + s * (2 / 11)))))
    return where_less(x, 0.0, 0.0, x) + z * series

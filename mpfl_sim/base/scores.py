"""The words for each kind of error."""

from mpfl_sim.base.errors import printable
from mpfl_sim.base.units import short

# These are zero at the equilibrium. Any other is a score, which means the same for every method.
VANISHING = "relative", "absolute", "residual"
TEST_ERROR, TEST_LOSS = "test-error", "test-loss"
OUT_OF_REACH = "out-of-reach"  # the code of a warning that is logged before any search or run


def is_score(kind: str | None) -> bool:
    return kind is not None and kind not in VANISHING


def accuracy(error: float) -> str:
    return f"{100 * (1 - error):.4g}%"


def value_text(kind: str | None, error: float | None) -> str:
    """Such as "an error of 0.01" or "96.2% accuracy". None is an error that has overflowed."""
    if kind == TEST_ERROR and error is not None and error <= 1:
        return f"{accuracy(error)} accuracy"
    number = "infinity" if error is None else short(error)
    if kind == TEST_LOSS:
        return f"a test loss of {number}"
    return f"{printable(str(kind))} = {number}" if is_score(kind) else f"an error of {number}"


def goal_text(kind: str | None, epsilon: float) -> str:
    return value_text(kind, epsilon) if is_score(kind) else f"ε = {short(epsilon)}"

"""How long work reports on itself."""

from collections.abc import Callable

from mpfl_sim.base.units import short

# (rounds, simulated seconds, mean error), a few times a second
Progress = Callable[[float, float, float], None]
Show = Callable[[str], None]


def quiet(text: str) -> None:
    """Progress that goes nowhere."""


def reporting(show: Show, task: str) -> Progress:
    return lambda rounds, time, error: show(f"{task}: round {rounds:,.0f}, error {short(error)}")

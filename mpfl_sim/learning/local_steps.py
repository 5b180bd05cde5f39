"""Local-step schedules: how many steps a player takes between two exchanges."""

import math
from collections.abc import Callable, Mapping
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, PlainValidator

from mpfl_sim.base.errors import InputError, quoted
from mpfl_sim.spec import Count, Family, Period, for_each, one_or_list, read_count

MAX_LOCAL_STEPS = 10_000_000

Steps = Annotated[Count, Field(le=MAX_LOCAL_STEPS)]
# (player, its count of earlier updates, its step time in this round) -> τ
StepCount = Callable[[int, int, float], int]


def _read_steps(value: Any) -> int:
    if (steps := read_count(value)) > MAX_LOCAL_STEPS:
        raise InputError(f"{quoted(value)} is over the limit. Use at most {MAX_LOCAL_STEPS:,} local steps.")
    return steps


class LocalSteps(Family):
    timed: ClassVar[bool] = False  # whether τ depends on the step time
    steady: ClassVar[bool] = True  # whether, at one step time, τ is the same in every round

    @classmethod
    def read(cls, value: Any) -> "LocalSteps":
        if isinstance(value, str) and value[:1].isalpha():
            value = {"kind": value}
        if isinstance(value, Mapping | LocalSteps):
            return cls.choose(value)
        return Fixed(steps=one_or_list(_read_steps)(value))

    @property
    def rounds(self) -> int | None:
        """The number of rounds that this schedule implies, if any."""
        return None

    def bind(self, players: int, rounds: int | None) -> StepCount:
        raise NotImplementedError


class Fixed(LocalSteps):
    """One τ for all, or one for each player."""

    kind: Literal["fixed"] = "fixed"
    steps: Annotated[int | tuple[int, ...], PlainValidator(one_or_list(_read_steps))]

    def shorthand(self) -> Any:
        return list(self.steps) if isinstance(self.steps, tuple) else self.steps

    def bind(self, players: int, rounds: int | None) -> StepCount:
        steps = for_each(self.steps, players, "")
        return lambda player, update, step_time: steps[player]


class Window(LocalSteps):
    """As many steps as fit in `time`, and at least one, so that fast players do not idle."""

    kind: Literal["window"] = "window"
    time: Period
    limit: Steps = 100_000
    timed = True

    def bind(self, players: int, rounds: int | None) -> StepCount:
        window, limit = self.time * (1 + 1e-12), self.limit  # 0.3 / 0.1 is just under 3
        return lambda player, update, step_time: (
            limit if step_time * limit <= window else max(1, int(window / step_time))
        )


class Ramp(LocalSteps):
    """τ moves from `start` to `end` over its first `over` updates, and stays there."""

    kind: Literal["ramp"] = "ramp"
    start: Steps
    end: Steps
    over: Count
    shape: Literal["linear", "geometric"] = "linear"
    steady = False

    def bind(self, players: int, rounds: int | None) -> StepCount:
        def count(player: int, update: int, step_time: float) -> int:
            done = min(1, update / self.over)
            if self.shape == "linear":
                return int(self.start + (self.end - self.start) * done + 0.5)
            return int(self.start * (self.end / self.start) ** done + 0.5)

        return count


class SquareRoot(LocalSteps):
    """τ = √T for a horizon of T steps. Without `total_steps`, T = τR, so τ is `stop.rounds`."""

    kind: Literal["sqrt"] = "sqrt"
    total_steps: Annotated[Count, Field(le=MAX_LOCAL_STEPS**2)] | None = None

    @property
    def rounds(self) -> int | None:
        return self.total_steps and math.ceil(self.total_steps / round(math.sqrt(self.total_steps)))

    def bind(self, players: int, rounds: int | None) -> StepCount:
        steps = round(math.sqrt(self.total_steps)) if self.total_steps else rounds
        if steps is None:
            raise InputError('"sqrt" needs a horizon. Give total_steps, or set stop.rounds.')
        return Fixed(steps=_read_steps(steps)).bind(players, rounds)

"""Finding a constant step from the forecast, which takes no simulation; and what every search for a step shares."""

import math
from collections.abc import Callable, Sequence
from functools import cache

from mpfl_sim.base.notes import Note
from mpfl_sim.evaluation.estimate import Estimate
from mpfl_sim.learning.forecast import Estimate as Expected
from mpfl_sim.learning.forecast import Forecaster
from mpfl_sim.learning.step_sizes import Tuned
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import window
from mpfl_sim.simulation.forecasting import barrier_forecaster, forecaster

# A step whose floor is closer to ε than this gains under 3%, and its crossing often fails to confirm.
FLOOR_MARGIN = 0.88
_MOST_UNSEEN = 0.1  # of the progress, that noise outside the forecast may undo
_LUCK, _UNSEEN = 0.08, 0.03  # the most by which the trials' noise, and the noise it ignores, may move a sure forecast
MOST_ROUNDS = 5_000_000  # that a search runs unless stop.rounds asks for more
HALVINGS = 48
_COORDINATES = 400  # trials × dimensions, as in 8 trials of the paper's game


def search_seed(seed: int) -> int:
    """A search runs on other noise than the run that is reported, which would otherwise look too good."""
    return (seed + 0x5EA2C4 * 2**32) % 2**63


def ample_trials(model: Model) -> int:
    """The error of a small game is noisy, and on a shared timeline more trials cost it next to nothing."""
    if not model.random:
        return 1
    if model.own_timelines or model.learning.own_method or not model.game.quadratic:
        return 8
    return min(max(_COORDINATES // len(model.game.start), 8), 64)


def largest_step(model: Model) -> float:
    """Above this, a player's own steps diverge. The search starts just below it.

    A scenario's `l_max` may be a loose bound, so the game's own is used. Unless that is quadratic, this is a guess.
    """
    game, limit = model.game, model.scenario.algorithm.step_limit(model.learning.constants)
    curvature = game.curvature
    return rounded(0.99 * min(limit, 2 / (curvature or 0.1)))


def rounded(step: float) -> float:
    return float(f"{step:.4g}")


def descend(cost: Callable[[float], float], step: float, levels: int, enough: float = 0.0) -> float:
    """From a step of finite cost, walk downhill by factors of 2, then try each side ever closer.

    It ends early on a move that gains less than the share `enough`, as the cost is flat there. Infinite costs do
    no harm here, as they do to Brent's method. `cost` must remember its answers.
    """
    origin, power = step, 0.0

    def at(power: float) -> float:
        return cost(rounded(origin * 2**power))

    for stride in (1, -1):
        while at(power + stride) < at(power):
            power += stride
    for level in range(1, levels + 1):
        sides, before = (power + 0.5**level, power - 0.5**level), at(power)
        power = next((side for side in sides if at(side) < before), power)
        if (1 - enough) * before < at(power) < before:
            break
    return rounded(origin * 2**power)


def forecast_step(model: Model, local_steps: Sequence[int], start: float = math.inf) -> tuple[float, Expected] | None:
    """The step that needs the fewest rounds of a plain barrier, and their number. `start` is a guess at it."""
    if not (make := barrier_forecaster(model)):
        return None
    epsilon, top = model.stop.epsilon, largest_step(model)
    assert epsilon

    @cache
    def crossing(step: float) -> Expected | None:
        if step > top:
            return None
        prediction = make(local_steps, [step] * len(local_steps))
        return prediction.crossing(epsilon, model.draws) if prediction.floor <= FLOOR_MARGIN * epsilon else None

    def cost(step: float) -> float:
        found = crossing(step)
        return found.expected + 1e-3 * found.smooth if found else math.inf

    ladder = (rounded(min(start, top) / 2**halvings) for halvings in range(HALVINGS))
    if (first := next(filter(crossing, ladder), None)) is None:
        return None
    step = descend(cost, first, 6)
    found = crossing(step)
    assert found
    return step, found


def trusted(make: Forecaster, model: Model, local_steps: int, step: float, rounds: float) -> bool:
    """Whether the noise that the forecast ignores is slight at this step."""
    return make.blind_spot(local_steps, step, rounds, model.stop.epsilon or 0) < _MOST_UNSEEN


def guess_step(model: Model) -> float:
    """Where a simulated search starts: at the best step of a plain barrier, if that can be forecast."""
    found = forecast_step(model, model.local_steps)
    return found[0] if found else largest_step(model)


def forecast_tuned(model: Model) -> tuple[float, Note | None] | None:
    """The tuned step and any warning, where the forecast alone can find it."""
    if not (make := forecaster(model)):
        return None
    if not (found := forecast_step(model, model.local_steps)):
        return largest_step(model), Note("no-step", "By the forecast, no step reaches ε at this τ.")
    return (found[0], None) if trusted(make, model, max(model.local_steps), found[0], found[1].smooth) else None


def with_forecast_step(model: Model) -> Model:
    """With its step, if that is to be tuned and the forecast alone can do it."""
    found = isinstance(model.scenario.algorithm.step_size, Tuned) and forecast_tuned(model)
    return model.with_step(found[0], True, found[1]) if found else model


def sure_forecast(model: Model) -> Estimate | None:
    """The rounds to ε, where a run is sure to agree with the forecast."""
    epsilon, given = model.stop.epsilon or 0, model.scenario.stop.rounds
    if not (make := forecaster(model)):
        return None
    prediction, steps, step = make(model.local_steps, model.step_sizes), max(model.local_steps), max(model.step_sizes)
    if (
        prediction.floor > FLOOR_MARGIN * epsilon
        or not 0 < (rounds := prediction.rounds_to(epsilon) or 0) <= MOST_ROUNDS
    ):
        return None
    length = (rounds + window(rounds)) * (1 + _LUCK) if model.learning.noisy else rounds
    sure = make.blind_spot(steps, step, rounds, epsilon) < _UNSEEN and length <= (given or math.inf)
    if not (sure and prediction.crosses_within(epsilon, model.draws, _LUCK)):
        return None
    budget = math.ceil(2 * length) if not given and length > model.stop.rounds else None
    return Estimate("forecast", steps, min(model.step_sizes), rounds, length=length, budget=budget)

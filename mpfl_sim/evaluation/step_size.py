"""Finding a constant step by short simulations, where the forecast cannot."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mpfl_sim.base.notes import Note
from mpfl_sim.base.progress import Progress
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.evaluation.attempt import Attempt, race
from mpfl_sim.evaluation.costs import sampled_timelines
from mpfl_sim.evaluation.forecast_step import (
    FLOOR_MARGIN,
    HALVINGS,
    ample_trials,
    descend,
    forecast_tuned,
    guess_step,
    largest_step,
    rounded,
    search_seed,
    trusted,
)
from mpfl_sim.evaluation.retiming import ROUGH_SHARE
from mpfl_sim.learning.forecast import Forecaster
from mpfl_sim.learning.fusion import Surrogate, fuse
from mpfl_sim.learning.step_sizes import GridSearch
from mpfl_sim.scenario import Scenario, override
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Run, replay_of, reporter, restarting
from mpfl_sim.simulation.forecasting import barrier_forecaster
from mpfl_sim.simulation.packet_check import with_budget
from mpfl_sim.simulation.stop_rule import StopRule
from mpfl_sim.simulation.timing import MOST_KEPT, Timing

_EXPENSIVE = 400  # τ × batch × dimension, above which the steps cost more than the rest of an update


class Runner:
    """Starts a search's runs. No step changes the timeline, so it is recorded once, unless it grows too long."""

    def __init__(self, progress: Progress) -> None:
        self._observers = [reporter(progress)]
        self._timings: dict[int, Timing] = {}

    def __call__(self, rule: StopRule, trial: int = 0, make: Forecaster | None = None) -> Run:
        """With `make`, on a surrogate whose updates cost about one step each."""
        model, surrogate = rule.model, None
        if model.learning.timing_is_blind and (trial not in self._timings or self._timings[trial].kept is None):
            self._timings[trial] = Timing(model.deployment, trial, model.stop.time, keep=True)
        if make:
            fused = replace(model.learning, training=fuse(model.training, make, model.local_steps, model.step_sizes))
            surrogate = Surrogate(replay_of(replace(model, learning=fused), trial))
        run = Run(rule, self._observers, trial, self._timings.get(trial), surrogate)
        if sum(timing.entries for timing in self._timings.values()) > MOST_KEPT:
            self._timings.pop(trial)
        return run


def _for_search(scenario: Scenario) -> Model:
    """Packets bear on the best step only where the timing changes the iterates."""
    model = Model.of(scenario)
    return with_budget(model, 0.0 if model.same_on_any_network else ROUGH_SHARE)


def simulated_step(model: Model, start: float, levels: int, progress: Progress) -> tuple[float, Attempt]:
    """The step that reaches ε soonest or, if none does, comes closest; and its run.

    No step changes the timeline, so the fewest rounds are also the least time, bytes and money. Where updates are
    expensive it searches on a surrogate, unless the noise that this ignores matters. The reported run is a real one.
    """
    scenario, runner = model.scenario, Runner(progress)
    # The quickest step to this has its floor a little lower again, near where the forecast's search puts it.
    epsilon, limit = float(scenario.stop.epsilon or 0), model.training.measure.limit
    if model.learning.noisy and limit is not None and 0 <= limit < epsilon:
        epsilon = limit + (epsilon - limit) * math.sqrt(FLOOR_MARGIN)
    draws = min(
        scenario.trials or scenario.draws or math.inf,
        4 if model.learning.own_method and model.random else ample_trials(model),
    )
    count = {"draws": min(model.draws, draws)} if model.own_timelines else {"trials": draws}
    other = _for_search(override(scenario, {"seed": search_seed(scenario.seed), "stop.epsilon": epsilon} | count))

    def attempt(step: float, limit: float, seconds: float, make: Forecaster | None = None) -> Attempt:
        return race(other.with_step(step), partial(runner, make=make), min(limit, model.stop.rounds), seconds)

    if make := _surrogate(model):
        step, found = _walk(model, partial(attempt, make=make), start, levels, epsilon)
        if found.rounds < math.inf and trusted(make, model, max(model.local_steps), step, found.updates):
            return step, found
    return _walk(model, attempt, start, levels, epsilon)


def _surrogate(model: Model) -> Forecaster | None:
    """What fuses the model's updates, if each player's τ is fixed and they are expensive enough for that to pay."""
    sgd, game = model.training.sgd, model.game
    expensive = max(model.local_steps) * (sgd.batch if sgd.batch < game.samples else 1) * max(game.dims) >= _EXPENSIVE
    suits = model.fixed_steps and model.learning.plain_steps and model.training.measure.distance
    return barrier_forecaster(model) if suits and expensive else None


def _walk(
    model: Model, attempt: Callable[[float, float, float], Attempt], start: float, levels: int, epsilon: float
) -> tuple[float, Attempt]:
    """Down from `start` until a step reaches ε, then downhill.

    `attempt` is given a step and the rounds to beat, and the seconds where a user's method decides those.
    """
    top = largest_step(model)
    guessed = not model.game.quadratic or model.learning.own_method
    cap = model.scenario.algorithm.step_limit(model.learning.constants) if guessed else top
    runs: dict[float, Attempt] = {}

    def cost(step: float) -> float:
        if step > cap:
            return math.inf
        if step not in runs:
            times = [] if model.learning.timing_is_blind else [run.slowest[1] for run in runs.values()]
            rounds = min((run.slowest[0] for run in runs.values()), default=math.inf)
            runs[step] = attempt(step, rounds, min(times, default=math.inf))
        return runs[step].score

    step, previous = rounded(min(start, top)), math.inf
    for _ in range(HALVINGS // 2):
        if cost(step) < math.inf:
            break
        run = runs[step]
        # A level that a smaller step does not lower is a plateau, or the work of a budget that is too short.
        ceiling = max(1.01 * model.learning.start_error, min(1.25 * previous, 5 * model.learning.start_error))
        if run.stalled or 0.9 * previous < run.level < ceiling:
            break
        previous = run.level
        # A floor falls at least in proportion to the step. Going half the way there cannot overshoot by much.
        floored = run.too_large and run.level < model.learning.start_error
        step = rounded(step * (min(max(math.sqrt(epsilon / run.level), 1 / 8), 0.5) if floored else 0.5))

    def nearness(step: float) -> tuple[float, float, float]:
        return runs[step].score, runs[step].projected, runs[step].level

    # Within a tight budget only a narrow band of steps gets there, which halving can jump over.
    for factor in (2, 2, 2, 2**0.5, 2**-0.5):
        step = min(runs, key=nearness)
        if runs[step].projected < math.inf == cost(step):
            cost(rounded(step * factor))
    step = min(runs, key=nearness)
    if cost(step) < math.inf:
        step = descend(cost, step, levels, 0.03)
    return step, runs[step]


def _grid_step(model: Model, values: Sequence[float], progress: Progress) -> tuple[float, Note | None]:
    changes, runner = {"seed": search_seed(model.scenario.seed), "stop.epsilon": None}, Runner(progress)
    other = _for_search(override(model.scenario, changes))

    def mean_error(model: Model) -> float:
        count = 1 if model.timelines_share_rounds else sampled_timelines(model)
        runs = (runner(StopRule(model), trial).execute() for trial in range(count))
        return sum(math.inf if run.ending == "diverged" else run.error for run in runs) / count

    def final_error(step: float) -> float:
        try:
            return restarting(mean_error, other.with_step(step))
        except Mistake as mistake:
            if not mistake.numerical:
                raise
            return math.inf

    limit = model.scenario.algorithm.step_limit(model.learning.constants)
    error, step = min((final_error(step) if step <= limit else math.inf, step) for step in set(values))
    return step, Note("no-step", "Every step of the grid diverged. Add smaller ones.") if error == math.inf else None


def search_step(model: Model, progress: Progress) -> tuple[float, Note | None]:
    """The number that a searched step stands for, and any warning."""
    rule = model.scenario.algorithm.step_size
    if isinstance(rule, GridSearch) and rule.values:
        return _grid_step(model, rule.values, progress)
    if found := forecast_tuned(model):
        return found
    step, attempt = simulated_step(model, guess_step(model), 3, progress)
    missed = Note("no-step", "No step that the search tried reached ε within the budget. This one came closest.")
    return step, missed if attempt.rounds == math.inf else None

"""Finding a constant step by short simulations, where the forecast cannot."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from mpfl_sim.base.progress import Progress
from mpfl_sim.base.user_code import Mistake
from mpfl_sim.evaluation.attempt import Attempt, Sketch
from mpfl_sim.evaluation.forecast_step import (
    FLOOR_MARGIN,
    HALVINGS,
    ample_trials,
    descend,
    foreseen_step,
    guess_step,
    largest_step,
    rounded,
    search_seed,
    trusted,
    with_step,
)
from mpfl_sim.learning.forecast import Forecaster
from mpfl_sim.learning.step_sizes import GridSearch
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.forecasting import barrier_forecaster
from mpfl_sim.simulation.timing import Timing

_DEAR = 400  # τ × batch × dimension, above which the steps cost more than the rest of an update


def _one_timing() -> Callable[[Model], Timing]:
    """No step changes the timeline, so a search records it once, unless it grows too long to keep."""
    recorded: Timing | None = None

    def timing(model: Model) -> Timing:
        nonlocal recorded
        if recorded is None or recorded.kept is None:
            recorded = Timing(model, keep=True)
        return recorded

    return timing


def simulated_step(model: Model, start: float, levels: int, progress: Progress | None) -> tuple[float, Attempt]:
    """The step that reaches ε soonest or, if none does, comes closest; and its run.

    No step changes the timeline, so the fewest rounds are also the least time, bytes and money. Where updates are
    dear it searches on sketches, unless the noise that those ignore matters. The reported run is a real one.
    """
    scenario, timing = model.scenario, _one_timing()
    # The quickest step to this has its floor a little lower again, near where the forecast's search puts it.
    epsilon = float(scenario.stop.epsilon or 0) * (math.sqrt(FLOOR_MARGIN) if model.learning.noisy else 1)
    dear = model.own_timelines or (model.learning.own_method and model.random)
    trials = min(scenario.trials or math.inf, 4 if dear else ample_trials(model))
    changes = {"seed": search_seed(scenario.seed), "trials": trials, "stop.epsilon": epsilon, "output": None}

    def attempt(step: float, limit: float, seconds: float, make: Forecaster | None = None) -> Attempt:
        trial = Model.of(override(scenario, changes | {"algorithm.step_size": step}))
        given = trial, progress, min(limit, model.stop.rounds), timing(trial)
        return (Sketch(*given, make) if make else Attempt(*given, seconds)).execute()

    if make := _sketcher(model):
        step, sketch = _walk(model, partial(attempt, make=make), start, levels, epsilon)
        updates = sketch.explained.updates.mean()
        if sketch.reached and trusted(make, model, max(model.local_steps), step, updates):
            return step, sketch
    return _walk(model, attempt, start, levels, epsilon)


def _sketcher(model: Model) -> Forecaster | None:
    """What fuses the model's updates, if each player's τ is fixed and they are dear enough for that to pay."""
    schedule, sgd = model.scenario.algorithm.local_steps, model.training.sgd
    fixed = schedule.steady and not (schedule.timed and model.own_timelines)
    dear = max(model.local_steps) * (sgd.batch if sgd.batch < model.game.samples else 1) * max(model.game.dims) >= _DEAR
    return barrier_forecaster(model) if fixed and dear and model.learning.plain_steps and not model.training.residual else None


def _walk(
    model: Model, attempt: Callable[[float, float, float], Attempt], start: float, levels: int, epsilon: float
) -> tuple[float, Attempt]:
    """Down from `start` until a step reaches ε, then downhill.

    `attempt` is given a step and the rounds to beat, and the seconds where a user's method decides those.
    """
    top = largest_step(model)
    guessed = isinstance(model.game, PythonGame) or model.learning.own_method
    cap = model.scenario.algorithm.step_limit(model.learning.constants) if guessed else top
    runs: dict[float, Attempt] = {}

    def cost(step: float) -> float:
        if step > cap:
            return math.inf
        if step not in runs:
            times = [run.reached.time for run in runs.values() if run.reached and not model.learning.timing_is_blind]
            rounds = min((run.needed for run in runs.values()), default=math.inf)
            runs[step] = attempt(step, rounds, min(times, default=math.inf))
        return runs[step].score

    step, previous = rounded(min(start, top)), math.inf
    for _ in range(HALVINGS // 2):
        if cost(step) < math.inf:
            break
        run = runs[step]
        # A level that a smaller step does not lower is a plateau, or the work of a budget that is too short.
        ceiling = max(1.01 * model.learning.start_error, min(1.25 * previous, 5 * model.learning.start_error))
        if run.ending == "stalled" or 0.9 * previous < run.level < ceiling:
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


def _grid_step(model: Model, values: Sequence[float], progress: Progress | None) -> tuple[float, str | None]:
    changes = {"seed": search_seed(model.scenario.seed), "stop.epsilon": None, "output": None}
    timing = _one_timing()

    def final_error(step: float) -> float:
        trial = Model.of(override(model.scenario, changes | {"algorithm.step_size": step}))
        try:
            run = Run(trial, progress, timing=timing(trial)).execute()
        except Mistake as mistake:
            if not mistake.numerical:
                raise
            return math.inf
        return math.inf if run.ending == "diverged" else run.error

    limit = model.scenario.algorithm.step_limit(model.learning.constants)
    error, step = min((final_error(step) if step <= limit else math.inf, step) for step in set(values))
    return step, "Every step of the grid diverged. Add smaller ones." if error == math.inf else None


def _tuned_step(model: Model, progress: Progress | None) -> tuple[float, str | None]:
    step, run = simulated_step(model, guess_step(model), 3, progress)
    missed = "No step that the search tried reached ε within the budget. This one came closest."
    return step, missed if run.needed == math.inf else None


def settle_step(model: Model, progress: Progress | None = None) -> Model:
    """The model with a searched step replaced by the number found."""
    if not model.learning.searched:
        return model
    rule = model.scenario.algorithm.step_size
    if isinstance(rule, GridSearch) and rule.values:
        return with_step(model, *_grid_step(model, rule.values, progress))
    return with_step(model, *(foreseen_step(model) or _tuned_step(model, progress)))

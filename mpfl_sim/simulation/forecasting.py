"""The closed-form forecast of a scenario, where there is one, and what it says before a run."""

from collections.abc import Iterable, Iterator
from typing import Any

from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import near_one, short
from mpfl_sim.learning.forecast import MAX_FORECAST_DIM, Forecast, Forecaster
from mpfl_sim.learning.local_steps import Fixed
from mpfl_sim.learning.step_sizes import Theory
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.schema import MAX_ROUNDS

TOO_NOISY = "it leaves out pearl-svrg's minibatch noise, which is large at this step and τ"


def _svrg_beyond_it(model: Model) -> bool:
    sgd = model.training.sgd
    return sgd.refresh > 1 or bool(sgd.refresh and sgd.noise_std)


def obstacle(model: Model) -> str | None:
    """Why the forecast does not apply, if it does not."""
    algorithm = model.scenario.algorithm
    random_steps = algorithm.local_steps.timed and model.deployment.fleet.varies("step_time")
    reasons = {
        "it does not cover a method of your own": model.learning.own_method,
        "it covers pearl-svrg only with refresh = 1 and no noise_std": _svrg_beyond_it(model),
        "the game is not quadratic": not model.game.quadratic,
        "it does not cover fedavg": algorithm.shares_model,
        "under overlap the players work from older actions than a barrier's": model.scenario.sync.overlaps,
        "a region's further rounds are not a barrier's": any(region.rounds > 1 for region in model.deployment.regions),
        "it needs an uncompressed barrier or relay": not model.deployment.lockstep,
        "it needs a constant step size": not algorithm.step_size.constant,
        "it needs a constant number of local steps": not algorithm.local_steps.steady or random_steps,
        f"it is limited to {MAX_FORECAST_DIM} dimensions": len(model.game.start) > MAX_FORECAST_DIM,
    }
    return next((reason for reason, applies in reasons.items() if applies), None)


def barrier_forecaster(model: Model) -> Forecaster | None:
    """Forecasts of this game and noise under a plain barrier, whatever the scenario's own schedule."""
    game = model.game
    if not game.quadratic or len(game.start) > MAX_FORECAST_DIM:
        return None
    if model.scenario.algorithm.shares_model or model.learning.own_method or _svrg_beyond_it(model):
        return None
    return Forecaster(game.quadratic, model.training.sgd, model.training.measure)


def forecaster(model: Model) -> Forecaster | None:
    return None if obstacle(model) else barrier_forecaster(model)


def predict(model: Model) -> Forecast | None:
    """None where there is an `obstacle`, or else for the reason `TOO_NOISY`."""
    make = forecaster(model)
    prediction = make(model.local_steps, model.step_sizes) if make else None
    drowned = prediction and prediction.stable and model.training.sgd.refresh and not stable_under_a_barrier(model)
    return None if drowned else prediction


def describe_forecast(model: Model, prediction: Forecast) -> dict[str, Any]:
    epsilon = model.stop.epsilon
    return {
        "stable": prediction.stable,
        "spectral_radius": prediction.spectral_radius,
        "noise_floor": prediction.floor if prediction.stable else None,
        "rounds_to_epsilon": prediction.rounds_to(epsilon) if epsilon else None,
    }


def stable_under_a_barrier(model: Model) -> bool:
    """Whether this step is known to be, with room for the noise that the forecast cannot see."""
    make = barrier_forecaster(model)
    if make is None or not model.scenario.algorithm.local_steps.steady:
        return False
    prediction, steps = make(model.local_steps, model.step_sizes), max(model.local_steps)
    after_a_round = prediction.spectral_radius**2 * model.learning.start_error
    return prediction.stable and make.blind_spot(steps, max(model.step_sizes), 1, after_a_round) < 0.5


def remedy(model: Model) -> str | None:
    """A step, and under the theory step a τ, that is stable and puts the floor well below ε. With its budget."""
    make, algorithm, stop = forecaster(model), model.scenario.algorithm, model.scenario.stop
    if make is None:
        return None
    goal, players = (stop.epsilon or float("inf")) * 0.7, model.game.players

    def first(changes: Iterable[tuple[str, list[int], float]]) -> Iterator[str]:
        for change, counts, step in changes:
            prediction = make(counts, [step] * players)
            needed = (prediction.rounds_to(stop.epsilon) or 0) if stop.epsilon else 0
            trusted = make.blind_spot(max(counts), step, needed, stop.epsilon or 0) < 0.5
            if prediction.floor < goal and 4 * needed < MAX_ROUNDS and trusted:
                ample = int(float(f"{3 * needed + 200:.1g}"))
                yield f"{change} (and stop.rounds = {ample})" if needed and ample > model.stop.rounds else change
                return

    steps = (float(f"{min(model.step_sizes) * 0.7**k:.2g}") for k in range(1, 100))
    options = list(first((f"step_size = {step:g}", model.local_steps, step) for step in steps))
    if isinstance(algorithm.step_size, Theory) and isinstance(algorithm.local_steps, Fixed):
        counts = (max(model.local_steps) << k for k in range(1, 11))
        options += first((f"local_steps = {n}", [n] * players, model.training.step_size(0, n, 0)) for n in counts)
    return " or ".join(options) or None


def forewarnings(model: Model, prediction: Forecast | None) -> list[Note]:
    epsilon = model.stop.epsilon
    if prediction is None or (prediction.stable and prediction.floor < (epsilon or float("inf"))):
        return []
    fix = remedy(model)
    if not prediction.stable:
        text = f"By the forecast this step is unstable (spectral radius {near_one(prediction.spectral_radius)})."
        return [Note("unstable", f"{text} It is stable with {fix}." if fix else text)]
    text = f"By the forecast the noise floor is {short(prediction.floor)}, above ε = {short(epsilon or 0)}."
    return [Note("noise-floor", f"{text} With {fix} it would be reached." if fix else text)]

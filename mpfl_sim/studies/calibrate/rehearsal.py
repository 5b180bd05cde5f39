"""What a log leaves to the scenario: the gradients in an update, and any local steps or sizes that it lacks."""

from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.errors import InputError
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.scenario import override
from mpfl_sim.scenario.model import Model

_MOST_ROUNDS, _MOST_STEPS = 24, 100_000
_KINDS = {"upload": "send", "download": "receive"}


def _spans(model: Model, steps: int, rounds: int) -> pd.DataFrame:
    """Of a few rounds under a barrier, in which a step takes a second."""
    players = range(model.game.players)
    changes: dict[str, Any] = dict.fromkeys(("sync", "events", "precision", "stop.time", "stop.percentile"))
    changes |= {f"players.step_time[{player}]": "1 s" for player in players}
    changes |= {"network.transport": "ideal", "algorithm.local_steps": steps, "trials": 1}
    changes |= {"stop.rounds": rounds, "output.spans": rounds + 1}
    if not model.learning.searched:
        changes["stop.epsilon"] = None
    spans = Evaluator().run(Model.of(override(model.scenario, changes))).run.spans
    assert spans is not None
    return spans[spans["round"] > 0]


def usual_steps(model: Model, players: pd.Series) -> pd.Series:
    if not model.fixed_steps or model.scenario.algorithm.local_steps.timed:
        problem = "there is no column local_steps, and the scenario's τ varies."
        raise InputError(f"{problem} Add the column, or give the pilot's τ with --set algorithm.local_steps=10.")
    return players.map(dict(enumerate(model.local_steps))).astype(float)


def usual_bytes(model: Model, direction: str, players: pd.Series) -> pd.Series:
    spans = _spans(model, 1, 2)
    return players.map(spans[spans["kind"] == _KINDS[direction]].groupby("player")["bytes"].mean()).astype(float)


def work(model: Model, rows: pd.DataFrame) -> np.ndarray:
    """The step times that the scenario charges for each row's update."""
    steps, updates = rows["local_steps"].to_numpy(), (rows["round"] - rows["round"].min()).to_numpy()
    if not model.learning.own_method or np.isnan(steps).all():
        return np.array(list(map(model.training.sgd.work, rows["player"], updates, steps)), float)
    # Only a run shows what a user's method does. Between the log's least and greatest τ that is taken to be linear.
    low, high = (max(int(count), 1) for count in (np.nanmin(steps), np.nanmax(steps)))
    rounds = max(min(int(updates.max()) + 1, _MOST_ROUNDS, _MOST_STEPS // (high * model.game.players)), 2)
    least, most = (_taken(model, count, rounds, rows["player"], updates) for count in (low, high))
    return least + (most - least) * (steps - low) / max(high - low, 1)


def _taken(model: Model, steps: int, rounds: int, players: pd.Series, updates: np.ndarray) -> np.ndarray:
    """An update beyond those that were run takes its player's mean."""
    spans = _spans(model, steps, rounds).query("kind == 'compute'")
    taken = (spans["end_s"] - spans["start_s"]).groupby([spans["player"], spans["round"] - 1]).sum()
    means = players.map(taken.groupby(level=0).mean()).fillna(steps).to_numpy()
    own = taken.reindex(pd.MultiIndex.from_arrays([players, updates])).to_numpy()
    return np.where(np.isnan(own), means, own)

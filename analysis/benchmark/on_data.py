"""Softmax regression on rows: the scenarios that are timed, and their peer, a NumPy loop with no network."""

import numpy as np
import pandas as pd

import mpfl_sim
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.model import Model

BATCH, CLASSES, DECAY, STEP = 16, 10, 1e-3, 0.01
Parts = list[tuple[np.ndarray, np.ndarray]]  # each player's features and labels


def table(rows: int, features: int, classes: int = CLASSES) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    values = rng.standard_normal((rows, features))
    return pd.DataFrame(values).assign(target=(values[:, :classes] + rng.gumbel(size=(rows, classes))).argmax(axis=1))


def scenario(source: pd.DataFrame | str, players: int, local_steps: int) -> Scenario:
    """It scores the test rows after every round, which the peer does not."""
    game = {"kind": "data", "file": source, "players": players, "split": "even"}
    algorithm = {"local_steps": local_steps, "batch": BATCH, "step_size": STEP}
    network = {"players": {"latency": "10 ms"}, "network": {"transport": "ideal"}}  # packets are a cost of the start
    return mpfl_sim.load({"trials": 1, "game": game, "algorithm": algorithm} | network)


def parts_of(given: Scenario) -> Parts:
    rows = Model.of(given).game.train
    return [(features, labels.astype(int)) for features, labels in map(rows.of, range(len(rows.counts)))]


def gradient(parts: Parts, player: int, own: np.ndarray, others: np.ndarray, rng: np.random.Generator | None):
    (features, labels), share = parts[player], 1 - 1 / len(parts)
    if rng is not None:
        rows = rng.choice(len(labels), BATCH, replace=False)
        features, labels = features[rows], labels[rows]
    scores = features @ own.reshape(-1, CLASSES)
    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    chances /= chances.sum(axis=1, keepdims=True)
    chances[np.arange(len(labels)), labels] -= 1
    return (features.T @ (chances / len(labels))).ravel() + DECAY * own + share**2 * (own - others)


def numpy_loop(parts: Parts, local_steps: int, rounds: int) -> np.ndarray:
    rng, joint = np.random.default_rng(0), np.zeros((len(parts), parts[0][0].shape[1] * CLASSES))
    for _ in range(rounds):
        total = joint.sum(axis=0)
        for player, own in enumerate(joint):
            others = (total - own) / (len(parts) - 1)
            for _ in range(local_steps):
                own -= STEP * gradient(parts, player, own, others, rng)
    return joint


class ByMean:
    """The peer's own gradient, as a Python game. Its measure is a cheap one, since the peer takes none."""

    def __init__(self, parts: Parts) -> None:
        self.parts, self.dims = parts, [parts[0][0].shape[1] * CLASSES] * len(parts)
        self.x0 = np.zeros(sum(self.dims))

    def gradient_at(self, player: int, action: np.ndarray, others: np.ndarray, rng: np.random.Generator | None):
        return gradient(self.parts, player, action, others, rng)

    def metrics(self, joint: np.ndarray) -> dict[str, float]:
        return {"length": joint @ joint}


def as_python_game(given: Scenario) -> Scenario:
    changes = {"server.sends": "needed", "algorithm.batch": None, "stop.error": "length"}
    return mpfl_sim.load(given, changes, game=ByMean(parts_of(given)))

"""A Python game's own measures, its gradient from the others' mean and its parameters. And each player's own steps."""

from typing import Literal

import numpy as np
import pytest
from kit import file_game, warning
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.learning.algorithm import Algorithm

WANTS = np.array([[1.0, 2], [3, -1], [5, 5]])


class Herd:
    dims, x0 = (2, 2, 2), np.zeros(6)

    def __init__(self, pull=1.0, shift=(0, 0)):
        self.pull, self.wants = pull, WANTS + shift

    def gradient_at(self, player, action, others, rng):
        return action - self.wants[player] + self.pull * (action - others)

    def metrics(self, joint):
        return {"gap": np.abs(joint - self.wants.ravel()).mean(), "gain": -1 - joint.sum()}


class WholeHerd(Herd):
    gradient_at = None

    def gradient(self, player, joint):
        actions = joint.reshape(3, 2)
        return Herd.gradient_at(self, player, actions[player], np.delete(actions, player, 0).mean(axis=0), None)


def load(game=Herd, **changes):
    tables = {"algorithm": {"step_size": 0.25}, "network": {"transport": "ideal"}, "stop": {"rounds": 6}, "trials": 2}
    return mpfl_sim.load(tables, {key.replace("__", "."): value for key, value in changes.items()}, game=game)


def run(game=Herd, **changes):
    return mpfl_sim.simulate(load(game, **changes))


@pytest.mark.parametrize(
    "changes",
    [{}, {"algorithm__kind": "pearl-svrg"}, {"algorithm__kind": "fedavg"}, {"peers__protocol": "gossip"}],
    ids=str,
)
def test_the_others_mean_gives_the_iterates_of_the_joint_action(changes):
    ours, whole = (run(game, algorithm__local_steps=3, **changes) for game in (Herd, WholeHerd))
    assert ours.actions == approx(whole.actions) and ours.final_error == approx(whole.final_error)
    assert list(ours.history["gap"]) == approx(list(whole.history["gap"]))


def test_only_that_mean_is_needed():
    assert run(server__sends="needed").bytes_down == 6 * 3 * 16 == run(WholeHerd, server__sends="needed").bytes_down / 2


def test_a_measure_is_a_column_and_an_error_to_stop_on():
    # Without a pull, each round leaves 3/4 of a gap that starts at 17/6.
    result = run(game__parameters__pull=0, stop__error="gap", stop__epsilon=1, stop__rounds=100)
    assert result.rounds_to_epsilon == 4 and str(result).startswith("Reached gap = 1 after")
    assert list(result.history["gap"][:5]) == approx(17 / 6 * 0.75 ** np.arange(5))
    assert result.history["gain"][1] == approx(-1 - 15 / 4)
    assert run(stop__error="gain").outcome == "budget"  # a measure below 0 is no divergence


def test_parameters_are_swept_and_chosen():
    given = load(stop__error="gap", stop__epsilon=1.5, stop__rounds=60, game__parameters={"shift": [1, 1]})
    rows = mpfl_sim.sweep(given, grid={"game.parameters.pull": [0]}, overrides={"stop.epsilon": None}).results
    assert rows["final_gap"][0] == approx(21 / 6 * 0.75**60)
    exact = load(WholeHerd, stop__epsilon=1e-3, stop__rounds=60)
    tuning = mpfl_sim.tune(exact, choose={"game.parameters.pull": [0, 1]})
    assert tuning.best["settings"]["game.parameters.pull"] == 0 and warning(tuning, "other-game")


def changed(**parts):
    return type("Herd", (Herd,), parts)


@pytest.mark.parametrize(
    ("game", "changes", "words"),
    [
        (Herd, {"game__parameters__pul": 1}, 'game.parameters.pul: .* Did you mean "pull"'),
        (Herd, {"game__parameters__pull": len}, "game.parameters.pull: a scenario stores only"),
        (Herd(), {"game__parameters__pull": 1}, "Give its class"),
        (changed(__init__=lambda self, size: None), {}, "game.parameters.size: Herd needs"),
        (changed(dims=(1, 2, 3)), {}, "must be equal"),
        (changed(metrics=lambda self, joint: 0.5), {}, "Return a dictionary"),
        (changed(metrics=lambda self, joint: {"round": 1}), {}, "its own use"),
        (changed(metrics=lambda self, joint: {"b" if joint.any() else "a": 1}), {}, 'round 1: .* each of "a"'),
        (Herd, {"stop__error": "gaps"}, 'Did you mean "gap"'),
        (Herd, {"algorithm__step_size": "auto"}, "for a data game"),
    ],
)
def test_mistakes(game, changes, words):
    with pytest.raises(InputError, match=words):
        run(game, **changes)


TWO = {"game": file_game([1, 1], np.eye(2), [0, 0], [1, 1]), "network": {"transport": "ideal"}, "stop": {"rounds": 3}}


def test_each_player_has_its_own_step():
    result = mpfl_sim.simulate(TWO | {"algorithm": {"step_size": [0.5, 0.1]}})
    assert list(result.actions[0]) == approx([0.5**3, 0.9**3]) and "step size 0.1 to 0.5" in str(result)
    assert result.forecast["error"].iloc[-1] == approx((0.5**6 + 0.9**6) / 2)


def test_a_method_that_chooses_its_steps_is_reported_by_its_gradients(monkeypatch):
    monkeypatch.setattr(Algorithm, "kinds", dict(Algorithm.kinds))

    class Wilful(mpfl_sim.Method):
        kind: Literal["wilful"] = "wilful"

        def update(self, player, joint):
            count = 2 + 6 * player.index
            return player.action - 0.01 * sum(player.gradient(player.action, joint) for _ in range(count))

    result = mpfl_sim.simulate(TWO | {"algorithm": {"kind": "wilful", "step_size": 1, "local_steps": 7}})
    assert list(result.players["gradients_per_update"]) == [2, 8] and result.local_steps is None
    assert "5 gradients an update" in str(result) and "τ" not in str(result)

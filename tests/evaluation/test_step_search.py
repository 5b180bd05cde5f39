"""`step_size = "tuned"` and the grid search, against arithmetic and brute force."""

import math

import numpy as np
import pytest
from kit import bowl, file_game, simulate
from pytest import approx

import mpfl_sim
from mpfl_sim.evaluation.attempt import Race
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Run

SMALL = {
    "game": {"players": 3, "dim": 3, "samples": 10, "coupling": 1},
    "algorithm": {"local_steps": 2, "step_size": "tuned"},
    "players": {"step_time": ["1 ms", "2 ms", "3 ms"], "latency": "5 ms"},
    "stop": {"epsilon": 1e-4, "rounds": 3000},
}


def test_two_curvatures_take_the_classical_step():
    # Gradient descent on curvatures 1 and 19 is quickest near 2 / (1 + 19).
    game = file_game([2], np.diag([1, 19]), [0, 0], [1, 1])
    assert simulate(game=game, algorithm={"step_size": "tuned"}, stop={"epsilon": 1e-12}).step_size == approx(0.1, 0.01)


def test_noise_caps_the_step():
    # The floor γs² / (2 − γ) is ε at γ = 0.002, and the best step lies a little under that.
    result = simulate(
        game=bowl(), algorithm={"step_size": "tuned", "noise_std": 1}, stop={"epsilon": 1e-3, "rounds": 1}
    )
    assert 0.0016 < result.step_size < 0.002


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sync.kind": "async"},
        {"sync.kind": "quorum", "sync.count": 2},
        {"sync.kind": "deadline", "sync.deadline": "13 ms"},
        {"sync.kind": "sample", "sync.count": 2, "trials": 4},
        {"peers.protocol": "gossip", "peers.graph": "path"},
        {"peers.protocol": "gossip", "peers.wait": False},
        {"compression.kind": "top-k", "compression.fraction": 0.3},
        {"compression.kind": "rand-k", "compression.fraction": 0.5},
        {"compression.kind": "quantize", "compression.bits": 4},
        {"algorithm.kind": "pearl-prox"},
        {"algorithm.kind": "fedavg", "algorithm.local_steps": 1},
        {"sync.kind": "async", "algorithm.noise_std": 0.01},
        {"sync.kind": "async", "events": [{"kind": "offline", "player": 1, "at": "20 ms", "until": "2 s"}]},
    ],
    ids=str,
)
def test_no_other_step_is_much_quicker(changes):
    scenario = mpfl_sim.load(SMALL, changes)
    tuned = mpfl_sim.simulate(scenario)
    assert tuned.outcome == "reached"
    for factor in (0.3, 0.6, 1.5, 2.5):
        rival = {"algorithm.step_size": factor * tuned.step_size, "stop.rounds": 2 * math.ceil(tuned.rounds)}
        if factor < 1 or changes.get("algorithm.kind") != "pearl-prox":  # which refuses large steps
            rounds = mpfl_sim.simulate(mpfl_sim.load(scenario, rival)).rounds_to_epsilon
            assert (rounds or math.inf) + 1 > 0.85 * tuned.rounds_to_epsilon


def test_noise_that_the_forecast_cannot_see_is_simulated():
    # All samples agree at x*, so the forecast sees no noise, and takes γ = 1 to land on x* at once.
    # With one sample a step, that multiplies the mean error by E(1 − a)² = 4.
    curvatures = np.array([-1.0, 3.0])[:, None, None]
    game = file_game([1], curvatures, np.zeros((2, 1)), [1.0])
    result = simulate(game=game, algorithm={"step_size": "tuned", "batch": 1}, stop={"epsilon": 1e-6})
    assert result.outcome == "reached"
    assert result.step_size < 0.6


def test_a_search_that_fails_says_so():
    changes = {"sync.kind": "async", "events": [{"kind": "offline", "player": 1, "at": "20 ms"}]}
    result = mpfl_sim.simulate(mpfl_sim.load(SMALL, changes))
    assert result.outcome == "plateau"
    assert "no-step" in result.warning_codes


def test_a_floor_just_above_epsilon_does_not_hold_the_search_up():
    # At γ = 0.5 the floor is 1/3, and the mean of 8 trials dips under 0.3 every few rounds for ever.
    tables = {"game": bowl(10), "algorithm": {"step_size": 0.5, "noise_std": 0.1**0.5}, "stop": {"epsilon": 0.3}}
    race = Race(Model.of(mpfl_sim.load(tables)), math.inf, math.inf)
    assert Run(race).execute().rounds < 200
    assert race.too_large


def test_the_grid_takes_the_lowest_final_error():
    # A step multiplies the error by (1 − γ)²: 0.81, 0.04, 0.25 and 4.
    result = simulate(
        game=bowl(), algorithm={"step_size": {"kind": "grid", "values": [0.1, 0.8, 1.5, 3]}}, stop={"rounds": 5}
    )
    assert (result.step_size, result.final_error) == approx((0.8, 0.04**5))


def test_a_grid_that_diverges_throughout_says_so():
    result = simulate(game=bowl(), algorithm={"step_size": {"kind": "grid", "values": [5, 3]}}, stop={"rounds": 99})
    assert (result.outcome, result.step_size) == ("diverged", 3)
    assert "no-step" in result.warning_codes

"""Step sizes and local-step schedules, against arithmetic."""

import math

import numpy as np
import pytest
from kit import bowl, mean_errors, simulate
from pytest import approx

from mpfl_sim.games.base import Constants
from mpfl_sim.learning.step_sizes import StepRule

# κ = 16, q = 4 / √(16 · 1) = 1, so 1 + 2q = 3.
CONSTANTS = Constants(mu=1, ell=16, l_max=4)
GAME = bowl() | {"mu": 1, "ell": 16, "l_max": 4}


def step(rule, local_steps, update=0, rounds=None):
    return StepRule.read(rule).bind(CONSTANTS, rounds)(0, local_steps, update)


def test_theory():
    assert step("theory", 1) == 1 / 16
    assert step("theory", 5) == approx(1 / (16 * 5 + 2 * 4 * 4 * 4))


@pytest.mark.parametrize(("local_steps", "rounds"), [(1, 1), (1, 5000), (30, 10**9)])
def test_horizon_solves_its_equation(local_steps, rounds):
    eta = 1 / (3 * step("horizon", local_steps, rounds=rounds))
    assert 2 * 3 * eta * math.log(eta) == approx(local_steps * rounds)


@pytest.mark.parametrize(("rounds", "warns"), [(266, True), (267, False)])
def test_horizon_warns_unless_eta_exceeds_kappa_tau(rounds, warns):
    # η = κτ = 16 at T = 6 · 16 · ln 16 = 266.2.
    result = simulate(game=GAME, algorithm={"step_size": "horizon"}, stop={"rounds": rounds})
    assert ("short-horizon" in result.warning_codes) == warns


def test_decreasing_switches_at_round_96():
    sizes = [1 / (16 * 2 * 3) if p < 2 * 3 * 16 else (2 * p + 1) / (2 * (p + 1) ** 2) for p in range(120)]
    result = simulate(game=GAME, algorithm={"step_size": "decreasing", "local_steps": 2}, stop={"rounds": 120})
    assert mean_errors(result)[1:] == approx(np.cumprod((1 - np.array(sizes)) ** 4))


@pytest.mark.parametrize(
    "tables", [{"sync": {"kind": "async"}}, {"compression": {"kind": "float32"}}, {"peers": {"protocol": "gossip"}}]
)
def test_a_theorem_step_warns_outside_its_theorem(tables):
    game, stop = {"kind": "robots"}, {"rounds": 1}
    assert simulate(game=game, stop=stop, **tables).warning_codes[0] == "unproved-step"
    assert not simulate(game=game, stop=stop, peers={"protocol": "relay"}).warnings


@pytest.mark.parametrize(
    ("schedule", "counts"),
    [
        (3, [3] * 4),
        (1e1, [10] * 4),
        ({"kind": "window", "time": "0.3 s"}, [3] * 4),
        ({"kind": "window", "time": "10 ms"}, [1] * 4),
        ({"kind": "window", "time": "1 h", "limit": 7}, [7] * 4),
        ({"kind": "ramp", "start": 1, "end": 9, "over": 2}, [1, 5, 9, 9]),
        ({"kind": "ramp", "start": 8, "end": 1, "over": 3, "shape": "geometric"}, [8, 4, 2, 1]),
        ("sqrt", [4] * 4),
        ({"kind": "sqrt", "total_steps": 36}, [6] * 4),
    ],
)
def test_a_schedule_sets_the_time_and_the_theory_step_of_each_round(schedule, counts):
    result = simulate(
        game=GAME, algorithm={"local_steps": schedule}, players={"step_time": "0.1 s"}, stop={"rounds": 4}
    )
    factors = [(1 - 1 / (16 * count + 32 * (count - 1))) ** (2 * count) for count in counts]
    assert np.diff(result.history["time_s"]) == approx(0.1 * np.array(counts))
    assert mean_errors(result)[1:] == approx(np.cumprod(factors))


def test_a_horizon_in_steps_sets_the_rounds():
    assert simulate(game=GAME, algorithm={"local_steps": {"kind": "sqrt", "total_steps": 400}}).rounds == 20


@pytest.mark.parametrize("schedule", [[6, 2], {"kind": "window", "time": "6 ms"}])
def test_each_player_may_have_its_own_count(schedule):
    result = simulate(
        game={"players": 2},
        algorithm={"local_steps": schedule},
        players={"step_time": ["1 ms", "3 ms"]},
        stop={"rounds": 5},
    )
    assert result.players["local_steps"].tolist() == [6, 2]
    assert result.players["compute_s"].tolist() == approx([0.03, 0.03])

"""The closed-form forecast, against arithmetic, a plain loop and the simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import bowl, cli, file_game, mean_errors, simulate
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError


def test_one_dimension_by_hand():
    # e⁺ = 0.9e + 0.1w with Var w = 4, so the floor is 0.04 / (1 − 0.81).
    forecast = mpfl_sim.forecast({"game": bowl(), "algorithm": {"step_size": 0.1, "noise_std": 2}})
    floor = 0.04 / 0.19
    assert forecast.stable
    assert forecast.floor == approx(floor)
    assert forecast.error(7) == approx(floor + 0.81**7 * (1 - floor))
    assert forecast.error(10**15) == approx(floor)
    assert forecast.rounds_to(0.3) == math.ceil(math.log((0.3 - floor) / (1 - floor)) / math.log(0.81))
    assert forecast.rounds_to(0.2) is None
    assert forecast.rounds_to(1) == 0


def test_a_step_over_two_is_unstable():
    forecast = mpfl_sim.forecast({"game": bowl(), "algorithm": {"step_size": 2.1}})
    assert not forecast.stable
    assert forecast.spectral_radius == approx(1.1)
    assert forecast.rounds_to(0.1) is None


@given(st.integers(0, 99), st.tuples(st.integers(1, 9), st.integers(1, 9)), st.sampled_from([0, 2]), st.integers(0, 40))
def test_it_equals_the_moments_carried_step_by_step(seed, steps, pull, rounds):
    rng = np.random.default_rng(seed)
    jacobian, start = 2 * np.eye(3) + rng.uniform(-0.5, 0.5, (3, 3)), rng.normal(size=3)
    jacobian[1, 0] = jacobian[0, 1]
    algorithm = {"local_steps": list(steps), "step_size": 0.05, "noise_std": 0.3}
    algorithm |= {"kind": "pearl-prox", "prox_weight": pull} if pull else {}
    tables = {"game": file_game([2, 1], jacobian, np.zeros(3), start), "algorithm": algorithm}

    own = jacobian * [[1, 1, 0], [1, 1, 0], [0, 0, 1]] + pull * np.eye(3)
    moment = np.outer(start, start)
    for _ in range(rounds):
        both = np.tile(moment, (2, 2))  # of the moving actions, and of the frozen ones
        for step in range(max(steps)):
            size = 0.05 * np.diag(step < np.repeat(steps, [2, 1]))
            move = np.block([[np.eye(3) - size @ own, size @ (own - jacobian)], [np.zeros((3, 3)), np.eye(3)]])
            both = move @ both @ move.T
            both[:3, :3] += 0.09 * size**2
        moment = both[:3, :3]
    assert mpfl_sim.forecast(tables).error(rounds) == approx(np.trace(moment) / (start @ start))


def test_additive_noise_agrees_within_sampling_error():
    algorithm = {"local_steps": 4, "noise_std": 10}
    tables = {"game": {"kind": "robots"}, "algorithm": algorithm, "trials": 1000, "stop": {"rounds": 30}}
    errors = simulate(**tables).history.groupby("round")["error"]
    expected = [mpfl_sim.forecast(tables).error(round) for round in (1, 3, 10, 30)]
    assert (abs(errors.mean()[[1, 3, 10, 30]] - expected) < 4 * errors.sem()[[1, 3, 10, 30]]).all()


def test_minibatches_agree_within_15_percent_on_the_papers_game(reference):
    game = {"kind": "file", "file": str(reference / "paper" / "minimax.npz")}
    tables = {"game": game, "algorithm": {"local_steps": 4, "batch": 10}, "trials": 30, "stop": {"rounds": 1500}}
    errors, forecast = mean_errors(simulate(**tables)), mpfl_sim.forecast(tables)
    assert errors[200] == approx(forecast.error(200), rel=0.15)
    assert errors[1000:].mean() == approx(np.mean([forecast.error(round) for round in range(1000, 1501, 25)]), rel=0.15)


def test_a_floor_above_epsilon_is_announced_with_a_step_that_works():
    tables = {"game": bowl(10), "algorithm": {"step_size": 0.5, "noise_std": 0.1}}
    result = simulate(**tables, stop={"epsilon": 0.01, "rounds": 5})
    [warning] = result.warnings
    assert result.warning_codes == ["noise-floor"] and "0.0333" in warning  # 10 × 0.25 × 0.01 / (1 − 0.25)
    tables["algorithm"]["step_size"] = float(warning.split("step_size = ")[1].split()[0])
    assert simulate(**tables, stop={"epsilon": 0.01}).outcome == "reached"


def test_check_prints_the_rounds_that_a_run_takes():
    changes = ["--set", "stop.epsilon=0.5"]
    rounds = cli("run", "lan", *changes, "--json").json()["rounds_to_epsilon"]
    assert f"{rounds:,} rounds to ε" in cli("check", "lan", *changes).out


@pytest.mark.parametrize(
    "tables",
    [
        {"sync": {"kind": "async"}},
        {"compression": {"kind": "float16"}},
        {"algorithm": {"kind": "fedavg"}},
        {"algorithm": {"step_size": "decreasing"}},
    ],
)
def test_there_is_none_outside_its_model(tables):
    with pytest.raises(InputError, match="there is no forecast"):
        mpfl_sim.forecast(tables)

"""Each outcome, its advice, and what a run cost."""

from types import SimpleNamespace

import numpy as np
import pytest
from kit import bowl, file_game, simulate
from pytest import approx

import mpfl_sim

ROBOTS = {"kind": "robots"}
GONE = [{"kind": "offline", "player": 2, "at": "2.5 ms"}]
# The second coordinate needs millions of rounds.
STIFF = file_game([1, 1], np.diag([1, 1e-7]), [0, 0], [1, 0.1])
# float32 changes nothing that matters, but rules out the forecast.
with_and_without_forecast = pytest.mark.parametrize("compression", [{"kind": "none"}, {"kind": "float32"}])


def missed(outcome, **tables):
    result = simulate(**tables)
    assert result.outcome == outcome, result
    assert all(value is None for key, value in result.summary.items() if "_to_epsilon" in key)
    assert result.describe()[1] == result.advice and "\n" not in result.advice
    return result


@with_and_without_forecast
def test_noise_floor_gives_the_level(compression):
    algorithm, stop = {"step_size": 0.5, "noise_std": 0.3}, {"epsilon": 1e-3, "rounds": 2000}
    result = missed("noise-floor", game=bowl(), algorithm=algorithm, stop=stop, compression=compression)
    assert result.error_level == approx(0.3**2 * 0.5 / 1.5, rel=0.1)


@with_and_without_forecast
@pytest.mark.parametrize("noise_std", [0, 0.01, 1])
@pytest.mark.parametrize("rounds", [10, 200])
def test_an_error_that_still_falls_is_out_of_budget(compression, noise_std, rounds):
    algorithm, stop = {"step_size": 0.002, "noise_std": noise_std}, {"epsilon": 1e-4, "rounds": rounds}
    result = missed("budget", game=bowl(5), algorithm=algorithm, stop=stop, compression=compression)
    assert "stop.rounds" in result.advice


@pytest.mark.parametrize("noise_std", [0, 0.01])
def test_a_slow_mode_is_neither_floor_nor_plateau(noise_std):
    algorithm = {"step_size": 0.01, "noise_std": noise_std * 1e-3}
    missed("budget", game=STIFF, algorithm=algorithm, stop={"epsilon": 8e-6, "rounds": 3000})


def test_budget_says_how_many_rounds_are_needed():
    # 0.25^R ≤ 1e-6 first at R = 10.
    result = missed("budget", game=bowl(), algorithm={"step_size": 0.5}, stop={"epsilon": 1e-6, "time": "3 ms"})
    assert "Raise stop.time" in result.advice and "about 10 rounds" in result.advice
    assert (result.rounds, result.time_s) == (3, approx(0.003))


def test_an_unconfirmed_crossing_is_out_of_budget():
    algorithm = {"step_size": 0.5, "noise_std": 1e-6}
    result = missed("budget", game=bowl(), algorithm=algorithm, stop={"epsilon": 1e-3, "rounds": 20})
    assert "at round 5, but that takes until round 55" in result.advice


def test_without_epsilon_there_is_no_advice():
    result = simulate(game=ROBOTS, algorithm={"noise_std": 1}, stop={"rounds": 300})
    assert (result.outcome, result.advice, result.rounds) == ("budget", None, 300)


@pytest.mark.parametrize("epsilon", [None, 1e-3])
def test_divergence_stops_the_run(epsilon):
    # The error is 4^R, which passes 1e12 at R = 20.
    result = missed("diverged", game=bowl(), algorithm={"step_size": 3}, stop={"epsilon": epsilon})
    assert result.rounds == 20 and "Lower algorithm.step_size" in result.advice


def test_overflow_within_a_round_is_divergence():
    result = missed("diverged", game=ROBOTS, algorithm={"step_size": 1e99, "local_steps": 50})
    assert (result.rounds, result.final_error) == (1, None)


def test_slow_growth_is_named():
    stop = {"epsilon": 1e-3, "rounds": 100}
    assert "growing" in missed("budget", game=bowl(), algorithm={"step_size": 2.01}, stop=stop).advice


def test_a_barrier_stalls_without_a_player():
    assert "player 2 went offline" in missed("stalled", game=ROBOTS, events=GONE, stop={"epsilon": 1e-9}).advice


@pytest.mark.parametrize("noise_std", [0, 1e-3])
def test_a_deadline_reaches_a_plateau_without_a_player(noise_std):
    tables = {"sync": {"kind": "deadline", "deadline": "2 ms"}, "stop": {"epsilon": 1e-12, "rounds": 400}}
    result = missed("plateau", game=ROBOTS, algorithm={"noise_std": noise_std}, events=GONE, **tables)
    assert "player 2 went offline" in result.advice and result.error_level == approx(result.final_error, rel=0.3)


def test_round_off_is_a_plateau():
    stop = {"epsilon": 1e-60, "rounds": 500}
    assert "floating point" in missed("plateau", game={"kind": "personalized"}, stop=stop).advice


def test_coming_to_rest_at_another_equilibrium_is_a_plateau():
    game = SimpleNamespace(
        dims=[1], x0=[2], equilibrium=[1], gradient=lambda player, x: np.minimum(x - 1.5, 1) * (x > 1.2)
    )
    scenario = mpfl_sim.load({"algorithm": {"step_size": 0.5}, "stop": {"epsilon": 1e-6, "rounds": 200}}, game=game)
    result = mpfl_sim.simulate(scenario)
    assert (result.outcome, result.error_level) == ("plateau", approx(0.25))


def test_a_run_in_no_time_ends():
    result = simulate(game=ROBOTS, players={"step_time": "0 s"}, stop={"epsilon": 1e-6, "time": "1 s"})
    assert (result.outcome, result.time_to_epsilon_s) == ("reached", 0)


@pytest.mark.parametrize("noise_std", [0, 1e-9])
def test_money_and_energy(noise_std):
    # ε takes 5 rounds of 3 s, in which the players compute for 1 s and 3 s. 6 × 2 GB go up and 5 × 2 GB down.
    result = simulate(
        game=file_game([1, 1], np.eye(2), [0, 0], [1, 1]),
        algorithm={"step_size": 0.5, "noise_std": noise_std},
        players={"step_time": ["1 s", "3 s"], "action_size": "1 GB"},
        cost={"per_gb": 0.5, "per_compute_hour": 36, "busy_watts": 100, "idle_watts": 10},
        stop={"epsilon": 1e-3},
    )
    assert result.money_to_epsilon == approx(22 * 0.5 + 20 * 0.01)
    assert result.energy_to_epsilon_j == approx(20 * 100 + 10 * 10)
    assert result.energy_j == approx(result.rounds * (4 * 100 + 2 * 10))


def test_what_has_no_price_has_no_cost():
    result = simulate(game=ROBOTS, cost={"per_gb": 1}, stop={"rounds": 1})
    assert (result.money, result.energy_j) == (approx((2 * 40 + 160) / 1e9), None)


FOUR = {"game": {"players": 4, "dim": 2, "samples": 10, "coupling": 1}, "algorithm": {"step_size": 0.05, "batch": 5}}


def test_an_absence_that_will_end_is_no_noise_floor():
    away = [{"kind": "offline", "player": 2, "at": "5 ms", "until": "1 h"}]
    tables = {"sync": {"kind": "deadline", "deadline": "2 ms"}, "stop": {"epsilon": 1e-3, "rounds": 1000}}
    assert "player 2 offline" in missed("budget", **FOUR, events=away, **tables).advice


def test_a_slow_player_is_no_noise_floor():
    tables = {"players": {"step_time": ["1 ms"] * 3 + ["1 s"]}, "stop": {"epsilon": 1e-3, "rounds": 1500}}
    assert "player 3 had made only 1 update" in missed("budget", **FOUR, sync={"kind": "async"}, **tables).advice


def test_a_slow_mode_is_no_noise_floor_without_a_forecast():
    algorithm, stop = {"step_size": 0.1, "noise_std": 0.01}, {"epsilon": 1e-3, "rounds": 1000}
    missed("budget", game=STIFF, algorithm=algorithm, sync={"kind": "async"}, stop=stop)


def test_a_slow_mode_of_an_unknown_game_is_no_plateau():
    game = SimpleNamespace(dims=[2], x0=[1, 1], equilibrium=[0, 0], gradient=lambda player, x: x * [1, 1e-4])
    scenario = mpfl_sim.load({"algorithm": {"step_size": 0.5}, "stop": {"epsilon": 1e-2, "rounds": 500}}, game=game)
    assert mpfl_sim.simulate(scenario).outcome == "budget"


def test_a_settled_run_ends_early_unless_it_has_a_budget():
    tables = {"game": bowl(), "algorithm": {"step_size": 0.5, "noise_std": 0.3}}
    result = missed("noise-floor", stop={"epsilon": 1e-3}, **tables)
    assert result.rounds == 4096 and result.error_level == approx(0.03, rel=0.05)
    assert missed("noise-floor", stop={"epsilon": 1e-3, "rounds": 5000}, **tables).rounds == 5000


def test_a_run_waits_for_a_player_that_will_return():
    tables = {"sync": {"kind": "deadline", "deadline": "2 ms"}, "events": [GONE[0] | {"until": "12 s"}]}
    assert 12 < simulate(game=ROBOTS, stop={"epsilon": 1e-12}, **tables).time_to_epsilon_s < 13

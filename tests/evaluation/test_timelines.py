"""Random timing: the answer is a percentile of the timelines' own times."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import bowl, fault, simulate
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.evaluation import timelines
from mpfl_sim.simulation.percentiles import order_interval, percentile


@pytest.fixture(scope="module", autouse=True)
def few_timelines():
    """As many as a user gets."""


def exponential(per):
    return {"step_time": {"distribution": "exponential", "mean": "1 s", "per": per}}


ONE = {"game": bowl(), "algorithm": {"step_size": 0.5}, "stop": {"epsilon": 1e-3}}  # 0.25⁵ ≤ 1e-3
PERCENTILES = "time_p05_s", "time_p50_s", "time_p95_s"


def test_a_barriers_times_are_sums_of_maxima():
    result = simulate(
        game={"kind": "cournot", "players": 4}, players=exponential("use"), stop={"rounds": 30}, trials=400
    )
    plain = np.random.default_rng(0).exponential(1, (20_000, 30, 4)).max(axis=2).sum(axis=1)
    assert [result.summary[key] for key in PERCENTILES] == approx(np.percentile(plain, [5, 50, 95]), rel=0.03)
    assert (result.time_to_finish_s, result.time_to_epsilon_s) == (result.time_p50_s, None)
    assert result.time_s == approx(result.trials["time_s"].mean()) and result.time_s == approx(plain.mean(), rel=0.02)
    assert (len(result.trials), result.history["trial"].nunique()) == (400, 200)


def test_a_fleet_drawn_once_takes_its_slowest_players_time_in_each_round():
    players = {"step_time": {"distribution": "uniform", "low": "1 s", "high": "2 s"}}
    result = simulate(game={"kind": "cournot", "players": 4}, players=players, stop={"rounds": 3}, trials=400)
    # The greatest of four uniform draws is under 1 + x with the chance x⁴.
    assert [result.summary[key] for key in PERCENTILES] == approx(
        [3 + 3 * p**0.25 for p in (0.05, 0.5, 0.95)], rel=0.03
    )


@pytest.mark.parametrize("percent", [5, 50, 95])
def test_the_answer_is_the_percentile_of_each_figure(percent):
    tables = ONE | {"players": exponential("use"), "cost": {"per_compute_hour": 3600}}
    result = simulate(**tables | {"stop": {"epsilon": 1e-3, "percentile": percent}}, trials=21)
    assert result.time_to_epsilon_s == approx(np.percentile(result.trials["crossing_time_s"], percent))
    assert (result.rounds_to_epsilon, result.bytes_to_epsilon, result.share_reached) == (5, 48, 1)
    assert result.money_to_epsilon == approx(result.time_to_epsilon_s)


def test_timelines_are_added_until_the_answer_is_steady():
    narrow = simulate(**ONE, players={"step_time": {"distribution": "uniform", "low": "1 s", "high": "1.1 s"}})
    wide = simulate(**ONE, players=exponential("use"))
    assert len(narrow.trials) == 100 < len(wide.trials) and not wide.warnings
    assert wide.time_to_epsilon_ci_s == approx([wide.time_to_epsilon_s] * 2, rel=0.05)
    assert wide.time_to_epsilon_s == approx(4.671, rel=0.05)  # the median of a gamma variable of shape 5


def test_a_budget_ends_them_with_a_warning(monkeypatch):
    monkeypatch.setattr(timelines, "_BUDGET_S", 0.1)
    result = simulate(**ONE, players=exponential("use"))
    assert 8 < len(result.trials) < 100 and result.warning_codes == ["imprecise"]


@pytest.mark.parametrize("sync", [{"kind": "barrier"}, {"kind": "quorum", "count": 2}])
def test_with_noise_it_tends_to_the_answer_of_fixed_timing(sync):
    tables = {"game": {"kind": "cournot", "players": 3}, "sync": sync, "stop": {"epsilon": 1e-2}}
    tables["algorithm"] = {"step_size": 0.02, "noise_std": 0.3}
    times = [1, 1.37, 2.91]
    fixed = simulate(**tables, players={"step_time": [f"{time} s" for time in times]})
    jitter = [{"distribution": "lognormal", "median": f"{time} s", "sigma": 1e-7, "per": "use"} for time in times]
    random = simulate(**tables, players={"step_time": jitter}, trials=8)
    assert random.time_to_epsilon_s == approx(fixed.time_to_epsilon_s, rel=1e-5)
    assert random.rounds_to_epsilon == fixed.rounds_to_epsilon
    assert random.time_to_epsilon_ci_s == approx(fixed.time_to_epsilon_ci_s, rel=0.05)


@pytest.mark.parametrize("changes", [{}, {"peers": {"protocol": "gossip"}}, {"sync": {"overlap": True}}], ids=str)
def test_sharing_the_rounds_changes_no_timeline(changes):
    tables = {"game": {"kind": "cournot", "players": 3}, "players": exponential("use"), "trials": 8} | changes
    tables["algorithm"] = {"step_size": 0.05, "noise_std": 0.05}
    shared, each = (simulate(**tables, stop={"epsilon": 1e-2} | stop) for stop in ({}, {"time": "1000 d"}))
    assert shared.outcome == "reached" and shared.summary == each.summary
    assert shared.history.to_numpy() == approx(each.history.to_numpy())


def test_the_outcome_is_reached_only_if_the_percentile_is():
    # Five steps of one exponential draw end within 5 s with the chance 1 − 1/e.
    tables = ONE | {"players": exponential("player"), "trials": 60}
    median, late = (simulate(**tables | {"stop": {"epsilon": 1e-3, "time": "5 s", "percentile": p}}) for p in (50, 90))
    assert median.share_reached == late.share_reached == approx(1 - 1 / math.e, abs=0.15)
    assert (median.outcome, median.time_p95_s, late.outcome, late.time_to_epsilon_s) == (
        "reached",
        None,
        "budget",
        None,
    )


def test_timelines_that_all_crossed_have_reached_epsilon():
    assert fault("all-crossed", changes={"trials": 20}).outcome == "reached"
    two = fault("all-crossed", changes={"stop.rounds": None, "trials": 2})
    assert (two.time_p05_s, two.time_p95_s, two.trial_crossing_p95_s) == (None, None, None)


def test_too_few_trials_for_the_percentile_are_refused():
    with pytest.raises(InputError, match=r"trials: .* needs 20 trials"):
        mpfl_sim.load(ONE | {"players": exponential("use"), "trials": 19}, {"stop.percentile": 95})


def test_a_time_budget_lifts_the_default_cap_on_rounds():
    assert simulate(game=bowl(), stop={"time": "150 s"}).rounds == 150_000
    assert simulate(game=bowl(), players={"step_time": 0}, stop={"time": "1 s"}).rounds == 100_000


@pytest.mark.parametrize("percent", [5, 50, 95])
def test_the_interval_holds_the_percentile_of_a_heavy_tail(percent):
    from scipy.special import ndtri

    samples, truth = np.random.default_rng(0).lognormal(0, 2, (600, 100)), math.exp(2 * ndtri(percent / 100))
    intervals = (order_interval(sample.tolist(), percent) for sample in samples)
    assert 0.94 <= np.mean([(low or 0) <= truth <= (high or math.inf) for low, high in intervals]) < 0.995


@given(st.lists(st.floats(0, 1e9) | st.just(math.inf), min_size=1, max_size=30), st.integers(5, 99))
def test_a_percentile_is_finite_where_that_share_of_the_times_is(times, percent):
    found = percentile(times, percent)
    assert min(times) <= found <= max(times) * (1 + 1e-12)
    assert (found < math.inf) == (100 * sum(map(math.isfinite, times)) >= percent * len(times))


def test_too_few_timelines_beyond_the_percentile_tell_no_two_designs_apart():
    tables = ONE | {"players": exponential("use"), "variants": {"other": {"scale.step_time": 0.9}}}
    few, many = (mpfl_sim.compare(tables | {"trials": n}, overrides={"stop.percentile": 90}) for n in (12, 40))
    assert [one.summary["ranking"][0]["tied_with_next"] for one in (few, many)] == [True, False]

"""Delays that a few trials do not show, but that rule the mean error of many."""

import numpy as np
import pytest
from kit import bowl, simulate
from pytest import approx

from mpfl_sim.scenario.distributions import Distribution

SHORT = {"game": bowl(), "algorithm": {"step_size": 0.3}, "stop": {"epsilon": 1e-3}}
ONE_IN_2000 = {"distribution": "empirical", "values": ["1 s"] * 1999 + ["1000 s"], "per": "use"}


@pytest.mark.parametrize(
    "table",
    [
        {"distribution": "uniform", "low": 1, "high": 3},
        {"distribution": "normal", "mean": 1, "std": 2},
        {"distribution": "lognormal", "median": 2, "sigma": 0.7},
        {"distribution": "exponential", "mean": 2},
        {"distribution": "pareto", "minimum": 2, "shape": 1.5},
        {"distribution": "empirical", "values": [5, 1, 2]},
    ],
    ids=lambda table: table["distribution"],
)
def test_quantiles_are_those_of_the_draws(table):
    distribution, shares = Distribution.read(table, float), np.array([0.1, 0.5, 0.95])
    draws = distribution.sample(np.random.default_rng(0), 100_000)
    assert distribution.quantile(shares) == approx(np.quantile(draws, shares), rel=0.03)


def test_trials_that_agree_do_not_hide_a_rare_stall():
    # 13 rounds of 1 s give 0.49¹³ < 1e-4. But one trial in 2,000 stalls in each round, so the mean error stays at
    # (1 + 0.49 + 0.49² + …) / 2000 = 9.8e-4 until 1,000 s.
    result = simulate(**SHORT | {"stop": {"epsilon": 1e-4}}, players={"step_time": ONE_IN_2000}, trials=8)
    assert result.time_to_epsilon_s == 13 and result.time_to_epsilon_ci_s[1] < 15
    assert 13 * (1 + result.summary["rare_delay_allowance"]) == approx(1000, rel=0.05)
    assert "heavy tail" in result.warnings[-1]


def test_a_stall_rarer_than_epsilon_does_not_matter():
    result = simulate(**SHORT | {"stop": {"epsilon": 0.1}}, players={"step_time": ONE_IN_2000}, precision="5%")
    assert (len(result.trials), result.warnings) == (64, [])


@pytest.mark.parametrize(
    "tables",
    [
        {"players": {"step_time": {"distribution": "pareto", "minimum": "1 s", "shape": 1.5, "per": "use"}}},
        {"players": {"latency": {"distribution": "lognormal", "median": "1 s", "sigma": 1.5, "per": "use"}}},
        {"events": [{"kind": "churn", "mean_online": "1 s", "mean_offline": "1 s"}]},
    ],
)
def test_precision_is_not_claimed_under_a_heavy_tail(tables):
    result = simulate(**SHORT | tables, precision="20%", trials=70)
    assert len(result.trials) == 70 and "The precision asked for is 20%" in result.warnings[-1]

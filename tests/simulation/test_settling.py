"""The one rule for a settled error, held on both sides of each of its thresholds."""

import math

import numpy as np
import pytest
from kit import bowl

import mpfl_sim
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.settling import Trend, settled_level


def settled(errors, updates=10**6, epsilon=1e-4, absence=False, forecast=False, **algorithm):
    """On F(x) = x, where μ = 1. A step of 0.01 lowers the error's logarithm by 0.02 an update, at the least."""
    tables = {
        "game": bowl(),
        "algorithm": {"step_size": 0.01, "noise_std": 1} | algorithm,
        "stop": {"epsilon": epsilon},
    }
    trend = Trend(1.0)
    trend.add(np.array(errors, float))
    prediction = mpfl_sim.forecast(tables) if forecast else None
    return settled_level(Model.of(mpfl_sim.load(tables)), trend, len(errors), updates, prediction, absence) is not None


def quarters(before, last, wobble=0.0):
    return np.array([before] * 48 + [last] * 16) * (1 + wobble * (-1) ** np.arange(64))


@pytest.mark.parametrize(("noise_std", "most"), [(1, 0.15), (0, 0.02)])
def test_the_last_two_quarters_must_be_alike(noise_std, most):
    for change, verdict in ((0.95 * most, True), (1.05 * most, False)):
        assert settled(quarters(0.01 * math.exp(change), 0.01), noise_std=noise_std, absence=True) == verdict


def test_a_change_is_also_measured_against_the_way_from_the_start():
    assert settled(quarters(0.509, 0.5)) and not settled(quarters(0.511, 0.5))


def test_a_larger_change_passes_if_the_noise_explains_it():
    assert settled(quarters(0.016, 0.01, 0.2)) and not settled(quarters(0.016, 0.01, 0.1))
    assert not settled(quarters(0.017, 0.01, 0.5))


def test_a_steady_fall_is_never_settled_however_slow():
    assert not settled(np.linspace(0.01001, 0.01, 64))
    assert settled(0.01 + 1e-5 * 0.8 ** np.arange(64))


def test_it_takes_sixteen_rounds_and_sixteen_updates():
    assert settled([0.01] * 16) and not settled([0.01] * 15)
    assert settled([0.01] * 64, 16, absence=True) and not settled([0.01] * 64, 15, absence=True)


def test_the_slowest_mode_must_not_explain_the_excess_over_epsilon():
    # exp(−0.02·u) < 0.01 − 0.009 from u = 346.
    assert settled([0.01] * 64, 346, 0.009) and not settled([0.01] * 64, 345, 0.009)
    assert not settled([0.01] * 64, epsilon=0.011)


def test_a_forecast_says_when_the_start_is_forgotten():
    # The floor is 0.01 / 1.99, and 0.99^(2 · 0.75·R) is a quarter of that from R = 443.
    assert settled([0.01] * 445, forecast=True) and not settled([0.01] * 440, forecast=True)


def test_exact_gradients_settle_only_at_round_off():
    assert settled([0.9e-22] * 64, epsilon=1e-30, noise_std=0)
    assert not settled([1.1e-22] * 64, epsilon=1e-30, noise_std=0)


def test_a_falling_step_never_settles():
    assert not settled([0.01] * 64, step_size="decreasing")

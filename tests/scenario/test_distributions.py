import math

import numpy as np
import pytest
from kit import bowl, simulate
from pytest import approx

from mpfl_sim.base.units import Seconds
from mpfl_sim.scenario.distributions import Distribution

# Each with its median and its upper quartile.
CASES = {
    "uniform": ({"low": "1 s", "high": "5 s"}, 3, 4),
    "normal": ({"mean": "10 s", "std": "2 s"}, 10, 10 + 2 * 0.6745),
    "lognormal": ({"median": "2 s", "sigma": 0.5}, 2, 2 * math.exp(0.5 * 0.6745)),
    "exponential": ({"mean": "2 s"}, 2 * math.log(2), 2 * math.log(4)),
    "pareto": ({"minimum": "3 s", "shape": 2}, 3 * math.sqrt(2), 6),
    "empirical": ({"values": ["9 s", "1 s", "2 s"]}, 2, 9),
}


@pytest.mark.parametrize("kind", Distribution.kinds)
def test_quantiles(kind):
    table, *quantiles = CASES[kind]
    values = Distribution.read({"distribution": kind} | table, Seconds.parse).sample(np.random.default_rng(0), 50_000)
    assert np.quantile(values, [0.5, 0.75]) == approx(quantiles, rel=0.02)


@pytest.mark.parametrize(("per", "distinct"), [("player", 3), ("use", 3 * 20)])
def test_a_value_is_drawn_once_a_trial_or_for_each_use_and_is_never_negative(per, distinct):
    step_time = {"distribution": "normal", "mean": "1 s", "std": "5 s", "per": per}
    result = simulate(game=bowl(), players={"step_time": step_time}, trials=3, stop={"rounds": 20})
    lengths = result.history.groupby("trial")["time_s"].diff().dropna()
    assert lengths.round(9).nunique() == distinct and lengths.min() > 0

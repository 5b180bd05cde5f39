"""The one rule for a tie, and the commands that go by it."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import bowl

import mpfl_sim
from mpfl_sim.evaluation.ties import Ratio, in_order, tied

figures = st.floats(1e-12, 1e12)


@pytest.mark.parametrize(
    ("one", "other", "slack", "tie"),
    [
        (0.1 + 0.2, 0.3, 1, True),
        (1, 1 + 1e-8, 1, False),
        (0, 0, 1, True),
        (0, 1e-300, 1, False),
        (math.inf, math.inf, 1, True),
        (1e300, math.inf, 1, False),
        (100, 101, 1.01, True),
        (100, 101.1, 1.01, False),
    ],
)
def test_two_figures_tie_within_round_off_and_the_slack(one, other, slack, tie):
    assert tied(one, other, slack) == tied(other, one, slack) == tie


@given(figures, st.floats(1, 10), st.floats(1, 10))
def test_a_tie_goes_by_the_ratio_alone(figure, ratio, slack):
    if abs(ratio / slack - 1) > 1e-8:
        assert tied(figure, figure * ratio, slack) == (ratio < slack)


@pytest.mark.parametrize(
    ("ratio", "tie"),
    [
        (Ratio(), False),
        (Ratio(1 + 1e-12), True),
        (Ratio(1.001), False),
        (Ratio(1.2, (0.99, 1.4)), True),
        (Ratio(1.2, (1.01, 1.4)), False),
        (Ratio(0.8, (0.7, 0.99)), False),
        (Ratio(0.8, (0.7, 1 - 1e-12)), True),
    ],
)
def test_a_ratio_is_a_tie_if_it_could_be_one(ratio, tie):
    assert ratio.is_tie == tie


@given(st.lists(st.tuples(st.integers(1, 5), st.floats(-1e-12, 1e-12))))
def test_round_off_changes_no_order(items):
    assert in_order(items, lambda item: item[0] * (1 + item[1])) == sorted(items, key=lambda item: item[0])


@pytest.mark.parametrize(("latency", "winner"), [("0.9999999999999 s", "first"), ("0.999999 s", "second")])
def test_every_ranking_lets_the_first_keep_a_lead_that_only_round_off_takes(latency, winner):
    variants = {"first": {}, "second": {"players.latency": latency}}
    tables = {"algorithm": {"step_size": 0.5}, "players": {"latency": "1 s"}, "stop": {"epsilon": 1e-3}}
    scenario = {"game": bowl(), "variants": variants, **tables}
    leader, swept = mpfl_sim.compare(scenario).summary["ranking"][0], mpfl_sim.sweep(scenario)
    explored = mpfl_sim.explore(scenario, grid={"scale.step_time": [1]})
    assert leader["name"] == swept.best["variant"] == explored.best["variant"] == winner
    assert leader["tied_with_next"] == swept.close_to_best == (winner == "first")

"""A budget may cost the answer, but never changes it. `precision` sets the budget of trials."""

import math

import numpy as np
import pytest
from kit import bowl, fault, simulate
from pytest import approx

import mpfl_sim

FIGURES = ("time_to_epsilon_s", "rounds_to_epsilon", "bytes_to_epsilon")
PEERS = {"players.step_time": ["1 ms", "2 ms", "7 ms"], "players.latency": "1 ms", "peers.graph": "path"}
GOSSIP = PEERS | {"peers.protocol": "gossip", "game.coupling": 0.2}


@pytest.mark.parametrize("changes", [{}, {"sync.kind": "async", "trials": 3}, PEERS, GOSSIP], ids=str)
def test_a_budget_gives_the_same_figures_or_none(changes):
    free = fault("rounds-budget", changes=changes)
    outcomes = set()
    for rounds in {math.ceil(free.rounds_to_epsilon * share) + more for share in (0.8, 1, 1.3, 3) for more in (0, 1)}:
        result = fault("rounds-budget", changes=changes | {"stop.rounds": rounds})
        outcomes.add(result.outcome)
        if result.outcome == "budget":
            assert "Raise stop.rounds" in result.advice
            continue
        assert [result.summary[key] for key in FIGURES] == approx([free.summary[key] for key in FIGURES])
        warned = "unconfirmed" in result.warning_codes
        assert warned or result.time_to_epsilon_ci_s == approx(free.time_to_epsilon_ci_s)
    assert outcomes == {"budget", "reached"}


def test_a_confirmation_that_the_budget_cuts_short_is_doubted():
    tables = {"game": bowl(), "algorithm": {"step_size": 0.01, "noise_std": 0.3}, "trials": 2}
    free = simulate(**tables, stop={"epsilon": 1e-3})
    first_window_ends = free.rounds_to_epsilon + max(50, free.rounds_to_epsilon / 4)
    assert free.rounds > first_window_ends + 1 and not free.warnings
    for stop in ({"rounds": int(free.rounds) - 1}, {"time": f"{free.rounds - 1} ms"}):
        result = simulate(**tables, stop={"epsilon": 1e-3} | stop)
        assert [f"Raise stop.{next(iter(stop))}" in warning for warning in result.warnings] == [True]


# With exponential steps of mean 1 s, ε takes 33 rounds, whose time is a gamma variable with a median of 33 − 1/3.
JITTER = {
    "game": bowl(),
    "algorithm": {"step_size": 0.1},
    "players": {"step_time": {"distribution": "exponential", "mean": "1 s", "per": "use"}},
    "stop": {"epsilon": 1e-3},
}
TRUTH = 33 - 1 / 3


def test_precision_adds_trials_until_the_interval_is_that_close(tmp_path):
    result = simulate(**JITTER, precision="3%")
    time = result.time_to_epsilon_s
    assert 100 < len(result.trials) < 1000 and not result.warnings
    assert result.time_to_epsilon_ci_s == approx([time, time], rel=0.03) and time == approx(TRUTH, rel=0.03)
    result.save(tmp_path)
    assert mpfl_sim.simulate(tmp_path).time_to_epsilon_s == time


def test_a_run_that_stops_at_its_cap_says_what_it_got():
    result = simulate(**JITTER, precision="1%", trials=70)
    got = max(abs(np.array(result.time_to_epsilon_ci_s) / result.time_to_epsilon_s - 1))
    assert len(result.trials) == 70
    assert result.warning_codes == ["imprecise"] and f"within {100 * got:.3g}%" in result.warnings[-1]


def test_precision_costs_nothing_where_nothing_is_random():
    result = simulate(**JITTER | {"players": {}}, precision="1%")
    assert (len(result.trials), result.warnings) == (1, [])


@pytest.mark.parametrize("value", [0, 5, "100%", "five", True])
def test_a_precision_is_a_share(value):
    with pytest.raises(mpfl_sim.InputError, match=r'precision: .*such as "5%"'):
        mpfl_sim.load({"precision": value})


NOISY = {"game": bowl(3), "algorithm": {"step_size": 0.02, "noise_std": 0.1}, "stop": {"epsilon": 1e-3}}


def test_compare_applies_it_to_the_speed_ups():
    variants = {"variants": {"longer": {"algorithm.local_steps": 4, "algorithm.step_size": 0.01}}}
    rough, fine = (mpfl_sim.compare(NOISY | variants | more) for more in ({}, {"precision": "3%"}))
    for result, close in ((rough, False), (fine, True)):
        row = next(row for row in result.summary["ranking"] if row["name"] == "longer")
        assert ([row["speedup_ci_low"], row["speedup_ci_high"]] == approx([row["speedup"]] * 2, rel=0.03)) == close
    assert not fine.warnings


def test_tune_applies_it_to_the_saving():
    result = mpfl_sim.tune(NOISY | {"players": {"latency": "20 ms"}, "precision": "1%", "trials": 20})
    assert result.summary["trials"] == 20 and result.warning_codes[-1] == "imprecise"

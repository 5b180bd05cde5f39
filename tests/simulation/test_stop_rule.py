"""The crossing, its confirmation and its interval, on F(x) = x, where the expected error is known exactly."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
from kit import bowl, mean_errors, simulate
from pytest import approx
from scipy.signal import lfilter

from mpfl_sim import load
from mpfl_sim.base.timeline import ROUNDS
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.crossing import Crossing
from mpfl_sim.simulation.engine import Piece
from mpfl_sim.simulation.history import History


def noisy(step_size, floor, dim=1):
    """With ρ = (1 − γ)², the expected error is floor + (1 − floor)·ρ^R."""
    noise_std = math.sqrt(floor * (2 - step_size) / (step_size * dim))
    return {"game": bowl(dim), "algorithm": {"step_size": step_size, "noise_std": noise_std}}


def true_crossing(step_size, floor, epsilon):
    return math.ceil(math.log((epsilon - floor) / (1 - floor)) / (2 * math.log(1 - step_size)))


def watch(errors, epsilon, wary=False):
    """Feed the rule a row of errors a round, in pieces as the engine does. Returns it, and its last round."""
    errors = np.array(errors, float).reshape(len(errors), -1)
    crossing = Crossing(epsilon, errors.shape[1], True, True)
    crossing.wary_from = 1.0 if wary else None
    means, seen, rows = errors.mean(axis=1), 0, np.zeros(len(errors), ROUNDS)
    rows["number"] = rows["time"] = range(len(errors))
    for round, mean in enumerate(means.tolist()):
        due = mean <= epsilon or any(round - 1 < due <= round for due in crossing.due())
        if due or round == len(means) - 1:
            piece, seen = slice(seen, round + 1), round + 1
            played = SimpleNamespace(means=means[piece], errors=errors[piece])
            if crossing.see(round, rows[piece], played, lambda: None):
                return crossing, round
    return crossing, None


def wander(rng, trials, dim, step_size, floor, rounds):
    """The errors of `noisy`, without the engine."""
    kicks = rng.normal(0, math.sqrt(floor * step_size * (2 - step_size) / dim), (trials, dim, rounds))
    kicks[:, :, 0] = dim**-0.5
    return (lfilter([1], [1, step_size - 1], kicks) ** 2).sum(axis=1).T


def test_a_noise_free_run_stops_at_its_crossing():
    # 0.25^R ≤ 1e-3 first at R = 5. A round takes 2 × 10 ms + 1 ms, after a first upload of 10 ms.
    result = simulate(game=bowl(), algorithm={"step_size": 0.5}, players={"latency": "10 ms"}, stop={"epsilon": 1e-3})
    assert (result.rounds_to_epsilon, result.rounds, result.bytes_to_epsilon) == (5, 5, 6 * 8)
    assert [result.time_to_epsilon_s, *result.time_to_epsilon_ci_s] == approx([0.115] * 3)


def test_an_epsilon_above_the_start_is_reached_at_round_zero():
    assert simulate(game=bowl(), stop={"epsilon": 2}).rounds_to_epsilon == 0


def test_a_dip_is_not_a_crossing():
    crossing, end = watch([9] * 10 + [0.5] + [2] * 89 + [0.9] * 100, 1)
    assert (crossing.confirmed.rounds, end) == (100, 150)


def test_the_window_is_a_quarter_as_long_again():
    assert watch([9] * 1000 + [0.9] * 1000, 1)[1] == 1250


def test_the_window_doubles_while_the_trials_disagree():
    disputed = [[9] * 4] * 10 + [[0.01, 0.01, 0.01, 3]] * 60
    assert watch(disputed + [[5] * 4] * 900, 1)[0].confirmed is None
    crossing, end = watch(disputed + [[0.1] * 4] * 900, 1)
    assert crossing.confirmed.rounds == 10 and end in (110, 210, 410, 810)


def test_the_crossing_is_that_of_the_mean_and_not_of_a_trial():
    result = simulate(**noisy(0.05, 3e-4), stop={"epsilon": 1e-3}, output={"every": 1})
    assert result.rounds_to_epsilon == np.argmax(mean_errors(result) <= 1e-3)
    own = result.history.query("error <= 1e-3").groupby("trial")["round"].min()
    assert result.trials["crossing_round"].tolist() == own.tolist()
    assert own.min() < result.rounds_to_epsilon <= result.rounds - 50


@pytest.mark.parametrize(("trials", "dim"), [(4, 5), (8, 1), (8, 5), (32, 1)])
def test_the_interval_covers_the_true_crossing(trials, dim):
    rng, truth = np.random.default_rng(0), true_crossing(0.01, 5e-5, 1e-3)
    intervals = [watch(wander(rng, trials, dim, 0.01, 5e-5, 700), 1e-3)[0].interval() for _ in range(200)]
    covered = np.mean([low <= truth <= (high or math.inf) for low, high in intervals])
    assert 0.92 <= covered < 1


def test_the_engines_interval_covers_it_too():
    truth = 1e-3 * true_crossing(0.05, 1e-4, 1e-3)
    runs = [simulate(**noisy(0.05, 1e-4, 5), seed=seed, stop={"epsilon": 1e-3}) for seed in range(30)]
    assert (
        sum(low <= truth + 1e-9 and truth - 1e-9 <= high for low, high in (r.time_to_epsilon_ci_s for r in runs)) >= 26
    )
    assert np.mean([run.time_to_epsilon_s for run in runs]) == approx(truth, rel=0.03)


@pytest.mark.parametrize(("step_size", "trials"), [(0.5, 8), (0.01, 8), (0.01, 1)])
def test_half_the_noise_floor_is_never_reached(step_size, trials):
    for seed in range(3):
        result = simulate(**noisy(step_size, 0.02), seed=seed, trials=trials, stop={"epsilon": 0.01, "rounds": 4000})
        assert mean_errors(result).min() < 0.01
        assert (result.outcome, result.time_to_epsilon_s) == ("noise-floor", None)


def test_half_the_floor_is_not_reached_without_a_forecast_either():
    rng = np.random.default_rng(0)
    assert watch(wander(rng, 8, 5, 0.1, 0.02, 100_000), 0.01)[0].confirmed is None


def test_a_slow_game_of_one_dimension_seldom_passes_half_its_floor_by_luck():
    rng = np.random.default_rng(0)
    runs = [wander(rng, 8, 1, 0.01, 0.02, 3000) for _ in range(40)]
    assert any(watch(errors, 0.01)[0].confirmed for errors in runs[:20])
    assert not any(watch(errors, 0.01, wary=True)[0].confirmed for errors in runs)


def test_the_same_game_reaches_twice_its_floor_without_a_forecast():
    result = simulate(**noisy(0.01, 0.005), sync={"kind": "async"}, stop={"epsilon": 0.01})
    low, high = result.time_to_epsilon_ci_s
    assert result.summary["forecast"] is None and low <= 1e-3 * true_crossing(0.01, 0.005, 0.01) <= (high or math.inf)


def test_thinning_never_moves_the_crossing():
    runs = [simulate(**noisy(0.001, 1e-4), stop={"epsilon": 1e-3}, output={"every": k}) for k in (1, 997, None)]
    assert runs[0].summary == runs[1].summary == runs[2].summary
    assert runs[0].rounds > 4000 and len(runs[2].history) <= 8 * 2049
    for thinned in runs[1:]:
        assert len(thinned.history.merge(runs[0].history)) == len(thinned.history)
        assert thinned.history["round"].iloc[[0, -1]].tolist() == [0, runs[0].rounds]


def test_the_history_stays_bounded_and_keeps_the_start():
    history, rounds = History(Model.of(load({"game": bowl()}))), np.zeros(100_001, ROUNDS)
    rounds["number"] = range(100_001)
    for piece in np.array_split(rounds, 300):
        history(None, Piece(None, piece, np.zeros(len(piece)), np.ones((len(piece), 1))))
    rounds = history.rows()["round"].tolist()
    assert rounds[:7] == [0, 1, 2, 3, 4, 5, 7] and len(rounds) < 1600
    assert rounds[rounds.index(256) :] == [*range(256, 100_000, 64), 100_000]

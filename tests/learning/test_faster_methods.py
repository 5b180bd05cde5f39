"""Extrapolation and pearl-svrg against plain loops, their forecasts, and the studies that choose them."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import bowl, cli, file_game, mean_errors, simulate
from linear_game import LinearGame
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError
from mpfl_sim.base.streams import kernel_states
from mpfl_sim.evaluation.attempt import Race
from mpfl_sim.evaluation.step_size import Runner
from mpfl_sim.learning.kernel import minibatch
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.forecasting import barrier_forecaster

RNG = np.random.default_rng(5)
MATRICES = np.eye(4) + np.kron([[0, 1], [-1, 0]], np.eye(2)) + 0.3 * RNG.standard_normal((6, 4, 4))
OFFSETS, X0 = RNG.standard_normal((6, 4)), RNG.standard_normal(4)
GAME, BLOCKS = file_game([2, 2], MATRICES, OFFSETS, X0), (slice(0, 2), slice(2, 4))
SPIRAL = {"players": 2, "dim": 2, "samples": 20, "coupling": 10.0}
INSTANT = {"step_time": "1 ms", "latency": "0 s", "uplink": "unlimited", "downlink": "unlimited"}


def field(x, samples=slice(None)):
    return (MATRICES[samples] @ x + OFFSETS[samples]).mean(axis=0)


def plain_loop(rounds, steps, weight, refresh):
    """Two trials at step 0.05, on minibatches of 2 from the product's streams."""
    states, finals = kernel_states(0, range(2), 2, "gradient"), []
    for trial in range(2):
        x, before, anchors = X0.copy(), X0.copy(), {}
        for round in range(rounds):
            new = x.copy()
            for player, block in enumerate(BLOCKS):
                y = x + weight * (x - before)
                y[block] = x[block]
                if refresh and round % refresh == 0:
                    anchors[player] = y.copy()
                for _ in range(steps):
                    samples = minibatch(states[player, trial:], 6, 2)
                    correction = field(anchors[player]) - field(anchors[player], samples) if refresh else 0
                    y[block] -= 0.05 * (field(y, samples) + correction)[block]
                new[block] = y[block]
            before, x = x, new
        finals.append(x)
    return np.array(finals)


@given(st.integers(1, 5), st.sampled_from([0, 0.5, 1]), st.integers(0, 3), st.booleans())
def test_they_equal_a_plain_loop(steps, weight, refresh, relay):
    algorithm = {"step_size": 0.05, "batch": 2, "local_steps": steps, "extrapolation": weight}
    algorithm |= {"kind": "pearl-svrg", "refresh": refresh} if refresh else {}
    peers = {"protocol": "relay"} if relay else None
    result = simulate(game=GAME, algorithm=algorithm, peers=peers, players=INSTANT, trials=2, stop={"rounds": 7})
    assert result.actions == approx(plain_loop(7, steps, weight, refresh))
    # A full gradient is 6 / 2 step times.
    assert result.time_s == approx((7 * 2 * steps + 3 * len(range(0, 7, refresh)) if refresh else 7 * steps) / 1000)


def test_a_long_run_charges_every_refresh():
    algorithm = {"kind": "pearl-svrg", "refresh": 50, "step_size": 0.01, "batch": 2}
    assert simulate(game=GAME, algorithm=algorithm, players=INSTANT, stop={"rounds": 1000}).time_s == approx(2 + 0.06)


def test_a_window_holds_all_of_an_update():
    algorithm = {
        "kind": "pearl-svrg",
        "step_size": 0.01,
        "batch": 2,
        "local_steps": {"kind": "window", "time": "11 ms"},
    }
    result = simulate(game=GAME, algorithm=algorithm, players=INSTANT, stop={"rounds": 2})
    assert (result.local_steps, result.time_s) == (4, approx(0.022))


def test_under_async_a_player_extrapolates_from_what_it_received():
    game, players = LinearGame(2), INSTANT | {"step_time": ["10 ms", "23 ms"]}
    tables = {"algorithm": {"step_size": 0.2, "extrapolation": 1}, "sync": {"kind": "async"}, "players": players}
    x = game.x0.copy()
    seen = [[x.copy()] * 2 for _ in range(2)]
    for _, player in sorted([(10 * k, 0) for k in range(1, 10)] + [(23 * k, 1) for k in range(1, 5)]):
        ahead = 2 * seen[player][-1] - seen[player][-2]
        ahead[game.blocks[player]] = x[game.blocks[player]]
        x[game.blocks[player]] = game.improved(player, ahead, 1, 0.2)
        seen[player].append(x.copy())
    matching = file_game(game.dims, game.matrix, game.offset, game.x0)
    for own in ({"kind": "python", "object": game}, matching):
        assert simulate(game=own, stop={"rounds": 13}, **tables).actions[0] == approx(x)


def test_variance_reduction_has_no_floor():
    algorithm, stop = {"step_size": 0.05, "batch": 2, "local_steps": 3}, {"epsilon": 1e-10, "rounds": 2000}
    assert simulate(game=GAME, algorithm=algorithm, stop=stop).outcome == "noise-floor"
    for refresh in (1, 3):
        result = simulate(game=GAME, algorithm=algorithm | {"kind": "pearl-svrg", "refresh": refresh}, stop=stop)
        assert (result.outcome, result.warnings) == ("reached", [])


def test_it_does_not_remove_added_noise():
    # One step has three gradients' noise, so the floor is 3γ²σ² / (1 − (1 − γ)²).
    algorithm = {"kind": "pearl-svrg", "step_size": 0.5, "noise_std": 1}
    assert mean_errors(simulate(game=bowl(20), algorithm=algorithm, stop={"rounds": 200}))[20:].mean() == approx(
        20, 0.05
    )


@settings(max_examples=20)
@given(st.integers(1, 6), st.floats(0, 1.5), st.sampled_from(["relative", "residual"]), st.booleans())
def test_the_forecast_is_exact_without_noise(steps, weight, error, prox):
    algorithm = {"step_size": 0.05, "local_steps": [steps, 2], "extrapolation": weight}
    algorithm |= {"kind": "pearl-prox", "prox_weight": 2} if prox else {}
    tables = {"game": GAME, "algorithm": algorithm, "stop": {"rounds": 20, "error": error}}
    forecast = mpfl_sim.forecast(tables)
    assert [forecast.error(round) for round in range(21)] == approx(mean_errors(mpfl_sim.simulate(tables)))


@pytest.mark.parametrize("error", ["relative", "residual"])
def test_the_forecast_has_the_floor(error):
    algorithm = {"step_size": 0.1, "local_steps": 3, "extrapolation": 1, "noise_std": 0.5}
    tables = {"game": GAME, "algorithm": algorithm, "stop": {"rounds": 300, "error": error}, "trials": 64}
    assert mpfl_sim.forecast(tables).floor == approx(mean_errors(mpfl_sim.simulate(tables))[50:].mean(), rel=0.04)


def test_there_is_no_forecast_where_svrgs_noise_rules(tmp_path):
    text = (
        '[game]\nplayers = 3\ndim = 3\ncoupling = 0.2\n[algorithm]\nkind = "pearl-svrg"\nbatch = 1\nlocal_steps = 64\n'
    )
    (file := tmp_path / "svrg.toml").write_text(text + "step_size = 2\n[stop]\nepsilon = 1e-8\n")
    result = mpfl_sim.simulate(file)
    assert (result.outcome, result.summary["forecast"]) == ("diverged", None)  # with full gradients it converges
    assert "minibatch noise" in cli("check", file, "--json").json()["no_forecast"]
    with pytest.raises(InputError, match="minibatch noise"):
        mpfl_sim.forecast(file)
    gentle = mpfl_sim.load(file, {"algorithm.step_size": 0.01})
    assert mpfl_sim.forecast(gentle).rounds_to(1e-8) == approx(mpfl_sim.simulate(gentle).rounds_to_epsilon, abs=1)


def test_a_search_on_fused_updates_extrapolates_too():
    algorithm = {"step_size": 0.001, "local_steps": 50, "extrapolation": 1}
    model = Model.of(mpfl_sim.load({"game": GAME, "algorithm": algorithm, "stop": {"epsilon": 1e-6}}))
    fused = Runner(lambda *_: None)(Race(model, 1000, np.inf), make=barrier_forecaster(model)).execute()
    assert fused.replay.actions() == approx(mpfl_sim.simulate(model.scenario).actions, rel=1e-9)


def test_a_tiny_step_is_stable():
    assert mpfl_sim.forecast({"game": GAME, "algorithm": {"step_size": 1e-60, "extrapolation": 1}}).stable


def test_the_papers_game(reference):
    def run(step_size):
        game = {"kind": "file", "file": reference / "paper" / "nplayer.npz"}
        return simulate(game=game, algorithm={"step_size": step_size, "extrapolation": 1}, stop={"epsilon": 1e-4})

    assert (run(0.0354).rounds_to_epsilon, run(0.0365).outcome) == (190, "diverged")


def test_tune_says_when_extrapolation_pays_and_finds_it():
    tables = {"game": SPIRAL, "algorithm": {"batch": 10}, "players": {"latency": "40 ms"}, "stop": {"epsilon": 0.01}}
    plain, searched = mpfl_sim.tune(tables), mpfl_sim.tune(tables, methods=True)
    assert "--methods" in repr(plain) and searched.advice is None
    assert searched.baseline == plain.baseline
    assert searched.best["time_to_epsilon_s"] < plain.best["time_to_epsilon_s"] / 10
    again = mpfl_sim.simulate(searched.best_scenario.document())
    assert again.extrapolation and again.time_to_epsilon_s == searched.best["time_to_epsilon_s"]


def test_tune_says_when_only_extrapolation_converges():
    tables = {"game": file_game([1, 1], [[0, 1], [-1, 0]], [0, 0], [1, 1]), "stop": {"epsilon": 1e-4}}
    assert "would reach ε" in mpfl_sim.tune(tables).advice
    assert mpfl_sim.tune(tables, methods=True).best["outcome"] == "reached"


def test_tune_is_silent_where_it_does_not():
    assert mpfl_sim.tune({"game": {"kind": "cournot"}, "stop": {"epsilon": 1e-4}}).advice is None


def test_instances_give_geometric_means(tmp_path):
    text = (
        "[game]\nplayers = 2\ndim = 2\ncoupling = 2\nseed = 4\n[algorithm]\nstep_size = 0.1\n[stop]\nepsilon = 1e-4\n"
    )
    text += '[variants.ahead]\n"algorithm.extrapolation" = 1\n[variants.wild]\n"algorithm.step_size" = 9\n'
    (file := tmp_path / "mine.toml").write_text(text)
    rows = cli("compare", file, "--instances", 3, "--out", tmp_path / "out", "--json").json()["ranking"]
    times = [
        mpfl_sim.simulate(mpfl_sim.load(file, {"game.seed": seed, "algorithm.extrapolation": weight})).time_to_epsilon_s
        for seed, weight in itertools.product((4, 5, 6), (0, 1))
    ]
    logs = np.log(np.divide(times[::2], times[1::2]))
    margin = 4.302653 * logs.std(ddof=1) / 3**0.5  # Student's t for 2 degrees of freedom
    ahead = next(row for row in rows if row["name"] == "ahead")
    expected = np.exp(logs.mean() + np.array([0, -margin, margin]))
    assert [ahead[f"speedup{end}"] for end in ("", "_ci_low", "_ci_high")] == approx(expected)
    assert (rows[-1]["name"], rows[-1]["speedup"], rows[-1]["instances_reached"]) == ("wild", None, 0)
    each = mpfl_sim.Comparison.load(tmp_path / "out").instances.query("name == 'ahead'")
    assert (list(each["game_seed"]), list(each["speedup"])) == ([4, 5, 6], approx(np.exp(logs)))


def test_a_game_with_one_instance_is_refused():
    tables = {"game": GAME, "stop": {"epsilon": 1e-3}, "variants": {"other": {"algorithm.local_steps": 2}}}
    with pytest.raises(InputError, match="one instance"):
        mpfl_sim.compare(tables, instances=2)

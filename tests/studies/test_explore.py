"""`explore`: its rows against arithmetic and against plain runs, and its folder."""

import logging
import shlex
from contextlib import chdir

import pandas as pd
import pytest
from kit import PLUGIN_ROUNDS, cli, file_game
from pytest import approx

import mpfl_sim
from mpfl_sim.evaluation.estimate import Cost
from mpfl_sim.evaluation.evaluator import Evaluator
from mpfl_sim.scenario.model import Model
from mpfl_sim.studies.explore import study
from mpfl_sim.studies.explore.length import announce_grid

SMALL = """
game = { kind = "n-player", players = 3, dim = 2, samples = 2, coupling = 0.1 }
players = { latency = "20 ms", uplink = "8 Mbit/s", action_size = "10 kB", step_time = ["1 ms", "2 ms", "4 ms"] }
stop = { epsilon = 1e-3 }
"""
LATENCY = "scale.latency"
TWO = {LATENCY: [0.1, 3]}


@pytest.fixture(autouse=True)
def surveyed(monkeypatch, tmp_path):
    """The points that were computed, in this process."""
    seen, survey = [], study.survey
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(study, "survey", lambda memory, model, show: seen.append(model) or survey(memory, model, show))
    return seen


@pytest.fixture
def write(tmp_path):
    def write(more=""):
        (tmp_path / "my study.toml").write_text(SMALL + more, encoding="utf-8")
        return "my study.toml"

    return write


def rerun(command):
    with chdir("out"):
        return cli(*shlex.split(command)[1:], "--json").json()


def test_the_default_grid_by_arithmetic(write):
    reply = cli("explore", write(), "--out", "out", "--json", "--set", "scale.bandwidth=2").json()
    rows = pd.read_csv("out/results.csv")
    fixed = "variant local_steps step_size time_to_epsilon_s bytes_to_epsilon baseline_time_s speedup method"
    assert list(rows)[:11] == [LATENCY, "scale.bandwidth", "scale.step_time", *fixed.split()]
    assert len(rows) == 64 and reply["grid"]["scale.bandwidth"] == [0.2, 0.6, 2, 20]
    assert [reply["best"][key] for key in reply["keys"]] == [1, 2, 1]
    # A round is an upload, two latencies and the slowest player's steps. Round 0 is an upload alone.
    latency, upload = 0.02 * rows[LATENCY], 0.01 / rows["scale.bandwidth"]
    each = upload + 2 * latency + rows.local_steps * 0.004 * rows["scale.step_time"]
    assert rows.time_to_epsilon_s.tolist() == approx((upload + latency + rows.rounds_to_epsilon * each).tolist())
    assert rows.speedup.tolist() == approx((rows.baseline_time_s / rows.time_to_epsilon_s).tolist())
    assert set(rows.method) == {"forecast"} and rows.speedup.min() >= 1 and rows.local_steps.nunique() > 2
    assert [check["error"] for check in reply["confirmations"]] == approx([0] * 3, abs=1e-9)


def test_no_other_local_steps_do_better_and_the_baseline_is_tuned(write):
    row = mpfl_sim.explore(write(), grid={LATENCY: [3]}).results.iloc[0]
    tuned = {LATENCY: 3, "algorithm.step_size": "tuned"}
    runs = [mpfl_sim.load(write(), tuned | {"algorithm.local_steps": steps}) for steps in (1, 2, 3, 5, 8, 12, 20)]
    times = [mpfl_sim.simulate(run).time_to_epsilon_s for run in runs]
    assert row.baseline_time_s == approx(times[0]) and row.time_to_epsilon_s <= 1.03 * min(times) < times[0]


@pytest.mark.parametrize(
    "changes",
    [
        '"compression.kind" = "float16"',
        '"sync.kind" = "quorum", "sync.count" = 2',
        '"algorithm.noise_std" = 0.05',
        '"players.latency" = { distribution = "exponential", mean = "9 ms", per = "use" }, trials = 3',
    ],
)
def test_without_a_sure_forecast_a_row_is_its_commands_run(write, changes):
    name = write(f'variants = {{ "it\'s $1" = {{ {changes} }} }}')
    result = mpfl_sim.explore(name, "out", grid=TWO, overrides={"players.downlink": "1 Gbit/s"})
    for row in result.results.itertuples():
        run = rerun(row.command)
        assert row.method == "simulation" and (run["local_steps"], run["step_size"]) == (row.local_steps, row.step_size)
        assert [run["time_to_epsilon_s"], run["bytes_to_epsilon"]] == approx(
            [row.time_to_epsilon_s, row.bytes_to_epsilon]
        )


def test_an_error_that_swings_is_not_left_to_the_forecast():
    # It spirals in on a flat ellipse, so it dips under ε well before it stays there.
    game = file_game([1, 1], [[0.02, 5], [-0.05, 0.02]], [0, 0], [1, 0.1])
    scenario = {"game": game, "algorithm": {"step_size": 0.05}, "stop": {"epsilon": 1e-2}}
    forecast = mpfl_sim.forecast(scenario)
    assert mpfl_sim.simulate(scenario).rounds_to_epsilon < 0.8 * forecast.rounds_to(1e-2)
    assert not forecast.crosses_within(1e-2, 1, 0.08)


def test_a_point_does_not_depend_on_those_before_it(write):
    name = write("algorithm = { noise_std = 0.05 }")
    both, alone = (mpfl_sim.explore(name, grid={LATENCY: values}).results for values in ([0.3, 0.5], [0.5]))
    pd.testing.assert_series_equal(both.iloc[1], alone.iloc[0], check_names=False)


def test_tcp_is_timed_by_the_transport(write):
    sets = {"network.transport": "tcp", "players.action_size": "100 kB", "players.uplink_queue": 5}
    row = mpfl_sim.explore(write(), "out", grid={LATENCY: [3]}, overrides=sets).results.iloc[0]
    run = rerun(row.command)
    assert row.time_to_epsilon_s == approx(run["time_to_epsilon_s"])
    assert pd.isna(row.warnings) and run["warnings"] == []


def test_a_miss_says_why_and_the_rest_are_ranked(write):
    gone = '{ events = [{ kind = "offline", player = 0, at = "1 ms" }] }'
    fedavg = '{ "algorithm.kind" = "fedavg" }'
    name = write(f"variants = {{ gone = {gone}, slow = {{ scale.step_time = 9 }}, base = {{}}, fedavg = {fedavg} }}")
    result = mpfl_sim.explore(name, grid={"stop.time": ["50 ms", "1 h"]})
    short, ample = (rows.set_index("variant") for _, rows in result.results.groupby("stop.time", sort=False))
    assert short.time_to_epsilon_s.isna().all() and "Raise stop.time" in short.advice["base"]
    assert ample["rank"].dropna().to_dict() == {"base": 1, "slow": 2} and result.wins == {"base": 1}
    assert "player 0 went offline" in ample.advice["gone"] and "not ranked" in ample.warnings["fedavg"]
    assert repr(result).startswith("No variant reaches ε = 1e-3 here.")


def test_it_resumes_and_force_does_not(write, surveyed, tmp_path):
    def stop(text):
        if len(surveyed) == 1:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mpfl_sim.explore(write(), "out", grid=TWO, progress=stop)
    assert pd.read_csv("out/results.csv").outcome.tolist() == ["reached", "pending"]
    assert "not computed" in (tmp_path / "out" / "explore.html").read_text(encoding="utf-8")
    resumed = mpfl_sim.explore(write(), "out", grid=TWO)
    assert (resumed.reused, len(surveyed)) == (1, 2)
    table = (tmp_path / "out" / "results.csv").read_bytes()
    assert mpfl_sim.explore(write(), "out", grid=TWO, force=True).reused == 0 and len(surveyed) == 4
    assert (tmp_path / "out" / "results.csv").read_bytes() == table
    assert "already holds results" in cli("sweep", write(), "--out", "out", "--vary", "seed=1,2").err


def test_a_factor_on_unlimited_rates_is_computed_once(write, surveyed):
    result = mpfl_sim.explore(write(), grid={"scale.bandwidth": [1, 2, 4]}, overrides={"players.uplink": None})
    assert len(surveyed) == 1 and len(result.results) == 3


def test_a_scenario_from_python_is_rerun_from_the_folder(write):
    grid = {"sync.kind": ["barrier", "async"], "players.latency[0]": ["90 ms"], "network.packet_check": [False]}
    result = mpfl_sim.explore(mpfl_sim.load(write()), "out", grid=grid, overrides={"stop.epsilon": 1e-2})
    assert result.results.method.tolist() == ["forecast", "simulation"]
    for row in result.results.itertuples():
        assert rerun(row.command)["time_to_epsilon_s"] == approx(row.time_to_epsilon_s)


def test_a_command_needs_only_the_folder(write, tmp_path):
    for name, step in (("a.csv", 9), ("b.csv", 90)):
        (tmp_path / name).write_text("step_time\n" + f"{step} ms\n" * 3)
    sets = {"players.step_time": None, "stop.epsilon": None, "stop.rounds": 2}
    rows = mpfl_sim.explore(write(), "out", grid={"players.file": ["a.csv", "b.csv"]}, overrides=sets).results
    for path in [*tmp_path.glob("*.csv"), *tmp_path.glob("*.toml")]:
        path.unlink()
    assert [rerun(command)["time_to_finish_s"] for command in rows.command] == approx(list(rows.time_to_finish_s))
    assert rows.time_to_finish_s.diff()[1] == approx(2 * 0.081)


def test_a_method_and_a_game_from_a_plugin(plugin):
    assert cli("explore", *plugin, "--out", "out", "--vary", "scale.step_time=2", "--jobs", "1").status == 0
    for row, untuned in zip(pd.read_csv("out/results.csv").itertuples(), PLUGIN_ROUNDS, strict=True):
        assert row.method == "simulation" and row.rounds_to_epsilon < untuned
        assert rerun(row.command)["time_to_epsilon_s"] == approx(row.time_to_epsilon_s)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--set", "stop.epsilon="], "stop: explore needs an end to time."),
        (["--vary", "stop.epsilon=1e-3,2"], "at the point stop.epsilon = 2: stop.epsilon: the error starts under ε"),
        (["--vary", "algorithm.local_steps=1,2"], "explore searches this key itself"),
        (["--vary", f"{LATENCY}=1,2", "--set", f"{LATENCY}=2"], "both varied and given one value"),
        (["--jobs", "0"], "Give 1 or more"),
    ],
)
def test_bad_input_is_refused_before_any_work(write, surveyed, tmp_path, arguments, message):
    reply = cli("explore", write(), "--out", "out", *arguments)
    assert reply.status == 2 and message in reply.err
    assert not surveyed and not (tmp_path / "out").exists()


def test_keys_that_it_does_not_use_are_named(write):
    name = write('sweep = { seed = [1, 2] }\nvariants = { a = {}, b = { "algorithm.local_steps" = 4 } }')
    warnings = " ".join(mpfl_sim.explore(name, grid={LATENCY: [1]}, overrides={"algorithm.step_size": 0.1}).warnings)
    assert "[sweep]" in warnings and 'variant "b"' in warnings and "algorithm.step_size" in warnings


def test_a_wrong_estimate_is_owned_up_to(write, monkeypatch):
    monkeypatch.setattr(Evaluator, "cost", lambda self, deployment, rounds, exactly: Cost(rounds * 9.0, 1, 0))
    result = mpfl_sim.explore(write(), grid={LATENCY: [1]})
    assert result.confirmations[0]["error"] > 1 and result.warning_codes[0] == "not-confirmed"


def test_a_slow_grid_says_so_first(caplog):
    barrier, unsynced = (Model.of(mpfl_sim.load("wan", {"sync.kind": kind})) for kind in ("barrier", "async"))
    with caplog.at_level(logging.WARNING, "mpfl_sim"):
        announce_grid([barrier] * 64, 2)
        assert not caplog.text
        announce_grid([unsynced] * 64, 2)
        assert "This grid will be slow" in caplog.text
        announce_grid([Model.of(mpfl_sim.load("phones", {"sync.kind": "async"}))] * 64, 2)  # too large to forecast
    assert "may be slow" in caplog.text and "if ε takes 300 rounds" in caplog.text

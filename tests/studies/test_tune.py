"""`tune`, against brute force and arithmetic."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import tomli_w
from kit import bowl, cli, file_game, warning
from pytest import approx

import mpfl_sim
from mpfl_sim import InputError, Tuning, tune
from mpfl_sim.evaluation import local_steps
from mpfl_sim.evaluation.costs import sampled_cost
from mpfl_sim.results.goal import EPSILON
from mpfl_sim.scenario.model import Model

ROBOTS = {
    "game": {"kind": "robots"},
    "algorithm": {"noise_std": 10},
    "players": {"latency": "10 ms"},
    "stop": {"epsilon": 3e-4},
}


def robots(changes=None):
    return mpfl_sim.load(ROBOTS, changes)


@pytest.fixture(scope="module")
def brute_force():
    """Simulated rounds to ε at each τ's best step. Under a barrier they hold for every network."""
    rounds = {}
    for steps in (1, 2, 4, 8, 16, 32, 48, 64, 128):
        changes = {"algorithm.local_steps": steps, "trials": 50, "stop.rounds": 400 // steps + 60}
        runs = [robots(changes | {"algorithm.step_size": step}) for step in (0.002, 0.0028, 0.0034, 0.004, 0.006)]
        rounds[steps] = min(mpfl_sim.simulate(run).rounds_to_epsilon or math.inf for run in runs)
    return rounds


@pytest.mark.parametrize("trip", [0.0002, 0.02, 0.6])
def test_the_choice_is_within_a_tenth_of_brute_force(brute_force, trip):
    times = {steps: trip / 2 + rounds * (trip + steps * 0.001) for steps, rounds in brute_force.items()}
    result = tune(robots({"players.latency": f"{trip / 2} s", "trials": 50}))
    assert result.best["time_to_epsilon_s"] < 1.1 * min(times.values())
    assert result.baseline["time_to_epsilon_s"] == approx(times[1], rel=0.1)
    assert result.local_steps_range[0] <= result.best["local_steps"] <= result.local_steps_range[1]
    assert result.speedup == approx(result.baseline["time_to_epsilon_s"] / result.best["time_to_epsilon_s"])


def test_a_loose_epsilon_on_the_papers_game_saves_almost_nothing(reference):
    game = {"kind": "file", "file": str(reference / "paper" / "nplayer.npz")}
    tables = {"game": game, "algorithm": {"batch": 10}, "players": {"latency": "300 ms"}, "stop": {"epsilon": 1e-3}}
    result = tune(tables | {"trials": 4})
    assert result.speedup < 1.15
    assert "no saving" in result.describe()[0] or "no clear saving" in result.describe()[0]


def test_one_step_can_be_best():
    # γ = 1 lands on x* in one step, and nothing can beat that.
    result = tune({"game": bowl(), "players": {"latency": "1 s"}, "stop": {"epsilon": 1e-3}})
    assert (result.best["local_steps"], result.best["time_to_epsilon_s"]) == (1, approx(3.001))
    assert (result.speedup, result.speedup_ci) == (1, [1, 1])
    assert result.describe()[0].startswith("τ = 1 is best here")


def test_bytes_and_money_move_the_choice():
    quickest, leanest = (tune(robots({"players.latency": "1 ms"}), minimise=goal) for goal in ("time", "bytes"))
    assert leanest.best["bytes_to_epsilon"] < quickest.best["bytes_to_epsilon"] / 2
    assert leanest.saving == approx(leanest.baseline["bytes_to_epsilon"] / leanest.best["bytes_to_epsilon"])
    front = leanest.candidates.query("frontier").sort_values("time_to_epsilon_s")
    assert len(front) > 2
    assert front["bytes_to_epsilon"].is_monotonic_decreasing
    # Where only compute is paid for, waiting is free, and local steps buy nothing.
    assert tune(robots({"cost.per_compute_hour": 1}), minimise="money").saving < 1.25
    assert tune(robots({"cost.per_gb": 1}), minimise="money").saving > 10


def test_a_budget_that_stops_the_baseline_gives_no_speedup():
    result = tune(robots({"stop.rounds": 70}))
    assert (result.best["outcome"], result.baseline["outcome"]) == ("reached", "budget")
    assert result.speedup is result.speedup_ci is None
    assert "baseline" in warning(result, "budget-stopped")


def test_a_step_that_fails_its_confirmation_retreats(monkeypatch):
    # All samples agree at x*, so the forecast takes γ near 1. The mean error then grows by E(1 − a)² = 16 a step.
    monkeypatch.setattr(local_steps, "trusted", lambda *_: True)
    game = file_game([1], np.array([-3.0, 5.0])[:, None, None], np.zeros((2, 1)), [1.0])
    result = tune({"game": game, "algorithm": {"batch": 1}, "stop": {"epsilon": 1e-6}})
    assert result.baseline["outcome"] == "reached"
    assert "step-lowered" in result.warning_codes


def test_a_player_gone_for_good_leaves_nothing_to_recommend():
    result = tune(robots({"events": [{"kind": "offline", "player": 0, "at": "1 ms"}]}))
    assert (result.best["outcome"], result.speedup) == ("stalled", None)
    assert result.describe()[0].startswith("Nothing that was tried reached")


@pytest.mark.parametrize("changes", [{"sync.kind": "async"}, {"peers.protocol": "gossip"}], ids=str)
def test_without_a_forecast_it_simulates(changes):
    result = tune(robots(changes | {"stop.epsilon": 1e-3, "trials": 3}))
    assert result.method == "simulation"
    assert result.speedup > 2


def test_it_chooses_a_compressor_and_leaves_out_other_problems():
    # Half as many bytes take half as long on a slow link.
    changes = {
        "players.action_size": "1 MB",
        "players.uplink": "1 Mbit/s",
        "algorithm.noise_std": 0,
        "stop.epsilon": 1e-6,
    }
    variants = {"half": {"compression.kind": "float16"}, "easy": {"stop.epsilon": 0.1}}
    result = tune(robots(changes | {"variants": variants}), variants=True)
    assert (result.best["choice"], result.baseline["choice"]) == ("half", "")
    assert '"easy"' in warning(result, "other-problem")


def test_it_puts_the_server_in_the_middle():
    links = [{"source": a, "target": b, "latency": "10 ms"} for a, b in ("AB", "BC", "CD", "DE", "XY")]
    network = {"links": links, "default_bandwidth": "1 Gbit/s"}
    scenario = robots({"network": network, "players.site": list("AAAEE"), "server.site": "A", "algorithm.noise_std": 0})
    result = tune(scenario, sites=True)
    assert result.best["settings"]["server.site"] == "C"
    assert "2 of the 7 sites" in warning(result, "unusable-site")
    assert tune(scenario, choose={"server.site": ["B", "E"]}).best["choice"] == "server.site = B"


def test_a_schedule_of_the_users_own_competes():
    # Only the fast player needs many steps, and a τ for all would make the slow one take them too.
    game = file_game([1, 1], np.diag([0.01, 1]), [0, 0], [1, 1])
    players = {"step_time": ["1 us", "10 ms"]}
    result = tune({"game": game, "algorithm": {"local_steps": [500, 1]}, "players": players, "stop": {"epsilon": 1e-3}})
    assert result.best["local_steps"] is None
    assert result.best["time_to_epsilon_s"] == approx(0.01)


@pytest.mark.parametrize(
    "changes",
    [
        {"network.transport": "tcp", "players.action_size": "200 kB", "players.uplink": "50 Mbit/s"},
        {"events": [{"kind": "offline", "player": 0, "at": "2 s", "until": "5 s"}]},
        {"events": [{"kind": "access-change", "player": 0, "at": "2 s", "latency": "50 ms"}]},
        {"events": [{"kind": "offline", "player": 0, "at": "1 h"}]},
        {"players.latency": {"distribution": "uniform", "low": "1 ms", "high": "30 ms", "per": "use"}, "trials": 3},
    ],
    ids=["slow start", "outage", "slowdown", "too late", "jitter"],
)
def test_a_short_rehearsal_times_a_long_run(changes):
    scenario = robots(changes | {"stop.epsilon": None, "stop.rounds": 500, "cost.per_compute_hour": 1})
    run = mpfl_sim.simulate(scenario)
    assert sampled_cost(Model.of(scenario), 500) == approx((run.time_to_finish_s, run.bytes_total, run.money), rel=0.03)


def test_a_rehearsal_does_not_take_its_pace_from_the_whole_first_messages():
    players = {"uplink": "1 MB/s", "downlink": "1 MB/s", "action_size": "100 MB", "step_time": "1 s"}
    changes = {"players": players, "algorithm": {"kind": "fedavg"}, "network.transport": "ideal"}
    scenario = robots(changes | {"compression": {"kind": "top-k", "fraction": 0.005}})
    # The first upload and download take 100 s each. The other 999 messages have 1% of the bytes, indices included.
    assert sampled_cost(Model.of(scenario), 500).time == approx(2 * 100 + 999 * 1 + 500 * 1 + 1001 * 0.01)


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"stop.epsilon": None}, {}, "stop.epsilon, or stop.rounds"),
        ({"stop.epsilon": 2}, {}, "starts under ε"),
        ({}, {"minimise": "money"}, "cost.per_gb"),
        ({}, {"minimise": "tim"}, 'Did you mean "time"'),
        ({}, {"sites": True}, "needs a server on a map"),
        ({}, {"variants": True}, "no variants"),
        ({}, {"choose": {"algorithm.local_steps": [1]}}, "use sweep"),
        ({}, {"choose": {"sync.kind": ["quorum"]}}, "sync.count"),
    ],
)
def test_refusals(changes, options, message):
    with pytest.raises(InputError, match=message):
        tune(robots(changes), **options)


def test_the_saved_scenarios_rerun_to_the_reported_numbers(tmp_path):
    path, out = tmp_path / "robots.toml", tmp_path / "out"
    path.write_text(tomli_w.dumps(ROBOTS))
    summary = cli("tune", path, "--out", out, "--json").json()
    assert Tuning.load(out).summary == summary
    assert 1 < summary["speedup_ci"][0] < summary["speedup"] <= summary["speedup_ci"][1]
    for side, file in (("best", "best.toml"), ("baseline", "scenario.toml")):
        assert cli("run", out / file, "--json").json()["time_to_epsilon_s"] == summary[side]["time_to_epsilon_s"]
    assert f"algorithm.local_steps = {summary['best']['local_steps']}" in cli("tune", path).out


@pytest.mark.parametrize("scale", [5e-3, 1e-7, 1e4])
def test_a_game_of_unknown_scale_gets_its_best_step(scale):
    # A step of 1 / scale lands on the equilibrium, so nothing beats one round of τ = 1.
    game = SimpleNamespace(dims=[1], x0=[1], equilibrium=[0], gradient=lambda player, x: scale * x)
    tables = {"game": {"kind": "python", "object": game}, "players": {"latency": "20 ms"}, "stop": {"epsilon": 1e-3}}
    result = mpfl_sim.tune(tables)
    assert (result.baseline["rounds_to_epsilon"], result.speedup) == (1, 1)


def test_a_loose_constant_does_not_cap_the_search():
    tables = {"game": {"kind": "personalized"}, "stop": {"epsilon": 1e-6}}
    assert mpfl_sim.tune(mpfl_sim.load(tables, {"game.l_max": 200})).baseline == mpfl_sim.tune(tables).baseline


@pytest.mark.parametrize("sync", ["barrier", "async"])
def test_no_step_suits_a_bilinear_game(sync):
    game = file_game([1, 1], [[0, 1], [-1, 0]], [1, 1], [0, 0])
    result = mpfl_sim.tune({"game": game, "sync": {"kind": sync}, "stop": {"epsilon": 1e-4}})
    assert result.describe()[0] == "Nothing that was tried reached ε = 1e-4."


@pytest.mark.parametrize("objective", ["time", "bytes", "money"])
def test_the_scenario_as_given_is_a_candidate(objective):
    # Under this much noise, a step that falls beats every constant one.
    changes = {"algorithm.step_size": "decreasing", "trials": 8, "stop.epsilon": 3e-5, "players.latency": 0}
    scenario = robots(changes | {"cost.per_compute_hour": 1})
    run, result = mpfl_sim.simulate(scenario), tune(scenario, minimise=objective)
    key = EPSILON.column(objective)
    assert result.best[key] <= run.summary[key]
    if objective != "bytes":
        assert result.best["settings"] == {"algorithm.local_steps": 1, "algorithm.step_size": "decreasing"}
        assert result.saving == approx(result.baseline[key] / run.summary[key])
        assert mpfl_sim.simulate(result.best_scenario.document()).summary[key] == run.summary[key]


@pytest.mark.parametrize("step", [0.37, "tuned", "horizon", {"kind": "grid", "values": [0.1, 0.37]}], ids=str)
def test_no_step_rule_beats_what_tune_finds(step):
    tables = {
        "game": bowl(),
        "algorithm": {"step_size": step, "local_steps": 3},
        "stop": {"epsilon": 0.1, "rounds": 50},
    }
    rows = tune(tables).candidates.set_index("choice")["time_to_epsilon_s"]
    assert rows["the scenario as given"] == mpfl_sim.simulate(tables).time_to_epsilon_s >= rows.min()


def test_timelines_that_share_their_rounds_are_confirmed_on_many_draws():
    jitter = {"distribution": "uniform", "low": "1 ms", "high": "2 ms", "per": "use"}
    result = tune(robots({"players.step_time": jitter, "trials": None, "stop.epsilon": 1e-2}))
    assert result.best_scenario.document()["draws"] == 64 and result.speedup_ci[0] > 1

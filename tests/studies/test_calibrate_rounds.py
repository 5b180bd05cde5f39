"""`calibrate` on what decides whole rounds: machines, scatter, the server's links, and logs that say less."""

import numpy as np
import pandas as pd
import pytest
from kit import DATA, cli
from pytest import approx
from simulated_pilot import simulated_pilot

from mpfl_sim import InputError, calibrate, load, simulate

CASES = DATA / "faults" / "calibrate"
COLUMNS = ["latency_s", "uplink_bps", "downlink_bps", "step_time_s"]
RIGHT = np.array([[0.015, 8e6, 32e6, 0.004], [0.060, 16e6, 64e6, 0.009]])  # of the cases g18 to g22


@pytest.fixture
def fitted(tmp_path):
    def fit(log, **changes):
        log.to_csv(tmp_path / "pilot.csv", index=False)
        overrides = {key.replace("__", "."): value for key, value in changes.items()}
        return calibrate(CASES / "g20.toml", tmp_path / "pilot.csv", overrides=overrides)

    return fit


def steady():
    return pd.read_csv(CASES / "g20.csv").assign(local_steps=20)


def updates(steps, seconds):
    return pd.DataFrame({"round": range(len(steps)), "player": 0, "local_steps": steps, "compute_s": seconds})


@pytest.mark.parametrize("case", ["g18", "g20", "g21", "g22"])
def test_logs_as_people_keep_them(case):
    result, known = calibrate(CASES / f"{case}.toml", CASES / f"{case}.csv"), slice(3 if case == "g21" else 0, None)
    assert result.players[COLUMNS[known]].to_numpy() == approx(RIGHT[:, known], rel=0.002)
    assert result.round_error < 0.001
    assert result.warning_codes == {"g21": ["undetermined"], "g22": ["counted-from-one"]}.get(case, [])


def test_one_kind_of_time_will_do(fitted):
    result = fitted(steady()[["round", "player", "upload_bytes", "upload_s"]])
    assert result.players[COLUMNS[:2]].to_numpy() == approx(RIGHT[:, :2], rel=0.002)
    # The sizes are then the scenario's: 3 MB took 3.015 s, of which 15 ms are the latency given.
    log = steady().query("upload_bytes == 3e6")[["round", "player", "upload_s"]]
    result = fitted(log, players__action_size="3 MB", players__latency="15 ms")
    assert result.players["uplink_bps"][0] == approx(8e6, rel=0.002) and result.assumed_columns == ["upload_bytes"]
    assert "file-unread" in fitted(steady().rename(columns={"local_steps": "zeta"})).warning_codes
    with pytest.raises(InputError, match="τ varies"):
        fitted(steady().drop(columns="local_steps"), algorithm__local_steps={"kind": "window", "time": "1 s"})


def test_a_scenario_without_names_takes_the_logs(fitted):
    log = steady().replace({"player": {0: "Porto", 1: "Lisbon"}})
    result = fitted(log)
    assert load(result.scenario.document()).players.name == ("Lisbon", "Porto") and not result.warnings
    assert result.players[COLUMNS].to_numpy() == approx(RIGHT[::-1], rel=0.002)
    assert "order-guessed" in fitted(log, players__action_size=["1 MB", "2 MB"]).warning_codes


@pytest.mark.parametrize("method", ["pearl-svrg", "extragradient"])
def test_a_method_is_charged_its_true_gradients(plugin, method):
    own = ["--plugin", CASES / "extragradient.py"]
    sets = ["--set", "algorithm.kind=extragradient", "--set", "algorithm.batch=full"] if method != "pearl-svrg" else []
    assert (
        cli("calibrate", CASES / "svrg_guess.toml", CASES / "svrg_pilot.csv", *own, *sets, "--out", "fit").status == 0
    )
    # The log has 1 s for an update. The slower player's messages take 45.1 ms down and 45.4 ms up.
    run = cli("run", "fit/scenario.toml", *own, "--set", "stop.epsilon=", "--set", "stop.rounds=5", "--json").json()
    assert run["time_s"] == approx(0.0454 + 5 * 1.0905, rel=0.002)


def test_overhead_shows_where_tau_varies(fitted):
    steps = np.array([5, 5, 40, 5, 40, 5, 40])
    result = fitted(updates(steps, 0.3 + 0.004 * steps + [9, 0, 0, 0, 0, 0, 0]))  # the first is warming up
    assert list(result.players.loc[0, ["overhead_s", "step_time_s"]]) == approx([0.3, 0.004])
    assert result.whole_rounds == 6 and result.round_error < 0.001
    # Polling scatters alike at any τ, so the scatter is the overhead's.
    steps = np.tile([5, 500], 40)
    players = load(fitted(updates(steps, np.repeat([1, 2] * 20, 2) + 0.004 * steps)).scenario.document()).players
    assert players.exceptions["step_time"]["0"] == approx(0.004)
    assert np.mean(players.exceptions["overhead"]["0"].values) == approx(1.5)


def test_the_scenarios_overhead_is_neither_counted_twice_nor_lost(fitted):
    within = fitted(updates([20] * 3, 3.08), players__overhead="3 s")
    assert list(within.players.loc[0, ["overhead_s", "step_time_s"]]) == approx([3, 0.004])
    beside = fitted(updates([5, 20, 5, 20], [0.02, 0.08] * 2), players__overhead="3 s")
    assert beside.players["overhead_s"][0] == 3 and "overhead-kept" in beside.warning_codes


@pytest.mark.parametrize(("log", "round_s"), [("stall2.csv", 3.71), ("stall5.csv", 8.57)])
def test_a_barrier_waits_for_the_slow_transfers(log, round_s):
    result = calibrate(CASES / "stall_guess.toml", CASES / log)
    each = simulate(load(result.scenario.document(), {"trials": 2})).time_s / 100
    assert each == approx(round_s, rel=0.25) and "left-out" not in result.warning_codes
    assert result.round_error == approx(1 - each / round_s, abs=0.04)  # it owns up to what is left


@pytest.mark.parametrize("given", [{}, {"downlink": "5 Mbit/s", "uplink": "1 Gbit/s"}])
def test_the_servers_rates_show_in_a_pilot(tmp_path, given):
    players = {"uplink": ["8 Mbit/s", "12 Mbit/s", "90 Mbit/s"], "downlink": "30 Mbit/s", "latency": "20 ms"}
    guess = {"game": {"kind": "cournot", "players": 3}, "server": given}
    truth = guess | {"players": players, "server": {"downlink": "15 Mbit/s", "uplink": "50 Mbit/s"}}
    remarks, seconds = simulated_pilot(truth, tmp_path / "pilot.csv", time_s=40, size=500_000)
    assert not remarks and seconds < 40
    result = calibrate(guess, tmp_path / "pilot.csv")
    assert [result.server["downlink_bps"], result.server["uplink_bps"]] == approx([15e6, 50e6], rel=0.01)
    assert list(result.players["uplink_bps"][:2]) == approx([8e6, 12e6], rel=0.01)
    assert result.undetermined == ["players.uplink[2]"] and result.round_error < 0.005
    assert ("server-replaced" in result.warning_codes) == bool(given)


def test_a_shallow_queue_at_the_server_shows(tmp_path, monkeypatch):
    monkeypatch.setattr("mpfl_sim.studies.calibrate.fit._BUDGET_S", 0.5)
    guess = {"game": {"kind": "cournot", "players": 3}, "network": {"transport": "packet"}}
    players = {"uplink": "4 Mbit/s", "downlink": "20 Mbit/s", "latency": ["10 ms", "20 ms", "30 ms"]}
    guess |= {"server": {"downlink": "5 Mbit/s"}}
    truth = guess | {"players": players, "server": {"downlink": "5 Mbit/s", "downlink_queue": 23}}
    simulated_pilot(truth, tmp_path / "pilot.csv", budget=6e6)
    result = calibrate(guess, tmp_path / "pilot.csv")
    assert result.server_fitted == ["server.downlink_queue"] and 16 <= result.server["downlink_queue"] <= 64


@pytest.mark.parametrize(
    ("own", "server", "taken", "codes"),
    [
        ("bbr", "bbr", "bbr", set()),
        ("", "bbr", "bbr", set()),
        ("bbr", "cubic", "cubic", {"controls-differ"}),
        ("reno", "reno", "cubic", {"control-unknown"}),
    ],
)
def test_the_logs_congestion_control_is_taken(fitted, own, server, taken, codes):
    log = updates([20] * 3, 0.08).assign(congestion_control=own, server_congestion_control=server, streams=1)
    result = fitted(log, network__transport="tcp", network__streams=4)
    network = load(result.scenario.document()).network
    assert (result.congestion_control, network.congestion_control, network.streams) == (taken, taken, 4)
    assert {code for code in result.warning_codes if code.startswith("control")} == codes


def test_a_rate_that_slow_start_never_reached_is_in_doubt(fitted):
    # By packets. Porto's downlink has 80 Mbit/s, and over 45 ms its 2 MB come at under a third of that.
    result = fitted(pd.read_csv(CASES / "slow_start.csv"), network__transport="tcp")
    assert "unfilled" in result.warning_codes

"""`calibrate` on logs worked by hand, on the simulator's own, and on the real kernel's."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import cli, warning
from pytest import approx

from mpfl_sim import InputError, calibrate, load, simulate

COLUMNS = ["latency_s", "uplink_bps", "downlink_bps", "step_time_s"]
TRUTH = np.array([[0.010, 8e6, 40e6, 0.002], [0.030, 20e6, 16e6, 0.005], [0.005, 4e6, 80e6, 0.001]])
SIZES = [(2e3, 1e3), (2e3, 1e3), (2e5, 1e5), (2e5, 1e5), (2e6, 1e6), (2e6, 1e6)]  # down and up
GUESS = {
    "game": {"kind": "cournot", "players": 3},
    "players": {"latency": "8 ms", "uplink": "50 Mbit/s", "downlink": "100 Mbit/s", "step_time": "7 ms"},
    "stop": {"rounds": 3},
}


def by_hand(sizes=SIZES, truth=TRUTH):
    """On ample shared links, a transfer takes its latency and its bits over the rate."""
    rows = [
        (round, player, 10, down, latency + 8 * down / downlink, 10 * step, up, latency + 8 * up / uplink)
        for round, (down, up) in enumerate(sizes, 1)
        for player, (latency, uplink, downlink, step) in enumerate(truth)
    ]
    names = "round player local_steps download_bytes download_s compute_s upload_bytes upload_s"
    return pd.DataFrame(rows, columns=names.split())


def network(truth):
    units = {"latency": "s", "uplink": "bit/s", "downlink": "bit/s", "step_time": "s"}
    return {f"players.{key}": [f"{v} {unit}" for v in truth[:, k]] for k, (key, unit) in enumerate(units.items())}


def own_log(changes, truth=TRUTH, rounds=12, size=None):
    """From the spans of a real run, with messages of that size, or else of random ones."""
    sizes = {"distribution": "empirical", "values": ["1 kB", "1 kB", "30 kB", "2 MB"], "per": "use"}
    run = {"players.action_size": size or sizes, "trials": 1, "stop.rounds": rounds, "output.spans": rounds + 1}
    spans = simulate(load(GUESS, changes | network(truth) | run | {"algorithm.local_steps": 10})).spans
    spans = spans[spans["round"] > 0].assign(s=spans["end_s"] - spans["start_s"])
    log = spans.pivot(index=["round", "player"], columns="kind", values=["bytes", "s"])
    names = {"receive": "download", "send": "upload", "compute": "compute"}
    log.columns = [f"{names[kind]}_{unit}" for unit, kind in log.columns]
    return log.drop(columns="compute_bytes").reset_index().assign(local_steps=10)


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    path = tmp_path_factory.mktemp("logs") / "pilot.csv"

    def fit(log, changes=None):
        path.write_text(log if isinstance(log, str) else log.to_csv(index=False), encoding="utf-8")
        return calibrate(GUESS, path, overrides=changes)

    return fit


def values(result):
    return result.players[COLUMNS].to_numpy()


@settings(max_examples=5)
@given(st.integers(0, 10**6))
def test_it_recovers_any_star_worked_by_hand(fitted, seed):
    truth = TRUTH * np.random.default_rng(seed).lognormal(0, 0.7, TRUTH.shape)
    result = fitted(by_hand(truth=truth))
    assert values(result) == approx(truth, rel=0.002)
    assert (result.undetermined, result.warnings) == ([], []) and result.fit_error < 0.001


MAP = {"network.links": [{"source": "A", "target": "B", "latency": "20 ms", "bandwidth": "1 Gbit/s"}]}
FORMULA = {"network.transport": "tcp", "network.packet_check": False}
NETWORKS = {
    "ideal": {},
    "tcp": {"network.transport": "tcp"},
    "formula": FORMULA,
    "packet": {"network.transport": "packet"},
    "shared": {"server.uplink": "100 Mbit/s", "server.downlink": "25 Mbit/s"},
    "routed": MAP | {"server.site": "A", "players.site": ["A", "B", "B"], "server.latency": "1 ms"},
    "uneven": {"network.links": [MAP["network.links"][0] | {"reverse_latency": "45 ms"}]}
    | FORMULA
    | {"server.site": "A", "players.site": ["A", "B", "B"]},
}


@pytest.mark.parametrize("name", NETWORKS)
def test_it_recovers_a_simulated_network_from_its_own_log(fitted, name):
    result = fitted(own_log(NETWORKS[name]), NETWORKS[name])
    assert values(result) == approx(TRUTH, rel=0.02)
    assert result.undetermined == []


def test_a_log_may_join_a_run_for_each_size(fitted):
    truth, tcp = TRUTH * [2, 3, 3, 1], FORMULA  # so that the windows matter
    runs = [own_log(tcp, truth, 3, size) for size in ("1 kB", "100 kB", "2 MB")]
    result = fitted(pd.concat(run.assign(round=run["round"] + 3 * k) for k, run in enumerate(runs)), tcp)
    assert values(result) == approx(truth, rel=0.002) and "joins several runs" in " ".join(result.assumptions)


def test_it_recovers_random_networks_under_tcps_formula(fitted):
    for seed in range(6):
        truth = TRUTH * np.random.default_rng(seed).lognormal(0.5, 0.5, TRUTH.shape)
        assert values(fitted(own_log(FORMULA, truth), FORMULA)) == approx(truth, rel=0.02)


def test_rates_behind_a_full_shared_link_are_in_doubt(fitted):
    log = own_log(NETWORKS["shared"])
    log["upload_s"] *= np.random.default_rng(0).normal(1, 0.01, len(log))
    assert "crowded" in fitted(log, NETWORKS["shared"]).warning_codes
    turns = pd.concat(
        by_hand([(2e6, 1e6) if round == player else (2e3, 1e3) for round in range(5)]).query(f"player == {player}")
        for player in range(3)
    )
    result = fitted(turns, NETWORKS["shared"])
    assert values(result) == approx(TRUTH, rel=0.02) and "crowded" not in result.warning_codes


def test_a_method_and_a_game_of_a_plugin(plugin):
    by_hand(truth=TRUTH[:1]).to_csv("pilot.csv", index=False)
    assert cli("calibrate", plugin[0], "pilot.csv", *plugin[1:], "--out", "fit").status == 0
    # Five updates as long as the log's, since it takes one gradient whatever τ. Its 8 B add next to nothing.
    time = cli("run", "fit/scenario.toml", *plugin[1:], "--json").json()["time_to_epsilon_s"]
    assert time == approx(5 * 0.02 + 11 * 0.010, rel=0.002)


def test_a_rate_behind_a_slower_shared_link_keeps_its_value(fitted):
    # The server's 12 Mbit/s is under every player's downlink, so none of those ever binds.
    result = fitted(own_log(changes := {"server.uplink": "12 Mbit/s"}), changes)
    assert result.undetermined == [f"players.downlink[{player}]" for player in range(3)]
    assert values(result)[:, 2] == approx([100e6] * 3)
    assert values(result)[:, :2] == approx(TRUTH[:, :2], rel=0.02)


def test_one_size_keeps_the_latency_and_says_that_the_rates_rest_on_it(fitted):
    result = fitted(by_hand([(2e6, 1e6)] * 4))
    assert result.undetermined == [f"players.latency[{player}]" for player in range(3)]
    assert len(result.conditional) == 6 and "one size" in warning(result, "undetermined")
    # Player 0's upload of 8 Mbit took 1.01 s, of which the scenario's latency is 8 ms.
    assert values(result)[0, :2] == approx([0.008, 8e6 / 1.002], rel=0.001)


@pytest.mark.parametrize("sizes", [(1.6e6, 4e5), (2e5, 1e5)])
def test_one_size_never_fixes_a_latency_under_tcp(fitted, sizes):
    result = fitted(by_hand([sizes] * 4, TRUTH * [4, 1, 1, 1]), NETWORKS["tcp"])
    assert {f"players.latency[{player}]" for player in range(3)} == set(result.undetermined)
    assert len(result.conditional) == 6 and result.fit_error < 0.05


def test_small_messages_of_one_size_keep_the_rates(fitted):
    result = fitted(by_hand([(80, 40)] * 4))
    assert {key.split("[")[0] for key in result.undetermined} == {"players.uplink", "players.downlink"}
    assert values(result)[:, 0] == approx(TRUTH[:, 0], rel=0.02)


def test_a_kept_value_that_the_log_contradicts_is_said(fitted):
    result = fitted(by_hand([(2e5, 1e5)] * 4), {"players.latency": "1 s"})
    assert len(result.undetermined) == 9 and "contradicted" in result.warning_codes


def test_gaps_and_dropouts_leave_the_rest_right(fitted):
    log = by_hand()
    result = fitted(log[(log["round"] != 3) & (log["player"] != 2) & ((log["player"] != 1) | (log["round"] < 6))])
    assert values(result)[:2] == approx(TRUTH[:2], rel=0.002)
    assert values(result)[2] == approx([0.008, 50e6, 100e6, 0.007])
    assert sorted(result.undetermined) == [f"players.{key}[2]" for key in sorted(GUESS["players"])]
    assert "round 2" in warning(result, "gap") and "player 1" in warning(result, "partial")
    assert "player 2" in warning(result, "absent")


@pytest.mark.parametrize("column", ["download_s", "compute_s", "upload_s"])
@pytest.mark.parametrize("value", [-0.2, 1.7e9, 1e300, np.inf, np.nan, 500.0, 1e-6])
def test_an_absurd_time_is_left_out_and_its_line_named(fitted, column, value):
    log = by_hand()
    log.loc[13, column] = value  # a large message, on line 15
    result = fitted(log)
    assert values(result) == approx(TRUTH, rel=0.002)
    assert "pilot.csv, line 15:" in warning(result, "left-out")


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        ((4, "player", 7), 'line 6: there is no player "7"'),
        ((4, "player", 0), "line 6: this round and player are also on line 5"),
        ((4, "upload_s", "soon"), 'line 6, column "upload_s"'),
        ((4, "round", 1.5), 'line 6, column "round"'),
        ((4, "round", None), 'line 6, column "round": the round is blank'),
    ],
)
def test_a_row_that_cannot_be_placed_is_named(fitted, cell, message):
    log = by_hand().astype(object)
    log.loc[cell[:2]] = cell[2]
    with pytest.raises(InputError, match=f"pilot.csv: {message}"):
        fitted(log)


def test_what_cannot_be_calibrated_is_refused(fitted):
    with pytest.raises(InputError, match="no column upload_s"):
        fitted(by_hand().rename(columns={"upload_s": "zeta"}))
    with pytest.raises(InputError, match="no row has a usable time"):
        fitted(by_hand().assign(download_s=-1, compute_s=-1, upload_s=-1))
    for key, value in (("peers.graph", "ring"), ("regions", [{"players": [0]}]), ("scale.latency", 2)):
        with pytest.raises(InputError, match=f"--set {key.split('.')[0]}="):
            fitted(by_hand(), {key: value})


def test_a_log_may_have_names_other_units_and_other_separators(fitted):
    log = by_hand()
    log = log.assign(player=log["player"].map(dict(enumerate("abc"))), upload_s=1000 * log["upload_s"])
    text = log.rename(columns={"upload_s": "Upload time (ms)"}).to_csv(index=False, sep=";", decimal=",")
    assert values(fitted("Our pilot\n" + text, {"players.name": ["c", "b", "a"]})) == approx(TRUTH[::-1], rel=0.002)
    from_one = fitted(by_hand().assign(player=lambda log: log["player"] + 1))
    assert values(from_one) == approx(TRUTH, rel=0.002) and "counted-from-one" in from_one.warning_codes


def test_scatter_in_compute_becomes_a_distribution_and_a_long_log_is_sampled(fitted):
    log, rng = by_hand(SIZES * 60), np.random.default_rng(0)
    log["compute_s"] *= np.where(log["player"] == 1, rng.lognormal(0, 0.5, len(log)), 1)
    log["upload_s"] *= rng.normal(1, 0.05, len(log))
    result = fitted(log)
    steady, scattered, _ = load(result.scenario.document()).players.step_time
    logged = log["compute_s"][log["player"] == 1] / 10
    assert (steady, scattered.distribution, scattered.per) == (0.002, "empirical", "use")
    assert [np.mean(scattered.values), np.std(scattered.values)] == approx([logged.mean(), logged.std()], rel=0.02)
    assert values(result)[:, :3] == approx(TRUTH[:, :3], rel=0.02)


def test_the_command_writes_a_scenario_that_predicts_and_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    by_hand().to_csv("pilot.csv", index=False)
    (tmp_path / "sites.csv").write_text("name,uplink\n<b>,1 Mbit/s\n$x$,1 Mbit/s\nc,1 Mbit/s\n")
    text = '[game]\nplayers = 3\n[players]\nfile = "sites.csv"\n[variants.hasty]\n"sync.kind" = "async"\n'
    (tmp_path / "guess.toml").write_text(text)
    found = cli("calibrate", "guess.toml", "pilot.csv", "--out", "fit", "--json").json()
    assert [player["uplink_bps"] for player in found["players"]] == approx(TRUTH[:, 1], rel=0.002)
    scenario = load("fit/scenario.toml", {"players.action_size": "500 kB", "stop.rounds": 1})
    # Player 2 is last: 1.005 s up, 0.105 s down, one step of 1 ms, and up again.
    assert simulate(scenario).time_s == approx(2.116, rel=0.002) and list(scenario.variants) == ["hasty"]
    assert cli("calibrate", "guess.toml", "pilot.csv").out.startswith("The fit is 0.0% off on the log's 6 whole rounds")
    assert cli("report", "fit").status == 0
    page = (tmp_path / "fit" / "report.html").read_text(encoding="utf-8")
    assert page.index("Predicted and logged rounds") < page.index("The fit beside the log")
    assert "<b>" not in page and "Not drawn" not in page


def real_errors(timing):
    """Of the last round's time in each later run on a pilot's network."""
    cases = json.loads((timing / "linux.json").read_text())
    for log in sorted((timing / "pilots").glob("*.csv")):
        later = [case for case in cases if case["name"].startswith(f"{log.stem}_")]
        guess = {"game": {"players": len(later[0]["players"])}, "network": {"transport": "tcp"}}
        document = calibrate(guess, log).scenario.document()
        for case in later:
            run = {"players.action_size": [f"{player['action_bytes']} B" for player in case["players"]]}
            run |= {"algorithm.local_steps": case["tau"], "stop.rounds": case["rounds"], "trials": 1}
            yield simulate(load(document, run)).time_s / case["sync_times_s"][-1] - 1


def test_a_real_pilot_predicts_later_runs_on_its_network(reference):
    errors = np.abs(list(real_errors(reference / "timing")))
    print(errors)
    assert len(errors) == 6 and errors.max() < 0.05 and np.median(errors) < 0.01

"""Folders that earlier releases wrote open, report, rerun and resume: format 1 by 230b785, and format 2 by 9742b7a."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from kit import DATA, cli
from pytest import approx

import mpfl_sim
from mpfl_sim import Exploration, Result, Sweep
from mpfl_sim.base import migration, store
from mpfl_sim.report.contents import KINDS

RELEASED = DATA / "released"
FOLDERS = sorted(path.parent.relative_to(RELEASED).as_posix() for path in RELEASED.glob("format*/*/summary.json"))
TIME = "time_to_epsilon_s"
# The folders that are not named for TCP left network.transport unset, and their table has "1,200" between semicolons.
TRANSPORTS = {folder: "tcp" if folder.startswith("format1") or "tcp" in folder else "ideal" for folder in FOLDERS}


@pytest.fixture(autouse=True)
def copies(request, tmp_path, monkeypatch, blank_figures):
    """A test without a `folder` is in a copy of format 1's."""
    folder = request.getfixturevalue("folder") if "folder" in request.fixturenames else "format1"
    shutil.copytree(RELEASED / folder, tmp_path / folder)
    if folder.startswith("format1") and "packets" not in request.node.name:  # its tcp was the formula alone
        monkeypatch.setattr("mpfl_sim.simulation.timing.Follower.of", lambda deployment, trial: None)
        monkeypatch.setattr("mpfl_sim.evaluation.local_steps.needs_packets", lambda model, share: False)
    monkeypatch.chdir(tmp_path if "folder" in request.fixturenames else tmp_path / folder)


def stored(folder):
    return json.loads((RELEASED / folder / "summary.json").read_text(encoding="utf-8"))


def kind_of(folder):
    return ({command: kind for command, (kind, _) in KINDS.items()} | {"explore": Exploration})[
        stored(folder)["command"]
    ]


def holds(whole, part):
    """Whether it has every value of the part, at any depth."""
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], value) for key, value in part.items())
    return whole == part


def names(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def misstate(path, number):
    """As if the old model had given 99 in its place."""
    text = Path(path).read_text()
    assert number in text
    Path(path).write_text(text.replace(number, "99.0"))


def test_packets_correct_an_older_folders_tcp_with_a_warning():
    result = mpfl_sim.simulate("run")
    assert result.packet_check and "differs from the stored one" in result.warnings[-1]


def test_every_command_that_writes_a_folder_has_one_of_format_2():
    assert {stored(folder)["command"] for folder in FOLDERS if folder.startswith("format2")} == {*KINDS, "explore"}


@pytest.mark.parametrize("folder", FOLDERS)
def test_it_opens_whole(folder):
    result = kind_of(folder).load(folder)
    assert holds(result.summary, stored(folder)) and len(result.warning_codes) == len(result.warnings)
    for path in (RELEASED / folder).glob("*.csv"):
        pd.testing.assert_frame_equal(
            getattr(result, path.stem), pd.read_csv(path, dtype={"setting": str}), check_dtype=False
        )
    assert store.own_files(Path(folder)) == {name for name in names(folder) if not name.startswith(("points/", "."))}


@pytest.mark.parametrize("folder", [folder for folder in FOLDERS if "tcp" not in folder])
def test_it_reports(folder):
    assert cli("report", folder).status == 0
    assert "Not drawn" not in Path(folder, "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("folder", FOLDERS)
def test_its_transport_is_pinned_whatever_the_default(folder):
    for source in (folder, f"{folder}/scenario.toml", kind_of(folder).load(folder).scenario.document()):
        network = mpfl_sim.load(source).network
        assert network.transport == TRANSPORTS[folder] and "transport" in network.model_fields_set


@pytest.mark.parametrize("folder", ["format2/run-tcp", "format2/sweep-tcp"])
def test_format_2_does_not_get_the_defaults_of_format_1(folder):
    network, fresh = mpfl_sim.load(folder).network, mpfl_sim.load({"network": {"transport": "tcp"}}).network
    assert (network.window, network.restart_after_idle) == (fresh.window, True) and network.window_bytes != float("inf")


@pytest.mark.parametrize("folder", ["format2/run"])
def test_an_undecided_comma_stays_a_decimal_one_though_a_new_scenario_is_refused_it(folder):
    assert cli("check", folder, "--json").json()["players"][1]["uplink_bps"] == 1.2e6
    assert (
        cli("run", folder, "--out", "new").status == 0 and mpfl_sim.simulate("new").time_s == stored(folder)["time_s"]
    )
    with pytest.raises(mpfl_sim.InputError, match="1,200"):
        mpfl_sim.load({"game": {"players": 2}, "players": {"file": str(next(Path(folder, "inputs").iterdir()))}})


@pytest.mark.parametrize(
    ("folder", "command", "answer"),
    [
        ("format2/run", ["run"], lambda summary: summary[TIME]),
        ("format2/run-tcp", ["run"], lambda summary: summary[TIME]),
        ("format2/tune", ["tune"], lambda summary: [summary[side][TIME] for side in ("best", "baseline")]),
        ("format2/upgrades", ["upgrades"], lambda summary: [row[TIME] for row in summary["upgrades"]]),
        (
            "format2/solve",
            ["solve", "--for", "scale.latency", "--between", "1,100", "--time", "10 s"],
            lambda summary: summary["value"],
        ),
    ],
)
def test_its_command_gives_the_stored_answer_again(folder, command, answer):
    again = cli(command[0], folder, *command[1:], "--json").json()
    assert (again["format"], answer(again), again["warnings"]) == (3, approx(answer(stored(folder))), [])


@pytest.mark.parametrize(
    ("folder", "file", "time"),
    [
        ("format2/compare", "", lambda summary: summary["ranking"][1][TIME]),  # the baseline's
        ("format2/tune", "best.toml", lambda summary: summary["best"][TIME]),
        ("format2/solve", "", lambda summary: summary[TIME]),
        ("format2/upgrades", "", lambda summary: summary[TIME]),
        # After player 0's first upload, 7 rounds of player 1's upload, download and two steps.
        ("format2/calibrate", "", lambda summary: 0.050 + 7 * (0.046 + 0.050 + 2 * 0.005)),
    ],
)
def test_a_studys_scenario_runs_to_the_stored_time(folder, file, time):
    again = mpfl_sim.simulate(Path(folder, file))
    assert (again.time_to_epsilon_s, again.warnings) == (approx(time(stored(folder))), [])


@pytest.mark.parametrize("folder", ["format2/run"])
def test_format_2_warns_of_another_answer_too(folder):
    misstate(f"{folder}/summary.json", repr(stored(folder)[TIME]))
    assert Result.load(folder).time_to_epsilon_s == 99 and mpfl_sim.simulate(folder).warning_codes == ["drift"]


@pytest.mark.parametrize(
    ("folder", "more"),
    [
        ("format1/sweep", []),
        ("format2/sweep", []),
        ("format2/sweep-tcp", []),
        ("format2/explore", ["--vary", "scale.latency=1"]),
    ],
)
def test_a_grid_resumes_to_the_stored_table_and_mixes_no_formats(folder, more):
    before = kind_of(folder).load(folder).results
    for reused in (0, len(before)):
        summary = cli(stored(folder)["command"], folder, "--out", folder, *more, "--json").json()
        assert (summary["format"], summary["reused"]) == (3, reused) and "drift" not in summary["warning_codes"]
        assert kind_of(folder).load(folder).results[TIME].tolist() == approx(before[TIME].tolist())
    assert mpfl_sim.load(folder).network.transport == TRANSPORTS[folder]


@pytest.mark.parametrize("folder", ["format1/sweep", "format2/sweep"])
def test_another_grid_does_not_replace_its_rows(folder):
    table, other = Path(folder, "results.csv").read_bytes(), ("sweep", folder, "--out", folder, "--set", "seed=1")
    reply = cli(*other)
    assert reply.status == 2 and "--force" in reply.err and Path(folder, "results.csv").read_bytes() == table
    assert cli(*other, "--force").status == 0 and Sweep.load(folder).format == 3


def test_force_deletes_what_it_wrote_and_no_more():
    assert cli("report", "compare", "--figures", "svg").status == 0
    Path("compare/.mpfl-sim-files").unlink()  # which format 1 did not have
    mine = {"candidates.csv", "sites.csv", "trace.json", "report-figures/mine.svg", "report-figures/ranking.png"}
    for name in mine:
        Path("compare", name).write_text("mine")
    assert cli("sweep", "sweep", "--out", "compare", "--force").status == 0
    left = {name for name in names("compare") if not name.startswith(("points", "inputs", "."))}
    assert left == mine | {"results.csv", "scenario.toml", "summary.json"}


@pytest.mark.parametrize(
    ("command", "time"), [("run", "7.520748832002022"), ("compare", "7.520748832002022"), ("tune", "4.479869252269314")]
)
def test_a_rerun_warns_only_where_its_answer_is_another(command, time):
    again = cli("run", command, "--json").json()
    assert (again["format"], again[TIME], again["warnings"]) == (3, approx(float(time)), [])
    misstate(f"{command}/summary.json", time)
    for source, pinned in ((command, True), (f"{command}/scenario.toml", False)):
        (warning,) = mpfl_sim.simulate(mpfl_sim.load(source)).warnings
        assert f"{TIME} was 99, and is now" in warning and (time[:7] in warning) == pinned
        assert ("name the folder" in warning) != pinned
    assert not cli("run", command, "--set", "cost.per_gb=1", "--json").json()["warnings"]


def test_a_comparison_of_folders_names_the_one_whose_answer_is_another():
    shutil.copytree("run", "other")
    Path("other/scenario.toml").write_text(
        re.sub("^name = .*", 'name = "B"', Path("run/scenario.toml").read_text(), count=1, flags=re.M)
    )
    assert not mpfl_sim.compare("run", "other").warnings
    misstate("other/summary.json", "7.520748832002022")
    (warning,) = mpfl_sim.compare("run", "other").warnings
    assert warning.startswith('"B": ') and f"{TIME} was 99, and is now 7.52" in warning


def test_a_sweep_from_the_file_on_its_own_gets_the_new_model_throughout():
    stored = Sweep.load("sweep").results[TIME]
    resumed = mpfl_sim.sweep("sweep/scenario.toml", "sweep")
    assert resumed.reused == 0 and (resumed.results[TIME] > stored).any()
    assert "drift" in resumed.warning_codes


def test_a_resumed_sweep_mixes_no_models_and_names_the_points_that_moved():
    stored = Sweep.load("sweep").results[TIME].tolist()
    misstate("sweep/results.csv", "13.593741250759273")
    resumed = mpfl_sim.sweep("sweep", "sweep", grid={"algorithm.local_steps": [4, 1, 2]})
    assert (resumed.format, resumed.reused, resumed.finished) == (3, 0, 6)
    assert resumed.results[TIME][[1, 0, 4, 3]].tolist() == approx(stored)
    (warning,) = resumed.warnings
    assert warning.startswith("At variant = barrier, algorithm.local_steps = 1: ") and "was 99" in warning
    assert mpfl_sim.sweep("sweep", "sweep").reused == 6


def test_old_defaults_hold_for_the_folder_and_not_for_a_file_on_its_own(monkeypatch):
    step = migration.STEPS[1]._replace(defaults={"loss": 0.003, "transport": "ideal"})
    monkeypatch.setitem(migration.STEPS, 1, step)
    for source, loss in (("sweep/scenario.toml", 0), ("sweep", 0.003)):
        scenario = mpfl_sim.load(source)
        assert (scenario.network.loss, scenario.network.transport) == (loss, "tcp")
    mpfl_sim.sweep("sweep", "sweep")
    assert Sweep.load("sweep").format == 3 and mpfl_sim.sweep("sweep", "sweep").reused == 4
    assert mpfl_sim.load("sweep").network.loss == 0.003


@pytest.mark.parametrize("arguments", ["run run", "run tune/best.toml", "sweep sweep --out sweep", "report compare"])
def test_a_changed_copy_of_an_input_is_named(arguments):
    for copy in Path().glob("*/inputs/*"):
        copy.write_text("".join(copy.read_text().splitlines(keepends=True)[:-1]))
    reply = cli(*arguments.split())
    assert reply.status == 2 and "928e6f26d7d9-uplink.csv: this copy has changed" in reply.err

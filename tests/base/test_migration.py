"""Folders of format 1, written by release 0.1.0, open, report, rerun and resume."""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pytest
from kit import DATA, cli
from pytest import approx

import mpfl_sim
from mpfl_sim import Comparison, Result, Sweep, Tuning
from mpfl_sim.base import migration, store
from mpfl_sim.studies.sweep import study as sweeping
from mpfl_sim.studies.sweep import workers

RELEASED = DATA / "released" / "format1"
KINDS = {"run": Result, "sweep": Sweep, "compare": Comparison, "tune": Tuning}
TIME = "time_to_epsilon_s"


@pytest.fixture(autouse=True)
def copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "format1"))
    monkeypatch.setattr(sweeping, "run_on_cores", lambda work, jobs: workers.run_here(work))


def names(folder):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file()}


def misstate(path, number):
    """As if the old model had given 99 in its place."""
    text = Path(path).read_text()
    assert number in text
    Path(path).write_text(text.replace(number, "99.0"))


@pytest.mark.parametrize("command", KINDS)
def test_it_opens_whole_and_reports(command):
    result = KINDS[command].load(command)
    assert result.summary == json.loads((RELEASED / command / "summary.json").read_text())
    for path in (RELEASED / command).glob("*.csv"):
        pd.testing.assert_frame_equal(getattr(result, path.stem), pd.read_csv(path), check_dtype=False)
    assert store.own_files(Path(command)) == {name for name in names(command) if not name.startswith(("points", "."))}
    assert cli("report", command).status == 0
    assert "Not drawn" not in Path(command, "report.html").read_text(encoding="utf-8")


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
    assert (again["format"], again[TIME], again["warnings"]) == (2, approx(float(time)), [])
    misstate(f"{command}/summary.json", time)
    for source, pinned in ((command, True), (f"{command}/scenario.toml", False)):
        (warning,) = mpfl_sim.simulate(mpfl_sim.load(source)).warnings
        assert f"{TIME} was 99, and is now" in warning and (time[:7] in warning) == pinned
        assert ("restart_after_idle = false" in warning) != pinned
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
    assert any("differs from the stored one" in warning for warning in resumed.warnings)


def test_a_resumed_sweep_mixes_no_models_and_names_the_points_that_moved():
    stored = Sweep.load("sweep").results[TIME].tolist()
    misstate("sweep/results.csv", "13.593741250759273")
    resumed = mpfl_sim.sweep("sweep", "sweep", grid={"algorithm.local_steps": [4, 1, 2]})
    assert (resumed.format, resumed.reused, resumed.finished) == (2, 0, 6)
    assert resumed.results[TIME][[1, 0, 4, 3]].tolist() == approx(stored)
    (warning,) = resumed.warnings
    assert warning.startswith("At variant = barrier, algorithm.local_steps = 1: ") and "was 99" in warning
    assert mpfl_sim.sweep("sweep", "sweep").reused == 6


def test_old_defaults_hold_for_the_folder_and_not_for_a_file_on_its_own(monkeypatch):
    monkeypatch.setattr(migration, "OLD_DEFAULTS", {"server": {"latency": "3 ms"}, "network": {"transport": "ideal"}})
    for source, latency in (("sweep/scenario.toml", 0), ("sweep", 0.003)):
        scenario = mpfl_sim.load(source)
        assert (scenario.server.latency, scenario.network.transport) == (latency, "tcp")
    mpfl_sim.sweep("sweep", "sweep")
    assert Sweep.load("sweep").format == 2 and mpfl_sim.sweep("sweep", "sweep").reused == 4
    assert mpfl_sim.load("sweep").server.latency == 0.003


@pytest.mark.parametrize("arguments", ["run run", "run tune/best.toml", "sweep sweep --out sweep", "report compare"])
def test_a_changed_copy_of_an_input_is_named(arguments):
    for copy in Path().glob("*/inputs/*"):
        copy.write_text("".join(copy.read_text().splitlines(keepends=True)[:-1]))
    reply = cli(*arguments.split())
    assert reply.status == 2 and "928e6f26d7d9-uplink.csv: this copy has changed" in reply.err

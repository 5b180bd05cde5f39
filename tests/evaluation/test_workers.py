"""Studies in real processes: on this machine's cores, and on a Dask cluster on loopback."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Literal

import pytest
from kit import PLUGIN, PLUGIN_ROUNDS, cli

from mpfl_sim import InputError, Sweep, compare, explore, load, simulate, solve, sweep, tune, upgrades
from mpfl_sim.cli import main
from mpfl_sim.evaluation import cluster, workers
from mpfl_sim.protocols.schedules.base import Schedule

# Noise, random timing and an input file.
STUDY = """
trials = 2
[game]
kind = "cournot"
dim = 3
[algorithm]
batch = 10
[players]
file = "fleet.csv"
step_time = { distribution = "exponential", mean = "1 ms", per = "use" }
[network]
transport = "tcp"
[sweep]
"stop.rounds" = [10, 20, 30, 40, 50, 60, 70]
"""


@pytest.fixture(scope="module")
def in_this_process():
    """Here the workers are real."""


def until(condition):
    for _ in range(6000):
        if found := condition():
            return found
        time.sleep(0.02)
    raise AssertionError("waited in vain")


@contextmanager
def started(module, *arguments, **options):
    command = [sys.executable, "-m", module, *map(str, arguments)]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, **quiet | options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    (folder / "fleet.csv").write_text("latency\n1 ms\n2 ms\n3 ms\n4 ms\n5 ms\n")
    (folder / "study.toml").write_text(STUDY)
    return folder / "study.toml"


@pytest.fixture(scope="module")
def table(study):
    """The bytes that one worker gives."""
    assert sweep(study, study.parent / "one", jobs=1).finished == 7
    return (study.parent / "one" / "results.csv").read_bytes()


def test_two_workers_give_the_same_bytes_as_one(study, table, tmp_path):
    assert main(["sweep", str(study), "--out", str(tmp_path), "--jobs", "2"]) == 0
    assert (tmp_path / "results.csv").read_bytes() == table


def test_a_killed_sweep_leaves_no_worker_and_resumes_to_the_same_table(study, table, tmp_path):
    psutil = pytest.importorskip("psutil")
    endless = ["--vary", "stop.rounds=10,20,1_000_000_000"]
    with started("mpfl_sim", "sweep", study, "--out", tmp_path, "--jobs", 1, *endless) as process:
        until(lambda: (tmp_path / "summary.json").exists() and Sweep.load(tmp_path).finished == 2)
        children = psutil.Process(process.pid).children(recursive=True)

    def alive(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() != psutil.STATUS_ZOMBIE

    try:
        assert children and until(lambda: not any(map(alive, children)))
    finally:
        for child in filter(alive, children):
            child.kill()
    partial = Sweep.load(tmp_path)
    assert partial.results["outcome"].tolist() == ["budget", "budget", "pending"]
    assert "partly finished" in repr(partial)
    assert sweep(study, tmp_path, jobs=1).reused == 2
    assert (tmp_path / "results.csv").read_bytes() == table


class Deadly:
    """Kills the worker in which an action overshoots 0, as a step above 1 makes it."""

    dims, x0, equilibrium = (1,), (1,), (0,)

    def gradient(self, player, joint):
        if joint[0] < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return joint


def test_a_point_that_kills_its_worker_is_a_failed_row():
    scenario = load({"algorithm": {"step_size": 0.5}, "stop": {"rounds": 3}}, game=Deadly())
    results = sweep(scenario, grid={"algorithm.step_size": [1.5, 0.5, 0.25]}, jobs=2).results
    assert results["outcome"].tolist() == ["failed", "budget", "budget"]
    assert "died" in results["advice"][0]
    assert results["final_error"][1:].tolist() == pytest.approx([0.5**6, 0.75**6])


def test_a_kind_from_a_script_can_be_tuned_in_a_worker(monkeypatch):
    monkeypatch.setattr(Schedule, "kinds", dict(Schedule.kinds))

    class Four(Schedule):
        kind: Literal["four"] = "four"

        def needed(self, roster):
            return 4

    scenario = {"game": {"kind": "robots"}, "algorithm": {"step_size": "tuned"}, "stop": {"epsilon": 1e-3}}
    row = sweep(scenario, grid={"sync.kind": ["four"]}, jobs=2).results.iloc[0]
    assert row["time_s"] == simulate(scenario | {"sync": {"kind": "quorum", "count": 4}}).time_s


def test_a_game_that_cannot_be_pickled_says_how_to_run_it():
    game = Deadly()
    game.lock = threading.Lock()
    scenario = load({"algorithm": {"step_size": 0.5}, "stop": {"rounds": 3}}, game=game)
    with pytest.raises(InputError, match="jobs=1"):
        sweep(scenario, grid={"seed": [0]}, jobs=2)
    assert sweep(scenario, grid={"seed": [0]}, jobs=1).finished == 1


def test_a_plugin_reaches_the_workers(plugin):
    assert cli("sweep", *plugin, "--out", "out", "--jobs", 2).status == 0
    assert list(Sweep.load("out").results["rounds_to_epsilon"]) == PLUGIN_ROUNDS


def empty_cluster():
    """A scheduler in this process."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    return pytest.importorskip("distributed").LocalCluster(
        n_workers=0, scheduler_kwargs={"dashboard": False}, **loopback
    )


def worker(scheduler, folder):
    loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    return started("dask", "worker", scheduler, *loopback, "--no-nanny", "--nthreads", 1, cwd=folder)


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    """The address of a cluster with one worker, in a folder that has none of the inputs."""
    with empty_cluster() as own, worker(own.scheduler_address, tmp_path_factory.mktemp("elsewhere")):
        until(lambda: own.scheduler.running)
        yield own.scheduler_address


def test_a_scheduler_without_workers_says_so(study, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "FIRST_WORKER_S", 0.1)
    with empty_cluster() as own, pytest.raises(InputError, match="has no workers"):
        sweep(study, tmp_path, scheduler=own.scheduler_address)


@pytest.fixture
def sent(monkeypatch):
    """The jobs that went to another process. This one does only the first of each lot, however quick it is."""
    jobs, pack, take = [], workers.for_a_worker, workers._take
    monkeypatch.setattr(workers, "for_a_worker", lambda job: jobs.append(job) or pack(job))
    monkeypatch.setattr(workers, "_take", lambda pop: take(pop) if pop.__name__ == "popleft" else None)
    return jobs


# One variant shares the base's rounds, and the others need runs of their own.
CONTEST = {
    "trials": 2,
    "game": {"players": 2, "dim": 1, "samples": 2, "coupling": 0.5},
    "algorithm": {"step_size": 0.3},
    "players": {"latency": ["5 ms", "20 ms"], "step_time": ["1 ms", "3 ms"]},
    "stop": {"epsilon": 1e-3},
    "variants": {
        "near": {"players.latency": "1 ms"},
        "async": {"sync.kind": "async"},
        "jitter": {"players.step_time": {"distribution": "uniform", "low": "1 ms", "high": "2 ms", "per": "use"}},
    },
}
STUDIES = {
    "compare": compare,
    "tune": partial(tune, variants=True),
    "solve": partial(solve, key="scale.latency", between=[0.1, 10], break_even=["base", "async"]),
    "upgrades": upgrades,
    "explore": partial(explore, grid={"scale.latency": [1, 4]}, overrides={"variants.jitter": None}),
}


@pytest.mark.parametrize("command", STUDIES)
def test_a_study_gives_the_same_files_wherever_it_runs(command, scheduler, sent):
    alone = STUDIES[command](CONTEST, jobs=1)._files()
    sent.clear()
    assert STUDIES[command](CONTEST, jobs=2)._files() == alone and sent
    assert STUDIES[command](CONTEST, scheduler=scheduler)._files() == alone


def test_an_error_in_a_worker_is_the_one_that_this_process_gives(plugin, scheduler, sent):
    Path("mine.py").write_text(PLUGIN.replace("self.share *", "{1: 1}[self.share] *"))  # the second variant has 0.5
    here, *elsewhere = (
        cli("compare", *plugin, *where) for where in (["--jobs=1"], ["--jobs=2"], ["--scheduler", scheduler])
    )
    assert here.status == 2 and "mine.py, line" in here.err and "KeyError" in here.err and sent
    assert [(reply.status, reply.err.splitlines()[-1]) for reply in elsewhere] == [(2, here.err.splitlines()[-1])] * 2


@pytest.mark.parametrize("command", ["compare", "tune", "solve", "upgrades"])
def test_a_game_that_cannot_be_pickled_needs_no_jobs_in_a_study(command, sent, monkeypatch):
    monkeypatch.setattr("joblib.cpu_count", lambda: 4)
    monkeypatch.setattr(workers, "_PATIENCE_S", 0)
    game = SimpleNamespace(
        dims=[1, 1], x0=[1, 1], equilibrium=[0, 0], gradient=lambda k, x: x[[k]], lock=threading.Lock()
    )
    scenario = load(CONTEST | {"game": {}}, {"variants.jitter": None}, game=game)
    assert STUDIES[command](scenario).summary["command"] == command and not sent


def test_a_cluster_gives_the_same_bytes_even_if_it_loses_a_worker(study, table, scheduler, tmp_path, monkeypatch):
    from distributed import Client

    with (
        worker(scheduler, tmp_path) as doomed,
        Client(scheduler, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=120)
        (tmp_path / "study.toml").write_text(STUDY)
        (tmp_path / "fleet.csv").write_bytes((study.parent / "fleet.csv").read_bytes())

        def remove_the_input(text):
            if text.startswith("Computed 0"):
                (tmp_path / "fleet.csv").unlink(missing_ok=True)

        sweep(tmp_path / "study.toml", tmp_path / "whole", scheduler=scheduler, progress=remove_the_input)
        assert (tmp_path / "whole" / "results.csv").read_bytes() == table

        with monkeypatch.context() as patch, pytest.raises(InputError, match="Install version 99 there"):
            patch.setattr(cluster, "VERSION", "99")
            sweep(study, scheduler=scheduler)

        def kill_a_worker(text):
            if text.startswith("Computed"):  # each has just been handed a point
                doomed.kill()

        sweep(study, tmp_path / "lossy", scheduler=scheduler, progress=kill_a_worker)
        assert len(client.nthreads()) == 1
        assert (tmp_path / "lossy" / "results.csv").read_bytes() == table


def test_a_plugin_travels_to_a_clusters_workers(scheduler, plugin, tmp_path):
    (tmp_path / "mine.py").write_text("from gains import GAIN\n" + PLUGIN.replace("self.share", "GAIN * self.share"))
    # The worker lives on while a file that the plugin imports is edited.
    for gain, rounds in (("1", PLUGIN_ROUNDS), ("2.0", [1, PLUGIN_ROUNDS[0]])):
        (tmp_path / "gains.py").write_text(f"GAIN = {gain}")
        assert cli("sweep", *plugin, "--out", "out", "--scheduler", scheduler).status == 0
        assert list(Sweep.load("out").results["rounds_to_epsilon"]) == rounds


def test_an_unreachable_scheduler_is_a_clear_error_that_loses_nothing(study, table, monkeypatch, capsys):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_S", 0.3)
    out = study.parent / "one"
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{held.getsockname()[1]}"
        assert main(["sweep", str(study), "--out", str(out), "--force", "--scheduler", address]) == 2
    assert f"{address}: no Dask scheduler answers" in capsys.readouterr().err
    assert (out / "results.csv").read_bytes() == table and len(list((out / "points").iterdir())) == 7


@pytest.mark.parametrize(
    ("address", "message"),
    [("", "not an address"), (":1", "not an address"), ("unused", "not an address"), ("unused:1", r"sim\[cluster\]")],
)
def test_a_partial_address_or_a_missing_extra_is_named(study, monkeypatch, address, message):
    monkeypatch.setitem(sys.modules, "distributed", None)  # so that nothing can connect
    with pytest.raises(InputError, match=message):
        sweep(study, scheduler=address)

"""Finished rows that no stored point can restore, as those of the user's own code, give way only to all of them."""

import signal
from pathlib import Path

import pytest
from kit import cli

from mpfl_sim import Exploration, Sweep
from mpfl_sim.evaluation.jobs import Job

LATENCIES = "players.latency=1 ms..12 ms:12"


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*") if "__pycache__" not in path.parts}


@pytest.fixture
def own_sweep(plugin):
    def own_sweep(*more, grid=LATENCIES):
        return cli("sweep", *plugin, "--out", "out", "--set", "variants=", "--vary", grid, *more)

    assert own_sweep("--json").json()["finished"] == 12
    return own_sweep


def press_ctrl_c_at_the_second_point(monkeypatch):
    done = []

    def do(job, show, do=Job.do):
        if done:
            signal.raise_signal(signal.SIGINT)
        done.append(job)
        return do(job, show)

    monkeypatch.setattr(Job, "do", do)


def test_ctrl_c_in_a_repeat_keeps_every_finished_row(own_sweep, monkeypatch):
    before = contents()
    press_ctrl_c_at_the_second_point(monkeypatch)
    reply = own_sweep()
    assert reply.status == 130 and "Saved" not in reply.err
    assert contents() == before and Sweep.load("out").finished == 12


def test_so_does_a_repeat_in_which_a_point_fails(own_sweep):
    Path("mine.py").write_text(Path("mine.py").read_text().replace("with LOCK:", "with 1 / 0:"))
    before = contents()
    assert "table-kept" in own_sweep("--json").json()["warning_codes"] and contents() == before


@pytest.mark.parametrize(("more", "grid"), [([], "players.latency=1 ms,2 ms"), (["--set", "seed=1"], LATENCIES)])
def test_another_sweep_is_refused_unless_it_is_forced(own_sweep, more, grid):
    before, reply = contents(), own_sweep(*more, grid=grid)
    assert reply.status == 2 and "--force" in reply.err and contents() == before
    assert own_sweep(*more, "--force", grid=grid).status == 0 and contents() != before


def test_a_wider_one_has_them_all_again(own_sweep):
    assert own_sweep(grid=f"{LATENCIES},13 ms").status == 0 and Sweep.load("out").finished == 13


def test_explore_keeps_its_rows_too(plugin, monkeypatch):
    def explore(factor):
        return cli("explore", *plugin, "--out", "out", "--vary", f"scale.step_time={factor}")

    assert explore(2).status == 0
    before = contents()
    press_ctrl_c_at_the_second_point(monkeypatch)
    assert (explore(3).status, explore(2).status) == (2, 130)
    assert contents() == before and Exploration.load("out").outcomes == {"reached": 2}


def test_ctrl_c_while_it_writes_leaves_no_draft_behind(own_sweep, monkeypatch):
    def write_bytes(path, data, write=Path.write_bytes):
        signal.raise_signal(signal.SIGINT)
        return write(path, data)

    before = contents()
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    assert own_sweep().status == 130
    assert contents().keys() == before.keys() and Sweep.load("out").finished == 12

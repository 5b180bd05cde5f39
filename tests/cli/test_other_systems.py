"""What Windows and Excel do differently, each through a stand-in."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import cli

from mpfl_sim.cli.terminal import prepare_streams, say


def test_a_redirected_stream_in_a_legacy_code_page_becomes_utf8(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(written := io.BytesIO(), "cp1252"))
    prepare_streams()
    say("ε and τ")
    assert written.getvalue().decode().strip() == "ε and τ"


def test_a_worker_ends_with_its_parent_though_getppid_never_changes():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as parent:
        script = (
            f"import os; os.getppid = lambda: {parent.pid}\n"
            f"from mpfl_sim.evaluation.workers import _serve; _serve({parent.pid})\n"
            "print(input(), flush=True); input()"
        )
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
            os.write(worker.stdin.fileno(), b"alive\n")
            assert worker.stdout.readline().strip() == b"alive"
            parent.communicate(b"\n")
            assert worker.wait(60) == 1


@pytest.mark.parametrize(
    ("command", "table"), [(["run"], "players.csv"), (["sweep", "--jobs=1", "--vary=seed=1,2"], "results.csv")]
)
def test_a_table_that_is_open_in_excel_loses_neither_the_old_results_nor_the_new(command, table, tmp_path, monkeypatch):
    def into(name, rounds, *more):
        return cli(command[0], "robots", *command[1:], f"--set=stop.rounds={rounds}", "--out", tmp_path / name, *more)

    def replace(old, new, replace=Path.replace):
        if new == tmp_path / "out" / table:
            raise PermissionError(13, "Access is denied")
        return replace(old, new)

    assert into("out", 2).status == into("wanted", 3).status == 0
    before = {path: path.read_bytes() for path in (tmp_path / "out").glob("*.*")}
    monkeypatch.setattr(Path, "replace", replace)
    reply = into("out", 3, *["--force"] * (command == ["run"]))
    assert reply.status == 2 and all(word in reply.err for word in (table, "Excel", "out-2"))
    assert {path: path.read_bytes() for path in (tmp_path / "out").glob("*.*")} == before
    assert (tmp_path / "out-2" / table).read_bytes() == (tmp_path / "wanted" / table).read_bytes()

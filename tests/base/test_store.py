"""No command loses a file: not the user's, not the old results, and not the new ones."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from kit import cli

import mpfl_sim
from mpfl_sim import InputError, Result
from mpfl_sim.base import store

SMALL = """\
trials = 1  # one noisy trial makes it warn
game = { players = 2, dim = 1, samples = 1, coupling = 0 }
algorithm = { step_size = 0.5, noise_std = 1e-4 }
players.uplink = { trace = "up.csv", unit = "Mbit/s" }
stop.epsilon = 1e-3
[variants.base]
[variants.far]
"players.latency" = "1 ms"
"""
COMMANDS = ["run", "sweep", "compare", "tune"]
OUT = Path("out")
needs_full_disk = pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")


@pytest.fixture(autouse=True)
def small(tmp_path, monkeypatch, blank_figures):
    monkeypatch.chdir(tmp_path)
    Path("small.toml").write_text(SMALL)
    Path("up.csv").write_text("0,1\n1,2\n2,3\n")


def into_out(command, *more):
    return cli(command, "small.toml", "--out", OUT, *more)


def contents(folder=OUT):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def put(*names):
    for name in names:
        (OUT / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / name).write_text("mine")
    return dict.fromkeys(names, b"mine")


def shell(line):
    return subprocess.run(["sh", "-c", f'"$0" -m mpfl_sim {line}', sys.executable], capture_output=True, text=True)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_users_files_outlive_the_first_results_and_the_next(command):
    another = "ranking.csv" if command != "compare" else "candidates.csv"
    mine = put(another, "report.html", "report-figures/error-time.png", "inputs/0123456789ab-a.csv", "points/a.json")
    for more in ([], ["--force", "--set", "seed=1"]):
        assert into_out(command, *more).status == 0
        assert mine.items() <= contents().items()
    before, reply = contents(), cli("report", OUT)
    assert reply.status == 2 and "report.html, which mpfl-sim did not write" in reply.err
    assert contents() == before


@pytest.mark.parametrize(
    ("command", "name"),
    [("run", "players.csv"), ("sweep", "summary.json"), ("compare", "scenario.toml"), ("tune", "best.toml")],
)
def test_force_does_not_replace_a_file_of_the_users(command, name):
    mine = put(name)
    reply = into_out(command, "--force")
    assert (reply.status, reply.out) == (2, "") and name in reply.err
    assert contents() == mine


def test_nor_does_save_and_load_does_not_read_one():
    result = mpfl_sim.simulate(mpfl_sim.load("small.toml", {"output.spans": 1}))
    mine = put("trace.json")
    with pytest.raises(InputError, match=r"trace\.json"):
        result.save(OUT, force=True)
    assert contents() == mine
    mpfl_sim.simulate("small.toml").save(OUT)
    put("sites.csv")
    assert Result.load(OUT).sites is None


def test_new_results_take_the_old_ones_report_away_with_them():
    into_out("compare")
    assert cli("report", OUT, "--figures", "svg").status == 0
    put("report-figures/mine.svg")
    assert into_out("run", "--force").status == 0
    assert [name for name in contents() if name.startswith(("report", "ranking"))] == ["report-figures/mine.svg"]


def test_the_list_of_files_reaches_nothing_outside_the_folder():
    into_out("run")
    with (OUT / ".mpfl-sim-files").open("a") as listing:
        listing.write(f"../up.csv\n{Path('up.csv').absolute()}\n")
    assert into_out("run", "--force").status == 0 and Path("up.csv").exists()


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("limit", [100, 1500])
def test_a_full_disk_leaves_the_old_results_whole(command, limit, monkeypatch):
    # 1,500 bytes hold a sweep's empty table, and not a point.
    def write_bytes(path, data, write=Path.write_bytes):
        if len(data) > limit:
            raise OSError(28, "No space left on device")
        return write(path, data)

    into_out(command)
    before = contents()
    monkeypatch.setattr(Path, "write_bytes", write_bytes)
    reply = into_out(command, "--force", "--set", "seed=1", "--set", f"name={'n' * 1500 * (command != 'sweep')}x")
    assert reply.status == 2 and "No space left" in reply.err
    assert contents() == before


@pytest.mark.parametrize("links", [True, False])
def test_a_file_that_cannot_be_replaced_brings_the_others_back(links, monkeypatch):
    def refuse(*_):
        raise PermissionError(13, "Permission denied")

    into_out("run", "--set", "output.spans=1")
    before, replace = contents(), Path.replace
    monkeypatch.setattr(Path, "replace", lambda old, new: (refuse if new.name == "links.csv" else replace)(old, new))
    monkeypatch.setattr(os, "link", os.link if links else refuse)
    assert into_out("run", "--force", "--set", "seed=1").status == 2
    assert contents() == before


@pytest.mark.parametrize("command", COMMANDS)
def test_a_refusal_makes_no_folder(command):
    assert cli(command, "small.toml", "--out", "deep/out", "--set", "algorithm.batch=9").status == 2
    assert sorted(path.name for path in Path().iterdir()) == ["small.toml", "up.csv"]


@pytest.mark.parametrize("command", ["run", "sweep"])
def test_a_changed_copy_of_an_input_is_named(command):
    into_out(command)
    (copy,) = (OUT / "inputs").iterdir()
    copy.write_text("0,1\n1,2\n")
    for arguments in ([command, OUT, "--out", "new"], ["run", OUT / "scenario.toml"], ["report", OUT]):
        reply = cli(*arguments)
        assert reply.status == 2 and f"{copy}: this copy has changed" in reply.err
    assert into_out(command, "--force").status == 0 == cli("run", OUT).status


def test_a_file_of_the_users_may_look_like_a_copy():
    into_out("run")
    (OUT / "inputs/0123456789ab-up.csv").write_text("0,1\n1,2\n")
    (OUT / "mine.toml").write_text(SMALL.replace("up.csv", "inputs/0123456789ab-up.csv"))
    assert cli("run", OUT / "mine.toml", "--out", "new").status == 0 == cli("run", "new").status


@pytest.mark.parametrize(
    ("command", "redirection"), [("sweep --jobs 1", "2>&-"), pytest.param("run", "2>/dev/full", marks=needs_full_disk)]
)
def test_results_need_no_standard_error(command, redirection):
    done = shell(f"{command} small.toml --out out --json {redirection}")
    assert done.returncode == 0
    assert json.loads(done.stdout) == store.read_summary(OUT)


@needs_full_disk
@pytest.mark.parametrize("line", ["--help", "--version", "examples wan", "compare small.toml --out out"])
def test_output_to_a_full_disk_is_a_short_error(line):
    done = shell(f"{line} >/dev/full")
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert done.stderr.splitlines()[-1].startswith("Cannot write the output: No space left")
    assert OUT.exists() == ("--out" in line)


DEEP_KEY, DEEP_LIST = "a" + ".a" * 3000, "[" * 3000 + "]" * 3000


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        (f"{DEEP_KEY} = 1", ["run"]),
        (f'"{DEEP_KEY}" = 1', ["compare"]),
        (f"a = {'[' * 200}{']' * 200}", ["check"]),
        ("", ["run", "--set", f"variants.{DEEP_KEY}=1"]),
        ("", ["tune", "--choose", f"{DEEP_KEY}=1,2"]),
        ("", ["sweep", "--out", OUT, "--vary", f"{DEEP_KEY}=1,2"]),
    ],
    ids=range(6),
)
def test_deep_nesting_is_a_short_error(text, arguments):
    Path("small.toml").write_text(SMALL + text)
    reply = cli(arguments[0], "small.toml", *arguments[1:])
    assert reply.status == 2 and "nested" in reply.err and len(reply.err) < 200


@pytest.mark.parametrize(
    "text", [DEEP_LIST, f'{{"format": 2, "command": "sweep", "a": {"[" * 400}{"]" * 400}}}'], ids=len
)
def test_a_deep_summary_is_an_error_and_a_deep_point_is_computed_again(text):
    into_out("sweep")
    for path in (OUT / "summary.json", next((OUT / "points").iterdir())):
        path.write_text(text)
    assert "not a summary" in cli("report", OUT).err
    assert into_out("sweep", "--json").json()["reused"] == 1

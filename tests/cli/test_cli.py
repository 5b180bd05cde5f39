"""`run` and `examples` as a user meets them: flags, output, folders, Ctrl-C and start-up."""

import csv
import os
import signal
import subprocess
import sys
import threading

import pytest
from kit import cli
from pytest import approx

import mpfl_sim
from mpfl_sim.simulation.history import History

SCENARIO = """\
[game]
kind = "robots"
[players]
latency = "40 ms"
step_time = ["1 ms", "1 ms", "1 ms", "9 ms", "1 ms"]
[stop]
epsilon = 1e-6
[variants.near]
"players.latency" = "1 ms"
"""


@pytest.fixture
def mine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.toml").write_text(SCENARIO)
    return tmp_path / "mine.toml"


def python(code, **environment):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=os.environ | environment)
    assert done.returncode == 0, done.stderr
    return done


def test_the_summary_leads_with_the_answer(mine):
    status, out, err = cli("run", mine)
    assert (status, err) == (0, "")
    assert out.startswith("Reached ε = 1e-6 after ")
    for part in ("relative squared distance", "Time went to: latency 9", "Bottleneck: player 3"):
        assert part in out


def test_json_has_the_promised_keys(mine):
    summary = cli("run", mine, "--json").json()
    rounds = summary["rounds_to_epsilon"]
    assert summary["time_to_epsilon_s"] == summary["time_s"] == approx(0.04 + 0.089 * rounds)
    assert (summary["bytes_up"], summary["bytes_down"]) == ((rounds + 1) * 40, rounds * 160)
    assert summary["bytes_to_epsilon"] == summary["bytes_total"] == 40 + 200 * rounds
    assert (summary["format"], summary["outcome"], summary["advice"]) == (3, "reached", None)
    assert summary["step_size"] == approx(1 / summary["game"]["ell"])
    assert {"mu", "ell", "l_max", "sigma2"} <= summary["game"].keys() and summary["final_error"] <= 1e-6


@pytest.mark.parametrize("command", ["run", "check"])
def test_json_stays_strict_through_overflow_and_warnings(mine, command):
    arguments = (command, mine, "--set", "algorithm.step_size=1e99", "--set", "algorithm.local_steps=9")
    assert cli(*arguments, "--json").json()["warning_codes"][0] == "unstable"
    assert cli(*arguments).status == 0


def test_a_file_from_notepad(mine):
    plain = cli("run", mine, "--json").json()
    mine.write_bytes(SCENARIO.replace("40 ms", "40000\xa0µs").replace("\n", "\r\n").encode("utf-8-sig"))
    assert cli("run", mine, "--json").json() == plain


@pytest.mark.parametrize(
    ("assignment", "resolved"),
    [
        ("players.latency=5 ms", 'latency = "5 ms"'),
        ('players.latency="5ms"', 'latency = "5 ms"'),
        ("players.latency=[1ms,2ms,3ms,4ms,7ms]", '"7 ms",'),
        ("players.step_time[3]=77ms", '"77 ms",'),
        ('players.latency={distribution="exponential", mean="3 ms"}', 'mean = "3 ms"'),
        ("algorithm.step_size=.01", "step_size = 0.01"),
        ("algorithm.step_size=decreasing", 'step_size = "decreasing"'),
        ("stop.rounds=1e3", "rounds = 1000\n"),
        ("stop.epsilon=", '[stop]\nerror = "relative"'),
        ("game.kind=cournot", 'kind = "cournot"'),
        ("peers.graph=star", 'graph = "star"'),
    ],
)
def test_set(mine, assignment, resolved):
    assert resolved in cli("check", mine, "--set", assignment, "--json").json()["scenario"]


def test_set_wins_over_a_variant(mine):
    def latency(*more):
        return cli("check", mine, "--variant", "near", *more, "--json").json()["players"][0]["latency_s"]

    assert (latency(), latency("--set", "players.latency=2 ms")) == (0.001, 0.002)


def test_paths_are_relative_to_the_scenario_or_when_typed_to_the_shell(mine, tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "other.toml").write_text('players.file = "near.csv"')
    (tmp_path / "sub" / "near.csv").write_text("latency\n" + "1 ms\n" * 5)
    (tmp_path / "far.csv").write_text("latency\n" + "1 s\n" * 5)
    for more, latency in [([], 0.001), (["--set", "players.file=far.csv"], 1)]:
        assert cli("check", "sub/other.toml", *more, "--json").json()["players"][0]["latency_s"] == latency


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_out_replaces_results_only_when_told_to(mine, tmp_path):
    out = tmp_path / "deep" / "out"
    assert cli("run", mine, "--out", out, "--set", "output.spans=2").status == 0
    (out / "notes.txt").write_text("mine")
    (figure := out / "report-figures" / "error.png").parent.mkdir()
    figure.touch()
    before = contents(out)
    status, printed, err = cli("run", mine, "--out", out)
    assert (status, printed) == (2, "") and "--force" in err
    assert cli("run", mine, "--out", out, "--force", "--set", "seed=-1").status == 2
    assert contents(out) == before

    assert cli("run", mine, "--out", out, "--force").status == 0
    assert before.keys() - contents(out).keys() == {"spans.csv", "trace.json"}


def test_out_spares_the_users_own_files(mine, tmp_path):
    (tmp_path / "players.csv").write_text("mine")
    assert "your own input" in cli("run", mine, "--out", ".").err
    assert "this is a file" in cli("run", mine, "--out", mine, "--force").err
    assert "cannot write" in cli("run", mine, "--out", mine / "below").err
    assert contents(tmp_path) == {"players.csv": b"mine", "mine.toml": SCENARIO.encode()}


def test_ctrl_c_keeps_what_was_computed(mine, monkeypatch):
    add = History.__call__

    def interrupting(self, run, piece):
        add(self, run, piece)
        if run.rounds >= 7:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(History, "__call__", interrupting)
    status, out, _ = cli("run", mine, "--set", "algorithm.step_size=1e-6", "--out", "out")
    assert status == 130 and out.startswith("Interrupted after ")
    result = mpfl_sim.Result.load("out")
    assert (result.outcome, result.interrupted) == ("budget", True) and 7 <= result.rounds < 100
    assert result.history["round"].tolist() == [*range(result.rounds + 1)]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_second_ctrl_c_ends_work_that_never_would(mine, monkeypatch, caplog):
    def stuck(*_):
        signal.raise_signal(signal.SIGINT)
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
        signal.raise_signal(signal.SIGINT)
        raise AssertionError("it carried on")

    monkeypatch.setattr("mpfl_sim.evaluation.interrupt._PATIENCE_S", 0)
    monkeypatch.setattr(History, "__call__", stuck)
    assert cli("run", mine).status == 130 and "Press Ctrl-C again" in caplog.text


def test_odd_names_stay_text(mine, tmp_path):
    names = ["=1+1", "'quoted", 'a\r=2,\n"b"', "[/bold]\x1b[31m", "NA"]
    listed = ", ".join('"' + "".join(f"\\u{ord(c):04x}" for c in name) + '"' for name in names)
    sets = ("--set", f"players.name=[{listed}]", "--set", 'name="[red]\\u001b[2J"')
    for reply in (cli("run", mine, *sets, "--out", "out"), cli("check", mine, *sets)):
        assert r"[/bold]\x1b[31m" in reply.out and "\x1b" not in reply.out + reply.err
    spelt_out = ['\'a\\x0d=2,\n"b"', r"'[/bold]\x1b[31m"]
    with (tmp_path / "out" / "players.csv").open(newline="") as file:
        assert [row["name"] for row in csv.DictReader(file)] == ["'=1+1", "''quoted", *spelt_out, "NA"]
    assert mpfl_sim.Result.load("out").players["name"].tolist() == names


def test_an_example_prints_as_a_scenario(mine):
    assert "wan" in cli("examples").out
    mine.write_text(cli("examples", "wan").out, encoding="utf-8")
    assert mpfl_sim.load(mine).players == mpfl_sim.load("wan").players


def test_help_and_syntax_errors_import_nothing_heavy(mine):
    mine.write_text("latency = 40 ms")
    code = """if True:
        import sys
        from mpfl_sim.cli import main
        print([main(line.split()) for line in ("--help", "run --help", "--version", "examples", "run mine.toml")])
        print(sorted({"numba", "pandas", "matplotlib", "numpy", "pydantic"} & sys.modules.keys()))
    """
    assert python(code).stdout.endswith("[0, 0, 0, 0, 2]\n[]\n")


def test_check_imports_no_compiler():
    code = "import sys; from mpfl_sim.cli import main; print(main(['check', 'wan']), 'numba' in sys.modules)"
    assert python(code).stdout.endswith("0 False\n")


def test_the_files_do_not_depend_on_the_hash_seed(mine, tmp_path):
    link = '{{source = "{}", target = "{}", latency = "1 ms", bandwidth = "1 Mbps"}}'
    links = [link.format(*ends) for ends in ("AB", "BC", "CD", "DA")]
    mine.write_text(f"""
        trials = 2
        game.samples = 4
        algorithm = {{batch = 2, step_size = 1e-4}}
        sync = {{kind = "sample", count = 3}}
        server.site = "A"
        players.site = ["A", "B", "C", "C", "D"]
        network.links = [{", ".join(links)}]
        events = [{{kind = "churn", mean_online = "50 ms", mean_offline = "10 ms"}}]
        stop.rounds = 20
    """)
    for seed in "12":
        python(f"from mpfl_sim.cli import main; main(['run', 'mine.toml', '--out', '{seed}'])", PYTHONHASHSEED=seed)
    assert contents(tmp_path / "1") == contents(tmp_path / "2") != {}

"""The pilot over the loopback, with players and strangers of the tests' own."""

import ast
import csv
import os
import re
import signal
import socket
import struct
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from kit import cli

from mpfl_sim import calibrate
from mpfl_sim.pilot import lobby, server
from mpfl_sim.pilot.log import Exchange, Log, Timings
from mpfl_sim.pilot.player import Step, join
from mpfl_sim.pilot.server import Terms, listen, serve
from mpfl_sim.pilot.wire import ORDER, REPORT, Link, PilotError, prove_as_player, prove_as_server

TOKEN, HOST, LONG_S = "open-sesame", "127.0.0.1", 60


class Pilot:
    """A server on a thread. A small budget, and not the time, is what ends it."""

    def __init__(self, path, pool, players, **terms):
        listener, self.path, self.pool, self.told = listen(HOST, 0), path, pool, []
        self.port = listener.getsockname()[1]
        terms = Terms(players, TOKEN, **{"wait_s": LONG_S, "time_s": LONG_S, "budget": 400_000} | terms)

        def run():
            try:
                return serve(listener, terms, log, self.told.append)
            finally:
                log.close()

        log = Log(path)
        self.served = pool.submit(run)

    def connect(self):
        return socket.create_connection((HOST, self.port), LONG_S)

    def join(self, name="", token=TOKEN, budget=10**9, step=None, **clock):
        return self.pool.submit(join, self.connect(), token, name, budget, step, lambda text: None, **clock)

    def proven(self):
        prove_as_player(link := Link(self.connect(), LONG_S), TOKEN)
        return link

    def seated(self, name):
        (link := self.proven()).send_note(name=name, budget=1e9)
        assert link.receive_note()["name"] == name
        return link

    def rows(self):
        self.remarks = " ".join(self.served.result(LONG_S))
        return read(self.path)


def read(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def moved(rows, name):
    return sum(int(row["download_bytes"]) + int(row["upload_bytes"]) for row in rows if row["player"] == name)


def answer(connection):
    """All that comes before the other end closes."""
    data = b""
    with connection, suppress(ConnectionError):
        while part := connection.recv(4096):
            data += part
    return data


@pytest.fixture
def pilot(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        yield lambda players, **terms: Pilot(tmp_path / "pilot.csv", pool, players, **terms)


def test_clocks_an_hour_apart_give_the_same_log(pilot):
    running, start = pilot(3), time.perf_counter()
    for hours in (-1, 0, 1):
        running.join(f"at {hours}", clock=lambda hours=hours: time.perf_counter() + 3600 * hours)
    rows = running.rows()
    assert {row["player"] for row in rows} == {"at -1", "at 0", "at 1"}
    assert all(0 < float(row[key]) < time.perf_counter() - start for row in rows for key in ("download_s", "upload_s"))
    assert {(row["local_steps"], row["compute_s"]) for row in rows} == {("", "")}


@pytest.mark.parametrize(("lead", "drift"), [(0, 0), (3600, 0), (-3600, 1e-4)])
def test_a_clocks_lead_and_drift_leave_the_times_alone(lead, drift):
    def exchange(sent, size, down, up):
        arrived = lead + (1 + drift) * (sent + down)
        return Exchange(1, size, size, 0, 0.0, sent, arrived, arrived, sent + down + up)

    player, large = Timings("a", ""), exchange(30, 10**6, 0.3, 0.9)
    # A ping takes 20 ms each way, but for the first, which is held up. In 30 s the drift comes to 3 ms.
    player.exchanges = [exchange(0, 24, 0.09, 0.02), exchange(1, 24, 0.02, 0.02), large, exchange(60, 24, 0.02, 0.02)]
    assert player.seconds(large) == pytest.approx((0.3, 0.9), abs=1e-4)


def test_it_tries_each_alone_two_counts_of_steps_and_the_real_size(pilot):
    running, calls = pilot(2, budget=2_000_000, size=77_000), []
    players = [running.join("a", step=Step(lambda: calls.append(1))), running.join("b", budget=1_000_000)]
    before, rows = len(calls), running.rows()
    steps = [int(row["local_steps"]) for row in rows if row["compute_s"]]
    assert len(set(steps)) == 2 and sum(steps) == len(calls) - before
    assert [player.result()[1] for player in players] == [moved(rows, "a"), moved(rows, "b")]
    assert moved(rows, "a") <= 2_000_000 and moved(rows, "b") <= 1_000_000
    rounds = [{row["player"] for row in rows if row["round"] == each["round"]} for each in rows]
    assert {"a"} in rounds and {"b"} in rounds and {"a", "b"} in rounds
    assert "77000" in {row["upload_bytes"] for row in rows} and not running.remarks


def test_a_size_beyond_the_budget_is_said(pilot):
    (running := pilot(1, size=10**7)).join()
    assert moved(running.rows(), "player 0") <= 400_000 and "--budget allowed messages of only" in running.remarks


def test_strangers_get_nothing_and_take_no_place(pilot, monkeypatch):
    monkeypatch.setattr(lobby, "_MOST_STRANGERS", 2)
    running = pilot(1)
    with pytest.raises(PilotError, match="--token"):
        running.join(token="guess").result()
    for garbage in (b"GET / HTTP/1.1\r\n\r\n", b"\xff" * 500, b"mpfl-sim pilot 1" + bytes(48)):
        (stranger := running.connect()).sendall(garbage)
        assert answer(stranger) == b""
    for note in (struct.pack("!I", 2**32 - 1), struct.pack("!I", 2000) + b"[" * 2000, b"\0\0\0\2[]"):
        (link := running.proven()).send(note)
        assert answer(link.socket) == b""
    silent = [running.connect() for _ in range(6)]  # more than the lobby holds
    running.join("real")
    assert {row["player"] for row in running.rows()} == {"real"}
    assert [answer(stranger) for stranger in silent] == [b""] * 6


def test_the_token_never_crosses_the_wire_and_a_replay_gets_no_place(pilot):
    running, sent = pilot(1), []

    class Tapped(Link):
        def send(self, head, size=0):
            sent.append(head)
            super().send(head, size)

    prove_as_player(link := Tapped(running.connect(), LONG_S), TOKEN)
    link.close()
    (replay := running.connect()).sendall(b"".join(sent) + b"\0\0\0\2{}")
    assert TOKEN.encode() not in b"".join(sent) + answer(replay)
    running.join("real")
    assert {row["player"] for row in running.rows()} == {"real"}


@pytest.mark.parametrize("fault", ["stalls", "leaves", "lies"])
def test_a_player_that_fails_costs_only_its_own_rows(pilot, monkeypatch, fault):
    monkeypatch.setattr(server, "_PATIENCE_S", 2.0 if fault == "stalls" else LONG_S)
    running = pilot(2)
    link, good = running.seated("bad"), running.join("good")
    link.receive(ORDER.size)
    link.send(REPORT.pack(5.0, 5.0, 0.0))
    link.receive(ORDER.size)
    if fault == "leaves":
        link.close()
    elif fault == "lies":
        link.send(REPORT.pack(float("nan"), 1e300, -1.0))
    rows = running.rows()
    link.close()
    assert [row["round"] for row in rows if row["player"] == "bad"] == ["1"]
    assert good.result()[1] == moved(rows, "good") > 100_000 and "bad has no rows from round 2" in running.remarks


def test_it_goes_on_without_a_player_that_never_comes(pilot):
    (running := pilot(2, wait_s=1.5)).join("punctual")
    assert {row["player"] for row in running.rows()} == {"punctual"} and "Only 1 of the 2" in running.remarks


def test_names_stay_text_and_a_place_is_given_once(pilot):
    running = pilot(2)
    link = running.seated("twin")
    with pytest.raises(PilotError, match="--name"):
        running.join("Twin").result()
    link.close()  # which frees its place and its name
    (link := running.proven()).send_note(name=" =SUM(1)\x1b[2J;\n" + "x" * 900, budget="all", control=["\x07"])
    name = link.receive_note()["name"]
    assert name.startswith("'=SUM(1)_[2J_ x") and len(name) < 70
    link.close()
    running.join("twin"), running.join("São Paulo, BR")
    assert {row["player"] for row in running.rows()} == {"twin", "São Paulo, BR"}
    assert all(text.isprintable() for text in running.told)


@pytest.mark.parametrize("order", [None, (2**63, 24, 0), (24, 10**6, 0), (24, 24, 5)])
def test_a_player_obeys_no_impostor_and_no_order_beyond_its_terms(order):
    with listen(HOST, 0) as theirs, ThreadPoolExecutor(1) as pool:
        ours = socket.create_connection(theirs.getsockname())
        joined = pool.submit(join, ours, TOKEN, "secret name", 10**5, None, lambda text: None)
        link = Link(theirs.accept()[0], LONG_S)
        if order:
            prove_as_server(link, TOKEN)
            link.receive_note()
            link.send_note(name="a", seconds=1e99)
            link.send(ORDER.pack(*order))
        else:
            link.receive(64)
            link.send(bytes(48))
        assert answer(link.socket) == b""
        with pytest.raises(PilotError, match="--budget" if order else "does not know the token"):
            joined.result()


@pytest.fixture
def probe(tmp_path, monkeypatch):
    """Starts the script, which can import nothing but the standard library."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "probe.py").write_text(cli("pilot", "script").out, encoding="ascii")
    started = []

    def start(*arguments):
        command = [sys.executable, "-I", "-S", "probe.py", *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def invitation(process):
    process.stdout.readline()
    return re.search(r"probe.py (join (127\.0\.0\.1):(\d+) --token (\w+))", process.stdout.readline())


def test_the_script_serves_and_joins_and_its_log_calibrates(probe, tmp_path):
    (tmp_path / "train.py").write_text("def step():\n    return sum(range(100))\n")
    serving = probe("serve", "--players", "2", "--port", "0", "--budget", "200 kB")
    words = invitation(serving)[1].split()
    joining = probe(*words, "--name", "Porto", "--step", "train.py:step")
    assert cli("pilot", *words, "--name", "Lisbon").status == joining.wait(LONG_S) == 0
    assert serving.stdout.read().endswith("mpfl-sim calibrate mine.toml pilot.csv --out fitted\n")
    result = calibrate({"game": {"kind": "cournot", "players": 2}}, "pilot.csv")
    assert list(result.players["name"]) == ["Lisbon", "Porto"] and "players.step_time[0]" in result.undetermined
    assert "players.step_time[1]" not in result.undetermined and "partial" not in result.warning_codes


def test_the_script_is_python_38_and_its_modules_share_no_name():
    body = ast.parse(cli("pilot", "script").out, feature_version=(3, 8)).body
    names = [node.name for node in body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    targets = (each for node in body if isinstance(node, ast.Assign) for each in ast.walk(node.targets[0]))
    names += [each.id for each in targets if isinstance(each, ast.Name) and each.id != "HELP"]
    assert len(names) == len(set(names))


@pytest.mark.skipif(os.name == "nt", reason="Windows cannot send Ctrl-C to one process")
def test_ctrl_c_keeps_the_log_so_far(probe, tmp_path):
    serving = probe("serve", "--players", "1", "--port", "0")
    _, host, port, token = invitation(serving).groups()
    prove_as_player(link := Link(socket.create_connection((host, int(port))), LONG_S), token)
    link.send_note(budget=1e9)
    link.receive_note()
    for _ in range(2):
        link.receive(ORDER.size)
        link.send(REPORT.pack(5.0, 5.0, 0.0))
    link.receive(ORDER.size)
    serving.send_signal(signal.SIGINT)
    assert serving.wait(LONG_S) == 130 and [row["round"] for row in read(tmp_path / "pilot.csv")] == ["1", "2"]
    link.close()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("serve --players 1 --port 0 --out old.csv", "exists already"),
        ("serve --players 1 --port 0 --wait 0.1s", "No player came"),
        ("serve --players 0", "--players"),
        ("serve --players 1 --port 70000", "--port"),
        ("serve --players 1 --time 60", "--time"),
        ("serve --players 1 --budget 2Mb", "--budget"),
        ("serve --players 1 --token=", "--token"),
        ("join a:b:c --token t", "not an address"),
        ("join {address} --token t --step old.csv", "--step"),
        ("join {address} --token t --step bad.py:missing", "no function"),
        ("join {address} --token t --step bad.py:step", "ZeroDivisionError"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_trace(tmp_path, monkeypatch, command, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "old.csv").write_text("kept")
    (tmp_path / "bad.py").write_text("def step():\n    1 / 0\n")
    with listen(HOST, 0) as ours:
        reply = cli("pilot", *command.format(address=f"{HOST}:{ours.getsockname()[1]}").split())
    assert reply.status == 2 and message in reply.err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bad.py", "old.csv"]
    assert (tmp_path / "old.csv").read_text() == "kept"

"""What is written into a table comes back as it was, and is never run by a spreadsheet or a terminal."""

import csv
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import mpfl_sim
from mpfl_sim.results.folder import read_table, to_csv

NAMES = [" @SUM(1)", "a\x1b[2Jb"]
SCENARIO = {
    "game": {"players": 2, "dim": 1, "samples": 1},
    "players": {"name": NAMES, "site": [NAMES[0], "far"], "step_time": ["1 ms", "9 ms"], "uplink": "1 Mbit/s"},
    "server": {"site": "far"},
    "network": {"links": [{"source": NAMES[0], "target": "far", "latency": "1 ms", "bandwidth": "1 Mbit/s"}]},
    "stop": {"epsilon": 0.1},
    "output": {"spans": 1},
    "variants": {NAMES[0]: {}, NAMES[1]: {"players.step_time": "0.1 ms"}},
}
STUDIES = {
    "run": mpfl_sim.simulate,
    "sweep": mpfl_sim.sweep,
    "compare": mpfl_sim.compare,
    "tune": lambda scenario: mpfl_sim.tune(scenario, variants=True),
    "explore": lambda scenario: mpfl_sim.explore(scenario, grid={"scale.latency": [1]}),
    "solve": lambda scenario: mpfl_sim.solve(scenario, "scale.latency", [1, 2], break_even=NAMES),
    "upgrades": mpfl_sim.upgrades,
}


def risky(path):
    with path.open(newline="", encoding="utf-8") as file:
        cells = [cell for row in csv.reader(file) for cell in row if not re.fullmatch(r"-[\d.e-]+", cell)]
    return [cell for cell in cells if cell.lstrip().startswith(("=", "+", "-", "@")) or "\x1b" in cell]


def texts(table):
    return [cell for cell in table.to_numpy().ravel() if isinstance(cell, str) and cell]


@pytest.mark.parametrize("command", STUDIES)
def test_odd_names_stay_text_in_every_table_and_come_back(command, tmp_path):
    (result := STUDIES[command](SCENARIO)).save(tmp_path)
    again, tables = type(result).load(tmp_path), list(tmp_path.glob("*.csv"))
    assert any("[2Jb" in path.read_text(encoding="utf-8") for path in tables)
    for path in tables:
        assert risky(path) == [] and texts(getattr(again, path.stem)) == texts(getattr(result, path.stem))


@given(st.lists(st.text(" \t\r\n\x1b\x00\x9b\ufeff=+-@'\",\\x1b", min_size=1, max_size=6), min_size=1, max_size=5))
def test_any_text_does(tmp_path_factory, names):
    path = tmp_path_factory.getbasetemp() / "names.csv"
    path.write_bytes(to_csv(pd.DataFrame({"player": 0, "name": names})).encode())
    assert risky(path) == [] and read_table(path, ("name",))["name"].tolist() == names


def test_floats_come_back_from_a_table_bit_for_bit(tmp_path):
    values = [k / 7e3 for k in range(1, 200)]
    (tmp_path / "t.csv").write_text(to_csv(pd.DataFrame({"x": values})))
    assert read_table(tmp_path / "t.csv")["x"].tolist() == values

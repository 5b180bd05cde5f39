"""The numbers of release 0.1.0 (commit 230b785), for a spread of schedules, protocols, compressors and events.

Random timing has one timeline, whose time means the same in every release. Without noise, such a case's final figures
are those at the round of its crossing.
"""

import json

import pytest
from kit import DATA
from pytest import approx

import mpfl_sim

FOLDER = DATA / "released"
RELEASED = json.loads((FOLDER / "numbers.json").read_text())


def close(value):
    if isinstance(value, list):
        return [close(item) for item in value]
    return approx(value, rel=1e-6) if isinstance(value, int | float) else value


@pytest.mark.parametrize("case", RELEASED["cases"], ids=lambda case: case["name"])
def test_a_released_scenario_gives_the_released_numbers(case, monkeypatch):
    monkeypatch.chdir(FOLDER)
    formula = {"network.packet_check": False}  # all that tcp was
    result = mpfl_sim.simulate(mpfl_sim.load(RELEASED["base"], case["changes"] | formula))
    for key, value in case["summary"].items():
        assert result.summary[key] == close(value), key
    for column, values in case["players"].items():
        assert result.players[column].tolist() == approx(values, rel=1e-6, abs=1e-9), column
    for table in ("links", "history"):
        for column, total in case[table].items():
            assert getattr(result, table)[column].sum() == approx(total, rel=1e-6), (table, column)
    if "time_split" in case and result.transport == "ideal":  # of a run that ended at ε. Stalls counted as latency then
        assert result.time_split == approx(case["time_split"], abs=1e-7)

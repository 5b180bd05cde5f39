"""Tables of spells online, as people save them."""

import pytest

import mpfl_sim
from mpfl_sim.base.files import InputFile
from mpfl_sim.scenario.model import Model
from mpfl_sim.scenario.warnings import scenario_warnings

SPELLS = {0: [(0, 1800), (3600, 5400)], 1: [(900, 7200)]}


def model(text, encoding="utf-8", **keys):
    event = {"kind": "availability", "file": InputFile("online.csv", text.encode(encoding)), **keys}
    players = {"name": ["Zoë", "Bob"]}
    return Model.of(mpfl_sim.load({"game": {"kind": "cournot", "players": 2}, "players": players, "events": [event]}))


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("player,start,end\n0,3600,5400\n1,900,7200\n0,0,1800\n1,10,10\n", {}),
        ("PLAYER;Start (h);End (h)\r\n1;0;0,5\r\n1;1;1,5\r\n2;0,25;2\r\n", {"encoding": "utf-16"}),
        ("Name\tFrom\tTo\nzoë\t0 s\t30 min\nZOË\t1 h\t90 min\nBob\t15 min\t2 h\n", {"encoding": "cp1252"}),
        ("id,start,end\n0,0:00,0:30\n0,01:00,01:30:00\n1,00:15,2:00\n", {}),
        (
            "player,start,end\n0,2025-03-01 23:00,2025-03-01 23:30\n0,2025-03-02 00:00,2025-03-02 00:30\n"
            "1,2025-03-01 23:15,2025-03-02 01:00\n",
            {},
        ),
        ("player,start,end\n0,1700000000,1700001800\n0,1700003600,1700005400\n1,1700000900,1700007200\n", {}),
        (
            "who,on,off\n0,0,30\n0,60,90\n1,15,120\n",
            {"columns": {"player": "who", "start": "on", "end": "off"}, "units": {"start": "min", "end": "min"}},
        ),
    ],
)
def test_each_form_gives_the_same_spells(text, keys):
    loaded = model(text, **keys)
    assert loaded.scenario.events[0].spells(loaded.deployment.first).online == SPELLS


@pytest.mark.parametrize(
    ("row", "said"),
    [
        ("0,5,20", "line 4: this spell overlaps that of the same player on line 2"),
        ("1,30,20", 'line 4, column "end": the spell ends before it starts'),
        ("7,20,30", 'line 4, column "player": there is no player "7"'),
        ("Eve,20,30", 'line 4, column "player": "Eve" is not a player'),
        ("1,20,", 'line 4, column "end": the end is blank'),
        ("1,20,61", 'line 4, column "end": the spell ends after the period'),
    ],
)
def test_a_bad_spell_is_refused_by_its_line(row, said):
    with pytest.raises(mpfl_sim.InputError, match="online.csv") as refusal:  # noqa: RUF043
        model(f"player,start,end\n0,0,10\n1,0,10\n{row}\n", period="1 min")
    assert said in str(refusal.value)


def test_a_player_without_a_spell_is_warned_of():
    assert "file-never-online" in [note.code for note in scenario_warnings(model("player,start,end\n0,0,10\n"))]


def test_a_stored_run_keeps_its_table(tmp_path):
    loaded = model("player,start,end\n0,0,10\n1,5,10\n", period="20 s").scenario
    result = mpfl_sim.simulate(mpfl_sim.load(loaded, {"stop.rounds": 3, "network.transport": "ideal"}))
    result.save(tmp_path / "out")
    assert mpfl_sim.simulate(tmp_path / "out").time_s == result.time_s == pytest.approx(5.003)

import pytest

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.player_table import read_player_table
from mpfl_sim.inputs.profiles import PROFILES


def read(text, **naming):
    return read_player_table(InputFile("players.csv", text.encode()), NamesColumns.parse(naming).naming)


@pytest.mark.parametrize(
    "text",
    [
        "site,latency,uplink\nNew York,1.5 ms,20 Mbit/s\nRome,40ms,\n",
        "site,latency_ms,uplink_mbps,notes\nNew York,1.5,20,new\nRome,40,n/a,\n",
        "\ufeffLabs;;\r\n\r\n SITE ;Latency (MS);Up link [MB/s]\r\nNew York;1,5;2,5\r\n;;\r\nRome;40;\r\n",
        "Name,Study 7\nplayer,site,latency (s),uplink\n2,Rome,40 ms\n1,New York,0.0015,20 Mbps\n",
        "site,latency,uplink\n,ms,[Mbit/s]\nNew York,1.5,20\nRome,40,\n",
        'id site latency uplink\n0 "New York" 1.5 ms 20 Mbit/s\n1 Rome 40 ms -\n',
    ],
)
def test_one_table_in_many_forms(text):
    table = read(text)
    assert table.rows == 2
    assert table.columns == {"site": ("New York", "Rome"), "latency": (0.0015, 0.04), "uplink": (2e7, None)}


def test_each_key_has_its_type():
    table = read("player,profile,Step Time,downlink,action_size_kB,loss,rack\nlab,4G,2 ms,unlimited,250,2%,7\n")
    assert {key: (type(value), value) for key, (value,) in table.columns.items()} == {
        "name": (str, "lab"),
        "profile": (str, "4g"),
        "step_time": (Seconds, 0.002),
        "downlink": (BitRate, float("inf")),
        "action_size": (Bytes, 250_000),
        "loss": (float, 0.02),
    }
    assert 'ignored: "rack"' in table.notes[-1]


def test_loss_is_a_fraction_unless_marked():
    assert read("loss\n0.5\n0.5 %\n").columns["loss"] == (0.5, 0.005)
    assert read("Loss (%)\n0.5\n").columns["loss"] == (0.005,)


def test_one_column_may_have_spaces_in_its_cells():
    assert read("site\nNew York\nLos Angeles\n").columns == {"site": ("New York", "Los Angeles")}
    assert read("step time\n1 ms\n2 ms\n").columns == {"step_time": (0.001, 0.002)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("site,latency\nRome,40\n", r'line 2, column "latency": "40" has no unit.*units'),
        ("site,Latancy (ms)\nRome,40\n", 'Did you mean "latency"'),
        ("uplnk\n4 Mbps\n", 'Did you mean "uplink"'),
        ("site,Uplink_MBPS\nRome,40\n", "bits or bytes"),
        ("site,action_size_mb\nRome,40\n", "bits or bytes"),
        ("latency_ms,Latency\n1,2\n", "both give latency"),
        ("site,uplink\nRome,0\n", "rate of 0"),
        ("site,loss\nRome,2\n", "not a loss"),
        ("site,profile\nRome,fiber\n", 'Did you mean "fibre"'),
        ("player,site\n0,Rome\n0,Oslo\n", "line 3: player 0 is also on line 2"),
        ("player,site\n0,Rome\n2,Oslo\n", "no row for player 1"),
        ("player,site\n0,Rome\n,Oslo\n", "line 3: .*not a player's number"),
        ("name,latency_ms\na,1\nTotal,1\nb,1\n", "line 3: .*does not look like a player"),
        ("name,latency_ms\na,1\nSource: our survey\nb,1\n", "line 3: .*does not look like a player"),
        ("Rome,40 ms\n", "no row names the columns"),
    ],
)
def test_an_unclear_table_names_the_cause(text, message):
    with pytest.raises(InputError, match=f"players.csv: .*{message}"):
        read(text)


def test_the_manual_gives_each_profile_as_it_is(request):
    manual = (request.config.rootpath / "docs" / "network-files.md").read_text(encoding="utf-8")
    for name, profile in PROFILES.items():
        assert f"| `{name}` | {profile.latency!s} | {profile.uplink!s} | {profile.downlink!s} |" in manual


def test_the_header_may_be_a_comment():
    assert read("# latency_ms,step_time_ms\n40,1\n20,2\n").columns["latency"] == (0.04, 0.02)


def test_a_column_of_local_steps_is_not_passed_over():
    with pytest.raises(InputError, match=r"Local steps.*\[algorithm\]"):
        read("latency,Local steps\n4 ms,3\n")


@pytest.mark.parametrize(
    ("text", "column", "units"),
    [
        ("Ort;Hoch (kbit/s)\nRom;2000\n", "hoch (KBIT/S)", {}),
        ("place,avgUpMbps\nRome,2\n", 2, {}),
        ("place,tx\nRome,2\n", "tx", {"uplink": "Mbit/s"}),
        ("place,tx\nRome,250 kB/s\n", "tx", {"uplink": "Mbit/s"}),
        ("Rome 2\n", 2, {"uplink": "Mbit/s"}),
        ("uplink_mbps,downlink_mbps\n9,2\n", "downlink_mbps", {}),
    ],
)
def test_a_column_is_named_by_heading_or_number(text, column, units):
    table = read(text, columns={"uplink": column}, units=units)
    assert (table.columns, table.warnings) == ({"uplink": (2e6,)}, ())


@pytest.mark.parametrize(
    ("heading", "units", "rate", "code"),
    [
        ("uplink_mbps", {"uplink": "kbit/s"}, 2e3, "file-unit-overridden"),
        ("UPLINK_MBPS", {}, 2e6, "file-bits-or-bytes"),
    ],
)
def test_an_unclear_unit_names_the_key_that_decides_it(heading, units, rate, code):
    table = read(f"{heading}\n2\n", units=units)
    assert table.columns == {"uplink": (rate,)}
    assert [(note.code, "units.uplink" in note.text) for note in table.warnings] == [(code, True)]


@pytest.mark.parametrize(
    ("naming", "message"),
    [
        ({"columns": {"uplink": "tx"}}, "has no unit.*units"),
        ({"columns": {"uplink": "txx"}}, 'columns.uplink: .*Did you mean "tx"'),
        ({"columns": {"uplink": 3}}, "no column 3"),
        ({"units": {"uplink": "Mbit/s"}}, "no column gives uplink"),
        ({"sheet": "Now"}, "only an .xlsx"),
    ],
)
def test_a_name_that_does_not_fit_is_refused(naming, message):
    with pytest.raises(InputError, match=message):
        read("name,tx\nVan,2\n", **naming)

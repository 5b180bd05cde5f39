"""Logs as programs write them: shapes of JSON, their headings, and data that cannot be meant as it reads."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import DATA, examples, warning
from pytest import approx

import mpfl_sim
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.inputs.naming import NamesColumns
from mpfl_sim.inputs.pilot_log import read_pilot_log
from mpfl_sim.inputs.player_table import read_player_table
from mpfl_sim.inputs.rtt import read_rtt_matrix
from mpfl_sim.inputs.topology import read_topology
from mpfl_sim.inputs.unread import unread_warning
from mpfl_sim.scenario.players import TraceSpec

LOGS = DATA / "logs"
# Each case is an upload, a download and an upload, by two players.
TRACE = 3 + 1 + 1  # 24 Mbit at 8, 2 and 4 Mbit/s: a loop of 14, then 8 and 2
PINGS = 3 * 0.31 / 2
CASES = {
    "g01": (12 / 48, None),
    "g02": (24 / 8, "file-sender-scaled"),
    **dict.fromkeys(["g03", "g04", "g05", "g06", "g07", "g08", "g09"], (TRACE, None)),
    "g10": (7 + 6 / 0.01, "file-pause"),
    "g11": (PINGS / 1000, "file-bare-round-trips"),
    "g12": (PINGS * 1000, "file-bare-round-trips"),
    "g13": (PINGS, "file-no-answer"),
    "g14": (PINGS, None),
    "g15": (2 * (0.01 + 8 / 8) + 0.01 + 0.8 / 80, None),
    "g16": (3 * 0.04 / 2, None),
    "g17": (2 * 8 / 4, None),
}


def read(reader, content, **naming):
    text = content if isinstance(content, str) else json.dumps(content)
    return reader(InputFile("log", text.encode()), NamesColumns.parse(naming).naming)


def trace(content, **keys):
    text = content if isinstance(content, str) else json.dumps(content)
    return TraceSpec.parse({"trace": InputFile("log", text.encode()), **keys}).reading("uplink")


def codes(found):
    return [note.code for note in found.warnings]


@pytest.mark.parametrize("case", CASES)
def test_each_case_gives_the_time_worked_by_hand(case):
    result, (time_s, code) = mpfl_sim.simulate(mpfl_sim.load(LOGS / f"{case}.toml")), CASES[case]
    assert (result.summary["time_s"], result.warning_codes) == (approx(time_s), [code] if code else [])
    if case in ("g10", "g11", "g12"):
        assert {"g10": "line 10", "g11": 'units = { rtt = "s"', "g12": '"us"'}[case] in warning(result, code)


@pytest.mark.parametrize("log", ["g19.jsonl", "g23.csv"])
def test_a_federated_log_gives_the_links_that_made_it(log):
    players = mpfl_sim.calibrate(mpfl_sim.load(LOGS / f"{log[:3]}.toml"), LOGS / log).summary["players"]
    fitted = [[player[key] for key in ("latency_s", "uplink_bps", "downlink_bps", "step_time_s")] for player in players]
    assert fitted == [approx([0.015, 8e6, 32e6, 0.004]), approx([0.06, 16e6, 64e6, 0.009])]


ROW = {"local_steps": 5, "download_bytes": 10, "download_s": 1, "compute_s": 2, "upload_bytes": 20, "upload_s": 3}


@pytest.mark.parametrize(
    "log",
    [
        "Server Round,cid,num_steps,bytes_down,dl_time_ms,fitDuration (s),bytes_up,uplink_time_s\n1,7,5,10,1000,2,20,3",
        "round,client_id,player,local_steps,download_bytes,download_s,train_s,compute_s,upload_bytes,upload_s\n"
        "1,0,7,5,10,1,9,2,20,3",
        {"1": [{"client": 7} | ROW], "2": [{"client": 7} | ROW]},
        {"7": [{"round": 1} | ROW], "8": [{"round": 1} | ROW]},
    ],
)
def test_a_logs_headings_and_keys(log):
    entry = read(read_pilot_log, log).entries[0]
    assert (entry.round, entry.player, *(getattr(entry, key) for key in ROW)) == (1, "7", *ROW.values())


def shapes(key, rows):
    """The table as each kind of JSON. `key` is the heading by which rows may be keyed."""
    keyed = {row[key]: {name: cell for name, cell in row.items() if name != key} for row in rows}
    return [
        "\n".join(map(json.dumps, rows)) + "\n",
        "```json\n" + "\r\n\r\n".join(map(json.dumps, rows)) + "\n```",
        {"version": 2, "meta": {"by": "us"}, "rows": rows},
        keyed,
        {"version": 2, "rows": keyed},
        {name: [row[name] for row in rows] for name in rows[0]},
        {name: {str(k): row[name] for k, row in enumerate(rows)} for name in rows[0]},
        {"columns": list(rows[0]), "data": [list(row.values()) for row in rows]},
    ]


@examples(30)
@given(st.permutations(range(4)), st.lists(st.integers(1, 9999), min_size=4, max_size=4))
def test_every_shape_of_json_gives_the_same_table(order, rates):
    for shape in shapes("client_id", [{"client_id": k, "uplink_kbps": rates[k]} for k in order]):
        assert read(read_player_table, shape).columns == {"uplink": tuple(1000 * rate for rate in rates)}
    for shape in shapes("time", [{"time": k, "rate_kbps": rate} for k, rate in enumerate(rates)]):
        assert trace(shape).trace.carried(0, 3) == approx(125 * sum(rates[:3]))


def test_several_traces_in_one_file_are_not_joined():
    periods = [{"duration_s": 1, "rate_bps": 8}] * 2
    assert trace({"intervals": periods}).trace.period_s == 2
    with pytest.raises(InputError, match='"van", "bus"'):
        trace({"van": periods, "bus": periods})


def test_pairs_and_links_come_as_json_too():
    rows = [{"id": k, "src": "a", "dst": site, "rtt_ms": 80} for k, site in enumerate("bc")]
    for shape in shapes("id", rows):
        assert read(read_rtt_matrix, shape).one_way_s("c", "a") == 0.04
        assert [edge.latency_s for edge in read(read_topology, shape).edges] == [0.04, 0.04]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"uplink_mbps": 1}\n\n{"uplink_mbps": "x"}', 'line 3, column "uplink_mbps"'),
        ('{"uplink_mbps": 1}\nrestarted\n{"uplink_mbps": 2}', "line 2, column 1: this is not valid JSON"),
        ('{"uplink_mbps": [1, 2], "name": ["a"]}', "differ in length"),
        ("name,action_size_mb\na,1", '"MB" or "Mbit"'),
        ("name,latency\na,0.02", '"ms" or "s"'),
    ],
)
def test_an_error_names_the_place_and_no_wrong_unit(text, message):
    with pytest.raises(InputError, match=message):
        read(read_player_table, text)


@pytest.mark.parametrize(
    ("heading", "ids", "uplinks", "code"),
    [
        ("Client ID", "2 1", (2, 1), None),
        ("cid", "client_1 client_0", (2, 1), None),
        ("player", "site-2 site-1", (2, 1), None),
        ("device", "Van Bus", (1, 2), None),
        ("node_id", "17 42", (1, 2), None),
        ("node_id", "42 17", (1, 2), "file-row-order"),
    ],
)
def test_ids_that_count_the_players_order_them(heading, ids, uplinks, code):
    table = read(read_player_table, "{},uplink_bps\n{},1\n{},2".format(heading, *ids.split()))
    assert (table.columns["uplink"], codes(table)) == (uplinks, [code] if code else [])


@pytest.mark.parametrize(
    ("text", "naming", "latencies", "code"),
    [
        ("Avg ping (s)\n0.04", {}, (0.02,), None),
        ("latency_ms,rtt_ms\n7,40", {}, (0.007,), None),
        ("rtt\n0.04", {}, (0.00002,), "file-bare-round-trips"),
        ("rtt,ping\n40,50", {"columns": {"rtt": "ping"}}, (0.025,), None),
        ("name,rtt_avg,ping\na,40,50", {}, None, "file-rival-columns"),
        ("name,rtt\na,40\nb,-1", {}, None, "file-unread"),
        ("name,rtt\na,40\nb,-1", {"columns": {"rtt": "rtt"}}, (0.02, None), None),
    ],
)
def test_half_of_a_players_round_trip_is_its_latency(text, naming, latencies, code):
    table = read(read_player_table, text, **naming)
    assert (table.columns.get("latency"), codes(table)) == (latencies, [code] if code else [])


def test_a_hint_names_no_key_that_it_cannot_know():
    table = read(read_player_table, "name,sample_id,Wert\na,1,2")
    (note,) = unread_warning(table.unread, ["latency", "uplink"], "players")
    assert 'KEY = "Wert"' in note.text and "sample_id" not in note.text


@pytest.mark.parametrize(
    "footer", ["Total,3", "Average,1.5\nSource: our survey, May, 2024", "\nMeasured in May", "* estimated"]
)
def test_totals_and_notes_under_a_table_are_left_out(footer):
    assert read(read_player_table, f"name,uplink_bps\na,1\nb,2\n{footer}").columns["uplink"] == (1, 2)
    assert trace(f"time,rate_bps\n0,8\n1,16\n2,8\n{footer}").trace.rates == (1, 2)


def test_words_under_a_column_of_numbers_are_a_note():
    assert read(read_player_table, "client,uplink_bps\n1,1\n2,2\nmeasured May").rows == 2


def test_a_round_trip_that_may_mark_a_timeout_is_warned_of():
    assert codes(read(read_rtt_matrix, "src,dst,rtt_ms\na,b,9999\na,c,20\nb,c,30")) == ["file-long-round-trip"]


def test_a_last_player_with_blanks_is_no_note():
    assert read(read_player_table, "name,uplink_bps\na,1\nNew York City,").columns["uplink"] == (1, None)


@pytest.mark.parametrize("joint", [" <-> ", "->", " → ", " - ", " to ", "–"])
def test_both_ends_may_share_a_cell(joint):
    text = f"Pings\nRTT (ms),Path\n80,us-east{joint}New York\n60,Rome{joint}us-east\n140,Total"
    assert read(read_rtt_matrix, text).one_way_s("New York", "us-east") == 0.04
    assert list(read(read_topology, text).sites) == ["us-east", "New York", "Rome"]


def test_a_matrix_keeps_the_dashes_in_its_names():
    assert read(read_rtt_matrix, "site,lab\nUS - East,80\nUS - West,90").one_way_s("US - East", "lab") == 0.04


@pytest.mark.parametrize("failed", ["-1", "-1.0E+00", "-999 ms", "timeout", "*"])
def test_a_failed_measurement_is_left_out_with_a_warning(failed):
    matrix = read(read_rtt_matrix, f"src,dst,rtt\na,b,{failed}\na,b,80\n")
    assert (matrix.one_way_s("a", "b"), codes(matrix)) == (0.04, ["file-no-answer"])
    found = trace(f"time,rate_bps\n0,8\n1,{failed}\n2,16\n3,8")
    assert (found.trace.starts, found.trace.rates, codes(found)) == ((0, 2), (1, 2), ["file-blank-rate"])


@pytest.mark.parametrize("text", [",a,b\na,0,{}\n", '{{"a": {{"b": "{}"}}}}', "src,dst,rtt\na,b,{}"])
def test_only_round_trips_with_no_unit_are_doubted(text):
    assert codes(read(read_rtt_matrix, text.format("0.2"))) == ["file-bare-round-trips"]
    assert codes(read(read_rtt_matrix, text.format("0.2 ms"))) == []
    assert codes(read(read_rtt_matrix, text.format("0.2"), units={"rtt": "ms"})) == []


@pytest.mark.parametrize(
    ("first", "second", "keys"),
    [
        ("Tue Jun 11 09:30:10 AEST 2024", "Tue Jun 11 09:30:12 AEST 2024", {"time_format": "%a %b %d %H:%M:%S %Z %Y"}),
        ("11:59:59 cdt AM", "12:00:01 cdt PM", {"time_format": "%I:%M:%S %Z %p"}),
        ("01:59:59 CDT -0500", "01:00:01 CST -0600", {"time_format": "%H:%M:%S %Z %z"}),
        ("2024/06/11 09:30:10 UTC", "2024/06/11 09:30:12 UTC", {}),
        ("45454.395949", "45454.395972", {}),  # 34,210 and 34,212 s into a day
    ],
)
def test_dates_in_many_spellings(first, second, keys):
    assert trace(f"time,rate_bps\n{first},8\n{second},8", **keys).trace.period_s == 2


def test_a_zones_name_that_changes_is_refused():
    with pytest.raises(InputError, match=r'line 3.*"CDT" to "CST"'):
        trace("time,rate_bps\n2024-11-03 01:00:00 CDT,8\n2024-11-03 01:30:00 CST,8")

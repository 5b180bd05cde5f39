"""The kinds of file that people have, from the scenario to the time and the warnings."""

import io
import zipfile
from datetime import datetime

import kit
import pytest
from kit import DATA, cli
from openpyxl import Workbook
from pytest import approx

import mpfl_sim
from mpfl_sim.base import files
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.scenario.file_warnings import file_warnings
from mpfl_sim.scenario.model import Model

FILES = DATA / "files"
# Each case is an upload, a download and an upload, by two players.
TRACE = 5 + 4 / 8  # 8, 2 and 4 Mbit/s pass 20 Mbit in 5 s, and two uploads are 24 Mbit
TABLE = 2 * (0.02 + 8 / 2) + (0.02 + 8 / 8)
ROUND_TRIPS = (0.08 + 0.06 + 0.08) / 2
LINK = 3 * (0.01 + 16 / 16)
DIRECTIONS = 2 * (0.01 + 16 / 4) + (0.01 + 16 / 16)

TIMES = dict.fromkeys(["drive mapped", "millis stated", "iperf3", "bus", "iso", "dates", "download"], TRACE)
TIMES |= dict.fromkeys(["headings mapped", "markdown", "workbook", "utf16", "utf16-scenario"], TABLE)
TIMES |= dict.fromkeys(["pings", "square", "cp1252"], ROUND_TRIPS)
TIMES |= dict.fromkeys(["rtt-link", "igraph", "numeric-ids", "d3"], LINK)
TIMES |= dict.fromkeys(["two-links reverse", "directed", "arcs", "edges"], DIRECTIONS)
TIMES |= {"millis": 24 / 8, "millis headerless": 24 / 8, "headings": 3 * 0.02, "shadow": 3 * (0.01 + 16 / 1000)}
TIMES |= {"thousands": 2 * (0.02 + 12 / 1.2) + 0.02, "two-links": 3 * (0.01 + 16 / 20)}
TIMES |= {"workbook planned": 2 * (0.02 + 8 / 8) + (0.02 + 8 / 16)}
WARNINGS = {
    "download": ["download_mbps"],
    "millis": ["time_unit"],
    "millis headerless": ["time_unit"],
    "headings": ["ul_mbps", "dl_mbps", "columns"],
    "workbook": ["Planned", "sheet"],
    "two-links": ["reverse_bandwidth"],
    "shadow": ["host_bandwidth_up", "host_bandwidth_down"],
}


def run(case, *more):
    name, *variant = case.split()
    return cli("run", FILES / f"{name}.toml", "--json", *(f"--variant={each}" for each in variant), *more)


@pytest.mark.parametrize("case", TIMES)
def test_each_kind_of_file_gives_the_time_worked_by_hand(case):
    summary = run(case).json()
    assert summary["time_s"] == approx(TIMES[case])
    assert len(summary["warnings"]) == (case in WARNINGS)
    assert all(word in summary["warnings"][0] for word in WARNINGS.get(case, ()))


@pytest.mark.parametrize(
    ("case", "word"), [("drive", "columns"), ("dates unstated", "time_format"), ("thousands unclear", '"1,200"')]
)
def test_an_error_names_what_settles_it(case, word):
    reply = run(case)
    assert reply.status == 2 and word in reply.err


@pytest.mark.parametrize("case", ["bus", "workbook planned", "edges", "two-links reverse"])
def test_a_saved_scenario_reads_its_files_in_the_same_way(case, tmp_path):
    run(case, "--out", tmp_path).json()
    assert cli("run", tmp_path, "--json").json()["time_s"] == approx(TIMES[case])


SOLVE = ["solve", "--for=players.step_time", "--between=1 ms,5 ms"]
STUDIES = [["sweep", "--jobs=1"], ["compare"], ["compare", "--instances=2"], ["tune"], ["upgrades"]]
STUDIES += [[*SOLVE, "--time=1 ms"], [*SOLVE, "--time=1 d"], [*SOLVE, "--break-even=base,four"]]


@pytest.mark.parametrize("study", STUDIES, ids=" ".join)
def test_each_study_passes_the_warning_on(study, tmp_path):
    summary = cli(study[0], FILES / "studies.toml", *study[1:], "--json", "--out", tmp_path).json()
    assert sum("ul_mbps" in warning and "columns" in warning for warning in summary["warnings"]) == 1


def model(**keys):
    return Model.of(mpfl_sim.load({"game": {"players": 2}, "stop": {"rounds": 1}, **keys}))


def only(code, found):
    """The text of a model's one warning, which must have that code."""
    (warning,) = file_warnings(found)
    assert warning.code == code
    return warning.text


def text(content):
    return InputFile("f.txt", content.encode())


STATED = {"step_time": "1 ms", "latency": "1 ms", "uplink": "1 Mbit/s", "downlink": "1 Mbit/s"}


@pytest.mark.parametrize(
    ("heading", "cell", "key"),
    [
        ("ul_mbps", "2", "uplink"),
        ("Download", "2", "downlink"),
        ("delay", "2", "latency"),
        ("tempo", "2 ms", "step_time"),
        ("Wert", "2", "latency"),
        ("connection", "dsl", "uplink"),
    ],
)
def test_an_unread_column_is_warned_of_only_where_a_default_stands_in(heading, cell, key):
    table = {"file": text(f"name,{heading},country,notes\na,{cell},NO,1\nb,{cell},SE,2\n")}
    assert file_warnings(model(players=table | STATED)) == []
    warning = only("file-unread", model(players=table | STATED | {key: None}))
    assert f'"{heading}"' in warning and "players.columns" in warning
    assert "country" not in warning and "notes" not in warning


def test_so_is_a_traces_latency():
    players = {"uplink": {"trace": text('[{"duration_ms": 5, "bandwidth_kbps": 8, "latency_ms": 20}]')}}
    assert '"latency_ms"' in only("file-unread", model(players=players))
    assert file_warnings(model(players=players | {"latency": "20 ms"})) == []


def on_graph(attributes, **network):
    graph = text(f"graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 {attributes} ] ]")
    network |= {"topology": graph, "default_latency": "1 ms", "default_bandwidth": "1 Gbit/s"}
    return model(players={"site": "0"}, server={"site": "1"}, network=network)


@pytest.mark.parametrize(
    ("attributes", "named"),
    [
        ("weight 3", "weight"),
        ("weight 3 latency_ms 1 bw_mbps 1", None),
        ("ping_ms 3 dist 100", "ping_ms"),
        ("latency_ms 1 link_gbps 3", "link_gbps"),
        ("latency_ms 1 delay_ms 2", "delay_ms"),
        ("latency_ms 1 packet_loss 0.01", "packet_loss"),
        ('colour "red" packet_loss 0.0', None),
    ],
)
def test_an_unread_attribute_is_warned_of_likewise(attributes, named):
    code = "file-rival-attributes" if named == "delay_ms" else "file-unread"
    found = [(n.code, f'"{named}"' in n.text and "columns" in n.text) for n in file_warnings(on_graph(attributes))]
    assert found == ([(code, True)] if named else [])


@pytest.mark.parametrize("attribute", ["buffer 50", 'queue "DropTail"'])
def test_what_could_be_a_queue_is_warned_of_only_where_queues_count(attribute):
    attributes, name = f"latency_ms 1 bw_mbps 1 {attribute}", attribute.split()[0]
    assert file_warnings(on_graph(attributes)) == []
    assert f'columns = {{ queue = "{name}" }}' in only("file-unread", on_graph(attributes, transport="packet"))


def test_a_queue_is_in_packets_and_idle_on_the_ideal_transport():
    players = STATED | {"file": text("name,ul_buffer_kB\na,5\nb,5\n")}
    assert file_warnings(model(players=players)) == []
    assert "for uplink_queue." in only("file-unread", model(players=players, network={"transport": "packet"}))
    with pytest.raises(InputError, match="not in packets"):
        model(players=players | {"columns": {"uplink_queue": "ul_buffer_kB"}})
    assert "queue" in kit.warning(mpfl_sim.simulate(on_graph("queue 5").scenario), "no-effect")


@pytest.mark.parametrize(
    "table",
    [
        "name latency_ms\n---- ----------\na    20\nb    30\n",
        "+----+----+\n| name | latency_ms |\n+====+====+\n| a | 20 |\n| b | 30 |\n+----+----+\n",
    ],
)
def test_a_shells_borders_are_no_rows(table):
    assert model(players={"file": text(table)}).deployment.fleet.values["latency"] == [0.02, 0.03]


@pytest.mark.parametrize(
    ("trace", "form"),
    [
        ("time,rate\n9:59:59,8\n10:00:02,8\n", None),
        ("31/01/2024 23:59:59 8\n01/02/2024 00:00:02 8\n", "%d/%m/%Y %H:%M:%S"),
        ("1/31/24 11:59:59 AM 8\n1/31/24 12:00:02 PM 8\n", "%m/%d/%y %I:%M:%S %p"),
    ],
)
def test_a_time_of_day_stays_one_cell(trace, form):
    uplink = {"trace": text(trace), "unit": "Mbit/s", "time_format": form}
    assert model(players={"uplink": uplink}).deployment.fleet.values["uplink"][0].reading("uplink").trace.period_s == 3


@pytest.mark.parametrize("heading", ["DLbitrate", "DOWNLOADSPEED", "downlinkrate"])
def test_the_other_direction_is_noticed_in_a_run_on_heading(heading):
    uplink = {"trace": text(f"time,{heading}\n0,8\n1,8\n"), "unit": "Mbit/s"}
    assert heading in only("file-other-direction", model(players={"uplink": uplink}))


@pytest.mark.parametrize(
    "graph",
    [
        '{"directed": true, "nodes": [{"name": "B"}, {"name": "A"}], "links": ['
        '{"source": "A", "target": "B", "bw": "16 Mbps"}, {"source": "B", "target": "A", "bw": "4 Mbps"}]}',
        'Graph [ Directed 1 node [ id "A" ] node [ id "B" ] '
        'edge [ source "A" target "B" bw "16 Mbps" ] edge [ source "B" target "A" bw "4 Mbps" ] ]',
    ],
)
def test_links_may_name_nodes_that_have_no_id_and_gml_may_have_capitals(graph):
    found = model(players={"site": "B"}, server={"site": "A"}, network={"topology": text(graph), "default_latency": 0})
    assert found.deployment.core.capacities == [2e6, 5e5]


LOG = [["rnd", "player", "local_steps", "download_bytes", "download_s", "compute_s", "upload_bytes", "sending"]]
# 10 ms of latency, and 8 Mbit/s each way.
LOG += [[r, p, 1, b, 0.01 + b / 1e6, 0.002, b, 10 + b / 1e3] for r, b in enumerate([1000, 1000, 10**6]) for p in (0, 1)]


def test_a_pilots_log_takes_columns_units_and_sheet_as_flags(tmp_path):
    book = Workbook()
    book.active.append(["Notes on the pilot"])
    for row in LOG:
        (book["Log"] if "Log" in book else book.create_sheet("Log")).append(row)
    book.save(tmp_path / "log.xlsx")
    command = ["calibrate", FILES / "studies.toml", tmp_path / "log.xlsx", "--json"]
    for remedy, flag in [
        ("Set sheet", "--sheet=log"),
        ('--columns upload_s="…"', "--columns=upload_s=sending"),
        ('--units upload_s="…"', "--units=upload_s=ms"),
    ]:
        assert remedy in cli(*command).err
        command.append(flag)
    summary = cli(*command).json()
    assert [(p["latency_s"], p["uplink_bps"]) for p in summary["players"]] == [approx((0.01, 8e6), rel=1e-3)] * 2
    assert sum("ul_mbps" in warning for warning in summary["warnings"]) == 1
    assert "columns.upload: unknown key" in cli(*command, "--columns=upload=8").err


def test_columns_and_units_name_a_graphs_attributes_too():
    found = on_graph(
        "weight 8 latency_ms 1 cap 2", columns={"rtt": "weight", "bandwidth": "cap"}, units={"bandwidth": "Gbps"}
    )
    assert (found.layout.latency(0, 2), found.deployment.core.capacities, file_warnings(found)) == (
        0.004,
        [2.5e8] * 2,
        [],
    )


def test_a_peer_graph_may_be_an_edge_list():
    peers = {"graph": text("u,v\nb,a\n"), "columns": {"source": "u", "target": "v"}}
    named = model(peers=peers, players={"name": ["a", "b"]})
    assert (named.deployment.first.neighbours, file_warnings(named)) == ([[1], [0]], [])
    assert "players.name" in only("file-node-order", model(peers=peers))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"players": {"columns": {"uplink": "a"}}}, "players.columns: .*Set players.file"),
        ({"network": {"sheet": "a"}}, "network.sheet: .*Set network.topology"),
        ({"players": {"file": text("a"), "columns": {"uplnk": "a"}}}, 'players.columns.uplnk: .*"uplink"'),
        ({"players": {"file": text("a"), "columns": {"uplink": 0}}}, "counted from 1"),
        ({"players": {"file": text("a"), "units": {"uplink": "ms"}}}, "players.units.uplink: "),
        ({"players": {"uplink": {"trace": text("1\n2\n"), "time_unit": "s"}}}, "Mahimahi"),
    ],
)
def test_no_key_is_ignored(keys, message):
    with pytest.raises(InputError, match=message):
        model(**keys)


def workbook(*rows, formats=(), merged=()):
    book, data = Workbook(), io.BytesIO()
    sheet = book.create_sheet("Data")  # after an empty one
    for row in rows:
        sheet.append(row)
    for cell, form in formats:
        sheet[cell].number_format = form
    for cells in merged:
        sheet.merge_cells(cells)
    book.save(data)
    return InputFile("book.xlsx", data.getvalue())


def test_a_workbooks_numbers_are_what_it_shows():
    file = workbook(["latency_ms", "Loss (%)"], [1.234, 0.02], ["5,5", 2], formats=[("B2", "0%")])
    found = model(players={"file": file}, network={"transport": "tcp"})
    assert (found.deployment.fleet.values["latency"], found.deployment.fleet.values["loss"]) == (
        [0.001234, 0.0055],
        [0.02, 0.02],
    )
    assert "file-several-sheets" not in [note.code for note in file_warnings(found)]


def test_a_cell_merged_down_a_column_is_no_blank():
    file = workbook(["Sites"], ["name", "latency_ms"], ["a", 20], ["b"], merged=["A1:B1", "B3:B4"])
    assert model(players={"file": file, "latency": "1 s"}).deployment.fleet.values["latency"] == [0.02, 0.02]


def test_a_workbooks_dates_are_times():
    file = workbook(["Date", "Mbit/s"], [datetime(2024, 3, 9, 23, 59, 58), 8], [datetime(2024, 3, 10, 0, 0, 1), 8])
    assert (
        model(players={"uplink": {"trace": file}}).deployment.fleet.values["uplink"][0].reading("uplink").trace.period_s
        == 3
    )


def test_a_formula_never_runs_and_is_no_blank():
    with pytest.raises(InputError, match=r'row 3, column "latency_ms": this formula has no saved value'):
        model(players={"file": workbook(["name", "latency_ms"], ["a", 1], ["b", "=B2+1"]), "latency": "1 ms"})


def test_a_workbook_that_unpacks_past_the_limit_is_refused_unopened(monkeypatch):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2000)
    with pytest.raises(InputError, match=r"cannot be opened as an \.xlsx"):
        model(players={"file": InputFile("a.xlsx", data.getvalue())})
    monkeypatch.setattr(files, "MAX_FILE_BYTES", 1000)
    with pytest.raises(InputError, match="unpacks to over the limit"):
        model(players={"file": InputFile("b.xlsx", data.getvalue())})

"""iperf3's tests and outputs. The documents have the keys that iperf3 3.12 writes."""

import json

import pytest
from pytest import approx

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.scenario.players import TraceSpec


def run(*rates, sender=True, served=False, back=(), streams=1, stream=None, end=None, host="far", **settings):
    """A test of one second for each rate, in Mbit/s. `back` has those of --bidir's other direction."""

    def part(k, mbit_s, sent):
        return {"start": k, "end": k + 1, "seconds": 1, "bits_per_second": mbit_s * 1e6, "sender": sent}

    intervals = [
        {
            "streams": [part(k, rate / streams, sender) | (stream or {})] * streams
            + [part(k, other, not sender) for other in back[k : k + 1]],
            "sum": part(k, rate, sender),
        }
        for k, rate in enumerate(rates)
    ]
    start = {"accepted_connection" if served else "connecting_to": {"host": host}, "test_start": settings}
    return {"start": start, "intervals": intervals, "end": end or {}}


def events(document):
    parts = [("start", document["start"]), *(("interval", each) for each in document["intervals"]), ("end", {})]
    return "\n".join(json.dumps({"event": event, "data": data}) for event, data in parts)


def read(*outputs, link="uplink", **keys):
    """The rates in Mbit/s, and the codes of the warnings."""
    text = "\n".join(each if isinstance(each, str) else json.dumps(each, indent=1) for each in outputs)
    found = TraceSpec.parse({"trace": InputFile("iperf3", text.encode()), **keys}).reading(link)
    return approx([rate * 8e-6 for rate in found.trace.rates]), [note.code for note in found.warnings]


def text(*lines, greeting="Connecting to host far, port 5201"):
    """Each line is a stream, an interval, a rate and the rest."""
    return "\n".join([greeting, *("{}   {}  sec  1.00 MBytes  {}/sec  {}".format(*line) for line in lines)])


SERVER = "Accepted connection from near, port 40000"
UP, DOWN = [("[  5]", "0.00-1.00", "8.00 Mbits", "0  1 MBytes")], [("[  5]", "0.00-1.00", "48.0 Mbits", "")]


@pytest.mark.parametrize(
    "outputs",
    [
        [run(8, back=[48])],
        [run(8, back=[48], served=True, sender=False)],
        [events(run(8, back=[48], streams=2))],
        ["warning: block size", run(48, sender=False, reverse=1), "Tue 11 June", run(8)],
        [[run(8, served=True, sender=False), run(48, served=True, reverse=1)]],
        [text(*UP), text(*DOWN, greeting="Connecting to host far, port 5201\nReverse mode, remote host is sending")],
        [text(("[  5][RX-S]", *UP[0][1:]), ("[  8][TX-S]", *DOWN[0][1:]), greeting=SERVER)],
        [text((*UP[0][:3], ""), greeting=SERVER), text((*DOWN[0][:3], "0  1 MBytes"), greeting=SERVER)],
    ],
)
def test_each_link_takes_its_own_direction(outputs):
    assert (read(*outputs), read(*outputs, link="downlink")) == (([8], []), ([48], []))


@pytest.mark.parametrize(("output", "link"), [(run(8), "downlink"), (run(8, sender=False, reverse=1), "uplink")])
def test_the_other_direction_is_warned_of_unless_it_is_meant(output, link):
    assert read(output, link=link) == ([8], ["file-other-direction"])
    assert read(output, link=link, columns={"rate": "bits_per_second"}) == ([8], [])


def test_tests_follow_one_another_and_each_counts_once():
    first, second = run(8, 2), run(4)
    first["start"]["cookie"] = "a"
    assert read(events(first), first, second) == ([8, 2, 4], [])
    assert read(first, run(4, host="other")) == ([8, 2, 4], ["file-several-hosts"])
    assert read(first, {"intervals": [], "error": "unable to connect"}) == ([8, 2], ["file-cut-short"])


ARRIVED = {"sum_received": {"bits_per_second": 8e6}}
RECEIVER = run(6, 10, served=True, sender=False, protocol="UDP")


@pytest.mark.parametrize(
    ("output", "rates", "codes"),
    [
        (run(100, protocol="UDP", end=ARRIVED), [8], ["file-sender-scaled"]),
        (run(100, protocol="UDP", end={"sum": {"lost_percent": 92}}), [8], ["file-sender-scaled"]),
        (run(100, 100, protocol="UDP") | {"server_output_json": RECEIVER}, [6, 10], []),
        (run(100, protocol="UDP") | {"server_output_text": text((*UP[0][:3], "1 ms"), greeting=SERVER)}, [8], []),
        (run(100, protocol="UDP"), [100], ["file-sender-only"]),
        (run(1, protocol="UDP", end={"sum": {"lost_percent": 0}}), [1], ["file-paced-test"]),
        (run(8, streams=2, target_bitrate=4e6), [8], ["file-paced-test"]),
        (run(24, 8, end=ARRIVED), [12, 4], ["file-sender-scaled"]),
        (run(8.1, end=ARRIVED), [8.1], []),
        (
            text(
                ("[  5]", "0.00-1.00", "100 Mbits", "10000"),
                ("[  5]", "0.00-1.00", "8.00 Mbits", "1.5 ms  9200/10000 (92%)  receiver"),
            ),
            [8],
            ["file-sender-scaled"],
        ),
        # 87 Mbit/s for 277 ms is 3 MB, and 8 Mbit/s for 60 ms is 60 kB.
        (run(87, stream={"rtt": 277_000}), [87], ["file-window-limited"]),
        (run(87, stream={"rtt": 277_000}, streams=8), [87], []),
        (run(8, stream={"rtt": 60_000, "snd_wnd": 65_535}), [8], ["file-window-limited"]),
        (run(87, stream={"rtt": 20_000}), [87], []),
    ],
)
def test_the_rate_is_what_arrived_and_any_other_limit_is_named(output, rates, codes):
    assert read(output) == (rates, codes)


def test_the_interval_in_which_omit_ends_counts_from_zero():
    cut = {"start": 0.3, "end": 0.7, "seconds": 1, "bytes": 700_000, "bits_per_second": 5.6e6}
    assert read({"intervals": [{"sum": cut | {"omitted": True, "bytes": 1}}, {"sum": cut}]}) == ([8], [])
    lines = [("[SUM]", "0.00-0.70", "1.00 Gbits", "(omitted)"), ("[SUM]", "0.30-0.70", "5.60 Mbits", ""), *UP]
    assert read(text(*lines)) == ([8], [])


def test_bytes_in_the_text_count_in_1024s():
    assert read(text(("[  5]", "0.00-1.00", "1.00 MBytes", ""))) == ([8 * 1.024**2], [])


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (text(*UP, greeting="[  3] local a port 1 connected with b port 5001"), "iperf 2.*--json"),
        (text(), "no intervals"),
        (events(run(8, 2)).replace('"interval"', '"Interval"', 1), "unedited"),
        (json.dumps(run(8), indent=1)[:-9], "not valid JSON"),
    ],
)
def test_what_cannot_be_read_names_the_cause(output, message):
    with pytest.raises(InputError, match=message):
        read(output)

import math
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.looping_rate import Trace
from mpfl_sim.scenario.players import TraceSpec


def reading(text, **keys):
    return TraceSpec.parse({"trace": InputFile("trace", text.encode()), **keys}).reading("uplink")


def read(text, format=None, unit=None):
    return reading(text, format=format, unit=unit).trace


# 100 B/s for 1 s, an outage of 2 s, then 300 B/s for 1 s: 400 B in a loop of 4 s.
OUTAGE = Trace.of([0, 1, 3, 4], [100, 0, 300])


@pytest.mark.parametrize(
    ("start", "size", "end"),
    [(0, 50, 0.5), (0, 100, 1), (0.5, 200, 3.5), (2, 150, 3.5), (3.5, 200, 4.5), (0, 4100, 41), (2, 0, 2)],
)
def test_transfers_across_the_outage_and_the_loop(start, size, end):
    assert OUTAGE.finish(start, size) == approx(end)
    assert OUTAGE.carried(start, end) == approx(size)


def test_segments_end_only_where_the_rate_changes():
    trace = Trace.of([0, 1, 2, 3, 4], [5, 5, 9, 5])
    assert [trace.segment(t) for t in (0, 2, 3, 4)] == [(5, 2), (9, 3), (5, 6), (5, 6)]
    assert (trace.period_s, trace.mean, trace.peak) == (4, 6, 9)
    assert Trace.of([0, 1, 2], [5, 5]).segment(7) == (5, math.inf)


@st.composite
def traces(draw):
    steps = st.tuples(st.integers(1, 999), st.sampled_from([0, 0, 1e3 / 3, 7e4, 1.5e7]))
    durations, rates = zip((100, 1e6 / 7), *draw(st.lists(steps, max_size=8)), (300, 0), strict=True)
    return Trace.of([ms / 1000 for ms in (0, *accumulate(durations))], rates)


instants = st.one_of(st.floats(0, 10), st.floats(1e6, 1e6 + 10))


@given(traces(), instants)
def test_walking_the_segments_visits_each_in_turn(trace, t):
    _, t = trace.segment(t)
    start, seen, total = t, [], 0
    for _ in range(3 * len(trace.rates)):
        rate, end = trace.segment(t)
        assert end - t > 0.0009
        seen.append(rate)
        total, t = total + rate * (end - t), end
    assert sorted(seen) == sorted(trace.rates * 3)
    assert t - start == approx(3 * trace.period_s)
    assert trace.carried(start, t) == approx(total, rel=1e-5)


@given(traces(), instants, st.integers(1, 25))
def test_round_off_never_pushes_a_transfer_past_an_outage(trace, start, segments):
    t, size, last_busy = start, 0, start
    for _ in range(segments):
        rate, end = trace.segment(t)
        size += rate * (end - t)
        t, last_busy = end, end if rate else last_busy
    assert trace.finish(start, size) == approx(last_busy, abs=1e-4, rel=0)


@given(traces(), instants, st.floats(1, 1e8))
def test_finish_is_the_inverse_of_carried(trace, start, size):
    assert trace.carried(start, trace.finish(start, size)) == approx(size, abs=0.05)


def test_a_mahimahi_slot_fills_the_millisecond_before_it():
    trace = read("0\n1\n4\n4\n4\n5\n")
    assert [trace.segment(t) for t in (0, 0.001, 0.003)] == [(3e6, 0.001), (0, 0.003), (4.5e6, 0.004)]
    assert (trace.period_s, trace.mean) == (0.005, approx(6 * 1500 / 0.005))
    assert read("1\n").mean == approx(12e6 / 8)


@pytest.mark.parametrize(
    ("text", "format", "unit"),
    [
        ("0 8\n0.5 0\n2 16\n3 99\n", None, "Mbit/s"),
        ("180\t1\n180,5\t0\n182\t2\n183\n", "table", "MB/s"),
        ("Bandwidth trace\n0 8\n0,5 0\n2 16\n3 16\n", None, "Mbps"),
        ("Time and rate of bus 7\n0 8\n0.5 0\n2 16\n3 16\n", None, "Mbps"),
        (
            "\ufeffBus;7\r\nTIME (MS);Rate [kbit/s]\r\n0;8000\r\n\r\n500;0\r\n2000;16000\r\n3000;\r\n",
            None,
            None,
        ),
        ("# time_ms rate_mbps\n0 8\n500 0\n2000 16\n3000 0\n", None, None),
        ("rate,cell,t\n1 MB/s,a,0\n0,b,500 ms\n16 Mbit/s,c,2\n0,d,3\n", None, None),
        ("Zeit (ms);Mbit/s\n0;8\n500;0\n2000;16\n3000;0\n", None, "Mbps"),
        ("duration_s,mbit_s\n0.5,8\n1.5,0\n1,16\n", None, None),
        ("time,Speed\n0,8\n0.5,0\n2,16\n3,0\nTotal,24\n", None, "Mbps"),
        ("Time,Speed,UL_bitrate\n0,50,8\n0.5,50,0\n2,50,16\n3,50,0\n", None, "Mbps"),
        ("time,rate\nms,kbit/s\n0,8000\n500,0\n2000,16000\n3000,0\n", None, None),
        ("ts,bytes,duration_ms\n7,400000,0\n7,100000,500\n8,0,1500\n9,2000000,1000\n", None, None),
        (
            "2024-03-31 01:59:59+01:00 8\n2024-03-31 00:59:59.5Z 0\n2024-03-31T03:00:01+02:00 16\n20240331T010002Z 0",
            None,
            "Mbps",
        ),
        ("0.5,8\n1.5,0\n1,16\n", "periods", "Mbit/s"),
        (
            '[{"duration_ms": 500, "bandwidth_kbps": 8000, "latency_ms": 20},'
            '{"duration_ms": 1500, "bandwidth_kbps": 0}, {"duration_ms": 1000, "bandwidth_kbps": 16000}]',
            None,
            None,
        ),
    ],
)
def test_one_trace_in_many_forms(text, format, unit):
    trace = read(text, format, unit)
    assert [trace.segment(t) for t in (0, 0.5, 2)] == [(1e6, 0.5), (0, 2), (2e6, 3)]


@pytest.mark.parametrize(
    ("text", "format", "unit", "message"),
    [
        ("0 8\n1 8\n", None, None, 'line 1, column 2: "8" has no unit'),
        ("o,8\n1,4\n2,8\n", None, "Mbps", 'line 1, column 1: "o" is not a time'),
        ("0,0\n1,0\n2,8\n", None, "Mbps", "0 throughout"),
        ("0,8\n", None, "Mbps", "lasts no time"),
        ("0,8\n2,8\n1,8\n", None, "Mbps", "line 3: .*does not come after"),
        ("1,8\n1,4\n2,8\n", None, "Mbps", '"periods" if it holds durations'),
        ("0,1,8\n1,1,8\n", None, "Mbps", "more than two columns"),
        ("time,uplink,downlink\n0,1,8\n1,1,8\n", None, "Mbps", "unclear which"),
        ("time,rate_MBPS\n0,8\n1,8\n", None, None, "bits or bytes"),
        ("time,rate\n0,\n1,\n", None, None, "rate is blank"),
        ("1700000000000,8\n1700000001000,8\n", None, "Mbps", "too large to be seconds"),
        ("time,Speed,RSRP\n0,8,1\n1,8,1\n", None, "Mbps", "unclear which.*columns"),
        ("time,bytes\n0,8\n1,8\n", None, None, "bytes need the duration"),
        ("2024-03-09T10:00Z,8\n2024-03-09T10:01,8\n", None, "Mbps", "time zone"),
        ('{"intervals": [], "error": "unable to connect"}', None, None, "unable to connect"),
        ("5\n3\n", None, None, "line 2: 3 comes after 5"),
        ("1.5\n", None, None, "not a whole number"),
        ("3\n5\n", None, "Mbps", "takes no unit"),
        ("rate\n3\n5\n", None, None, "half of a table"),
        ("0 8\n1 8\n", "mahimahi", None, "line 1: .*not a whole number"),
        ('[{"duration": 500, "rate_kbps": 8}]', None, None, '"duration" has no unit'),
        ("1\n", "mahi-mahi", None, 'Did you mean "mahimahi"'),
    ],
)
def test_an_unclear_trace_names_the_cause(text, format, unit, message):
    with pytest.raises(InputError, match=message):
        read(text, format, unit)


@pytest.mark.parametrize(
    ("name", "unit", "mbit_s"),
    [
        ("mahimahi_ATT-LTE-driving-2016.up", None, 1.910),
        ("sabre_4G_report_bus_0001.json", None, 27.597),
        ("hsdpa_norway_bus_1.txt", "Mbit/s", 2.953),
        ("fcc_797466_amazon_part1.log", "Mbit/s", 1.168),
    ],
)
def test_published_traces_load_unedited(reference, name, unit, mbit_s):
    trace = (
        TraceSpec.parse({"trace": InputFile.read(reference / "networks" / name), "unit": unit}).reading("uplink").trace
    )
    assert trace.mean * 8 / 1e6 == approx(mbit_s, abs=5e-4)
    if name.startswith("mahimahi"):
        assert trace.finish(0, 1.5e6) == approx(2.07, abs=0.005)


@pytest.mark.parametrize(
    ("title", "period"), [("Times in ms", 2), ("# time (ms) on the bus", 2), ("Bus 7, latency (ms) left out", 2000)]
)
def test_a_title_may_give_the_unit_of_the_times(title, period):
    assert read(f"{title}\ntime,rate\n0,8\n1000,4\n2000,4\n", unit="Mbit/s").period_s == period


@pytest.mark.parametrize("unit", [{"unit": "Mbit/s"}, {"units": {"rate": "Mbit/s"}}], ids=["unit", "units"])
@pytest.mark.parametrize(
    ("text", "code", "named"),
    [
        ("0,8\n100,4\n200,4\n", "file-bare-times", 'time_unit = "ms"'),
        ("0,8\n99,4\n198,4\n", None, ""),
        ("time_s,rate\n0,8\n100,4\n200,4\n", None, ""),
        ("45360.5,8\n45360.5001,4\n", "file-serial-dates", 'time_unit = "d"'),
        ("45360.5,8\n45360.52,4\n", "file-bare-times", 'time_unit = "d"'),
        ("0,8\n1,\n2,8\n", "file-blank-rate", "line 2"),
        ("0,8\n1,8\n2,8\n3,1\n60,8\n61,8\n", "file-pause", "line 4 and line 5"),
        ("0,8\n1,3\n60,8\n", None, ""),
        ("time,rate\n0,8\n0,3\n1,4\n", "file-repeated-time", "1 row"),
        ("time,rate\n0,8\n1,8\n1,3\n2,3\n", None, ""),
        ("time,DL_bitrate\n0,8\n1,4\n", "file-other-direction", '"DL_bitrate"'),
        ("time,upload\n0,8\n1,4\n", None, ""),
        ("time,rate_kbps\n0,8\n1,8\n", "file-unit-overridden", '"rate_kbps"'),
        ("time,Speed (km/h)\n0,8\n1,8\n", "file-not-a-rate", '"Speed (km/h)"'),
        ("time,rtt_ms\n0,8\n1,8\n", "file-not-a-rate", '"rtt_ms"'),
    ],
)
def test_what_is_not_certain_is_warned_of(text, code, named, unit):
    warnings = reading(text, **unit).warnings
    assert [(note.code, named in note.text) for note in warnings] == ([(code, True)] if code else [])


@pytest.mark.parametrize("unit", [{"time_unit": "ms"}, {"units": {"time": "ms"}}], ids=["time_unit", "units"])
@pytest.mark.parametrize("text", ["time,rate_mbps\n0,8\n500,8\n", "duration,rate_mbps\n500,8\n", "250\n500\n"])
def test_the_unit_of_time_is_that_of_times_and_durations_alike(text, unit):
    assert reading(text, **unit).trace.period_s == 0.5


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"unit": "Mbps", "units": {"rate": "Mbps"}}, "unit: units gives this too"),
        ({"time_unit": "s", "units": {"time": "s"}}, "time_unit: units gives this too"),
        ({"time_unit": "s", "units": {"duration": "s"}}, "a unit is given for the time"),
        ({"unit": "ms"}, "^unit: .*not a clear unit"),
    ],
)
def test_a_unit_is_given_once_and_fits_its_key(keys, message):
    with pytest.raises(InputError, match=message):
        reading("duration,rate\n1,8\n", **keys)

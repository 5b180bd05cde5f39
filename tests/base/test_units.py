import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpfl_sim import InputError
from mpfl_sim.base.units import BitRate, Bytes, Seconds


@pytest.mark.parametrize(
    ("kind", "texts", "value"),
    [
        (Seconds, ["20ms", " 20 ms ", "20\xa0ms", "20\u202fms", "2e-2 s", ".02 s", "20_000 us", "20000 µs"], 0.02),
        (Seconds, ["1.5 h", "90 min", "0.0625 d", "5.4e9 μs"], 5400),
        (Seconds, [0, 0.0, "0", "0 ms"], 0),
        (BitRate, ["80 Mbit/s", "80 Mb/s", "80Mbps", "80 mbps", "10 MB/s", "10 MBps", "80 Mbit / s"], 8e7),
        (Bytes, ["2 KiB", "2.048 kB", "16384 bit"], 2048),
    ],
)
def test_spellings(kind, texts, value):
    assert {kind.parse(text) for text in texts} == {value}


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (Seconds, [20, "20", "1,5 ms", "1 000 ms", "10³ ms", "10^3 ms", "1.2.3 s", "5 m", "5 Ms", "1 min 30 s"]),
        (Seconds, ["-1 ms", "−1 ms", "nan ms", "inf s", float("nan"), "1e999 s", "1e-99 s", "", True, "5 MB"]),
        (BitRate, ["100 mb/s", "100 MBPS", "100 M", "100 MB", "100 Mbit", "1,000 kbit/s"]),
        (Bytes, ["1 Mb", "1 kb", "1 MB/s"]),
    ],
)
def test_what_could_be_misread_is_refused(kind, texts):
    for text in texts:
        with pytest.raises(InputError):
            kind.parse(text)


@given(st.sampled_from([Seconds, Bytes, BitRate]), st.floats(1e-15, 1e18))
def test_text_reads_back_to_the_same_float(kind, value):
    assert kind.parse(str(kind(value))) == value


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (0.0123456, "12.3 ms"),
        (0.9999, "1 s"),
        (59.99, "1 min"),
        (875, "14 min 35 s"),
        (3599.9, "1 h"),
        (90_000, "1 d 1 h"),
    ],
)
def test_durations_for_people(seconds, text):
    assert Seconds(seconds).human() == text

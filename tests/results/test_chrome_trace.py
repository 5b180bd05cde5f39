"""The spans as Perfetto reads them."""

from collections import defaultdict
from itertools import pairwise

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpfl_sim.results.chrome_trace import chrome_trace


@given(st.lists(st.floats(0, 1e5), min_size=2, max_size=30, unique=True))
def test_spans_that_touch_still_touch_as_perfetto_reads_them(instants):
    rows = [(0, "compute", 0, start, end) for start, end in pairwise(sorted(instants))]
    spans = pd.DataFrame(rows, columns=["round", "kind", "player", "start_s", "end_s"])
    events = [event for event in chrome_trace(spans, pd.DataFrame({"name": ["a"]}))["traceEvents"] if "ts" in event]
    nanoseconds = [(int(event["ts"] * 1000.0), int(event["dur"] * 1000.0)) for event in events]
    assert all(start + length == later for (start, length), (later, _) in pairwise(nanoseconds))
    assert [start for start, _ in nanoseconds] == pytest.approx(spans["start_s"] * 1e9, abs=63, rel=0)


@given(st.lists(st.tuples(st.integers(0, 1), st.integers(0, 20), st.integers(1, 9)), min_size=1, max_size=30))
def test_overlapping_transfers_take_as_few_threads_as_they_can(drawn):
    rows = [(0, "send", player, "server", start, start + length, 1.0) for player, start, length in drawn]
    spans = pd.DataFrame(rows, columns=["round", "kind", "player", "peer", "start_s", "end_s", "bytes"])
    threads = defaultdict(list)
    for event in chrome_trace(spans, pd.DataFrame({"name": ["a", "b"]}))["traceEvents"]:
        if event["ph"] == "X":
            threads[event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    assert sum(map(len, threads.values())) == len(drawn)
    assert all(first[1] <= second[0] for own in threads.values() for first, second in pairwise(sorted(own)))
    at_once = [[sum(p == player and a <= t < a + n for p, a, n in drawn) for t in range(30)] for player in (0, 1)]
    assert len(threads) == sum(map(max, at_once))

"""The rate that iperf3's tests show a link to have, and where they measured something else."""

from collections.abc import Iterator
from statistics import median
from typing import NamedTuple

from mpfl_sim.base.errors import InputError, counted, listed, quoted
from mpfl_sim.base.notes import Note
from mpfl_sim.base.units import BitRate, Bytes, Seconds
from mpfl_sim.inputs.iperf3_output import Flow, Output
from mpfl_sim.inputs.json_text import Record

_NEARLY_ALL = 0.95
_USUAL_WINDOW_BYTES = 2e6  # Linux's default buffers let a flow have 2 to 4 MB under way


class Measured(NamedTuple):
    periods: list[Record]
    note: str
    warnings: list[Note]


def measured_links(output: Output) -> dict[str, Measured]:
    """For "uplink", "downlink" or both: the tests in that direction, one after another."""
    failure = f" iperf3 reported {quoted(output.errors[0])}." if output.errors else ""
    if not output.flows:
        raise InputError(f"this output of iperf3 has no intervals.{failure} Run it again, with --json.")
    reports: dict[str, dict[str, list[Flow]]] = {}
    for flow in output.flows:
        reports.setdefault(flow.link, {}).setdefault(repr(flow.test), []).append(flow)
    links = {}
    for link, tests in reports.items():
        periods, warnings = [], [Note("file-cut-short", f"A test may be cut short:{failure}")] if failure else []
        for sides in tests.values():
            # The receiver's report is the better one. A stream of events may be followed by the same as one document.
            best = {repr(flow.periods): flow for flow in sides if flow.sent == all(side.sent for side in sides)}
            for flow in best.values():
                arrived, doubts = _arrived(flow)
                periods += arrived
                warnings += [*doubts, *_other_limits(flow if len(best) > 1 else sides[0], arrived)]
        if len(hosts := dict.fromkeys(sides[0].host for sides in tests.values() if sides[0].host)) > 1:
            text = f"The tests with {listed(hosts)} are joined into one trace. Keep those of one path."
            warnings.append(Note("file-several-hosts", text))
        note = f"This is iperf3's {link.replace('link', 'load')}, of {counted(len(tests), 'test')}, less any --omit."
        links[link] = Measured(periods, note, list({doubt.code: doubt for doubt in warnings}.values()))
    return links


def _rate(period: Record) -> float:
    try:
        if "bits_per_second" in period:
            return float(period["bits_per_second"])
        return 8 * period["bytes"] / period["duration_s"] if period["duration_s"] else 0.0
    except (KeyError, TypeError, ValueError):
        raise InputError("an interval has no rate. Give the output of iperf3 --json, unedited.") from None


def _mean(periods: list[Record]) -> float:
    seconds = sum(period["duration_s"] for period in periods)
    return sum(_rate(period) * period["duration_s"] for period in periods) / seconds if seconds else 0.0


def _arrived(flow: Flow) -> tuple[list[Record], list[Note]]:
    """A sender counts what it hands to its socket, even if that is then lost or left in a buffer."""
    if not flow.sent or not (sent := _mean(flow.periods)):
        return flow.periods, []
    remedy = "Give the receiver's output, or run the client with --get-server-output."
    if flow.udp and flow.arrived_bps is None and flow.lost is None:
        text = f"This UDP test shows what was sent, and not what arrived, so the rate may be far too high. {remedy}"
        return flow.periods, [Note("file-sender-only", text)]
    share = flow.arrived_bps / sent if flow.arrived_bps else 1 - (flow.lost or 0)
    if share >= (1 if flow.udp else _NEARLY_ALL):
        return flow.periods, []
    periods = [
        period | {key: share * period[key] for key in ("bytes", "bits_per_second") if key in period}
        for period in flow.periods
    ]
    text = (
        f"Of the {BitRate(sent).human()} sent, {BitRate(share * sent).human()} arrived. Each of the sender's "
        f"intervals is scaled to that, so the changes over time are not the link's. {remedy}"
    )
    return periods, [Note("file-sender-scaled", text)] if share < _NEARLY_ALL else []


def _other_limits(flow: Flow, arrived: list[Record]) -> Iterator[Note]:
    mean = _mean(arrived)
    if flow.target_bps is None:
        paced = flow.udp and flow.lost is not None and flow.lost < 0.01
    else:
        paced = 0 < _NEARLY_ALL * flow.target_bps <= mean
    if paced:
        text = f"The test kept up with its own --bitrate, at {BitRate(mean).human()}, so the link may be faster."
        yield Note("file-paced-test", f"{text} Test with a higher one.")
        return
    rate = median(map(_rate, arrived)) / flow.streams
    if (under_way := rate * flow.rtt_s / 8) >= min(_USUAL_WINDOW_BYTES, 0.8 * flow.window_bytes):
        yield Note(
            "file-window-limited",
            f"A flow's {BitRate(rate).human()} at {Seconds(flow.rtt_s).human()} is {Bytes(under_way).human()} a round "
            "trip, so the test may have measured TCP's window, and the link be faster. Test with more flows (-P).",
        )

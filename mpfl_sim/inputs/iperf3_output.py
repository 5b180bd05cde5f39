"""What iperf3 prints, on either side of a test: JSON, a stream of JSON events, or text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf, isclose
from statistics import median
from typing import Any

from mpfl_sim.base.errors import InputError
from mpfl_sim.inputs.json_text import Pairs, Record, read_documents

_JSON = re.compile(r'"(test_start"\s*:|intervals"\s*:\s*\[\s*(\]|\{\s*"(streams|sum))|event"\s*:\s*"interval")')
_OPENING = re.compile(r"(?:[^\n]*+\n)*?[ \t]*+(?:\{|\[(?=\s*\{))")  # warnings may lie between the documents
_EVENTS = ("start", "interval", "end", "error", "server_output_json", "server_output_text")
_INTERVAL = re.compile(
    r"\[ *(?P<id>\d+|SUM)\](?:\[(?P<role>[TR]X-[CS])\])?\s+(?P<start>\d+[.,]\d+)- *(?P<end>\d+[.,]\d+)\s+sec\s+"
    r"[\d.,]+ \w?Bytes\s+(?P<rate>\d+(?:[.,]\d+)?) (?P<prefix>[KMGT]?)(?P<unit>bits|Bytes)/sec(?P<rest>.*)"
)
_GREETING = re.compile(r"(Connecting to host|Accepted connection from) ([^\s,]+)")
_BACK = "_bidir_reverse"


@dataclass
class Flow:
    """One direction of one test, as one side saw it. The client stands for the player."""

    link: str  # "uplink" is from the client to the server
    periods: list[Record]  # each with duration_s, and bits_per_second or bytes
    test: object  # the same in each report of a test
    sent: bool  # whether the periods count what was sent, and not what arrived
    udp: bool
    host: str = ""  # at the other end
    arrived_bps: float | None = None  # by the receiver's summary
    lost: float | None = None  # the share of the datagrams
    target_bps: float | None = None  # of all the streams
    streams: int = 1
    rtt_s: float = 0.0  # the least, or 0 if unknown
    window_bytes: float = inf  # the most that the receiver allowed a stream


@dataclass
class Output:
    flows: list[Flow] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)


def read_output(text: str) -> Output | None:
    """None for a text that is not iperf3's."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if _JSON.search(text) and (documents := read_documents(text, _OPENING, _both_sums)):
        try:
            runs = _runs(list(documents.values()))
            flows = [flow for number, run in enumerate(runs) for flow in _json_flows(run, number)]
            return Output(flows, [str(run["error"]) for run in runs if "error" in run])
        except (LookupError, TypeError, AttributeError, ValueError, ZeroDivisionError):
            raise InputError("this is not JSON as iperf3 writes it. Give the output of --json, unedited.") from None
    if not (_INTERVAL.search(text) or _GREETING.match(text)):
        return None
    if "connected with" in text:
        raise InputError("this is the text of iperf 2. Run iperf3 with --json, or give a table of times and rates.")
    return Output(list(_text_flows(text)), re.findall(r"iperf3: ((?:error|interrupt).*\S)", text))


def _both_sums(pairs: Pairs) -> Record:
    """Before 3.11, the sums of --bidir's second direction had the same keys as those of its first."""
    table: Record = {}
    for key, value in pairs:
        table[key + _BACK if key in table else key] = value
    return table


def _runs(documents: list[Any]) -> list[Record]:
    """Each in the form of --json."""
    runs: list[Record] = []
    for document in (each for item in documents for each in (item if isinstance(item, list) else [item])):
        event = document.get("event")
        if event is None:
            runs.append(document)
            continue
        if event not in _EVENTS:
            raise LookupError(event)
        if event == "start" or not runs:
            runs.append({"intervals": []})
        if event == "interval":
            runs[-1]["intervals"].append(document["data"])
        else:
            runs[-1][event] = document["data"]
    return runs


def _json_flows(run: Record, number: int) -> Iterator[Flow]:
    start, end, intervals = run.get("start", {}), run.get("end", {}), run.get("intervals", [])
    settings, served = start.get("test_start", {}), "accepted_connection" in start
    senders = list(dict.fromkeys(each.get("sender") for part in intervals[:1] for each in part.get("streams", ())))
    both = len(senders) > 1 or any(f"sum{_BACK}" in part for part in intervals[:1])
    for link in ("uplink", "downlink") if both else ("downlink" if settings.get("reverse") else "uplink",):
        back, sent = _BACK if both and link == "downlink" else "", (link == "uplink") != served
        if len(senders) == 1 and senders[0] is not None:
            sent = bool(senders[0])
        elif len(senders) > 1 and not served:  # the client's own streams come first
            sent = bool(senders[link == "downlink"])
        own = [[each for each in part.get("streams", ()) if each.get("sender", sent) == sent] for part in intervals]
        sums = [
            _sum(streams) if streams and (both or "sum" not in part) else part[f"sum{back}"]
            for part, streams in zip(intervals, own, strict=True)
        ]
        if not (periods := [_period(each) for each in sums if not each.get("omitted")]):
            continue
        count, target = max(len(own[0]), 1), settings.get("target_bitrate", start.get("target_bitrate"))
        totals = [each.get("sender", {}) for each in end.get("streams", ())] if sent else []
        rtts = [each.get("rtt") for streams in own for each in streams]
        rtts += [each.get("min_rtt") or each.get("mean_rtt") for each in totals]
        windows = [each["snd_wnd"] for streams in own for each in streams if each.get("snd_wnd")]
        lost = end.get(f"sum{back}", {}).get("lost_percent")
        yield Flow(
            link,
            periods,
            start.get("cookie", number),
            sent,
            udp=settings.get("protocol") == "UDP" or "packets" in periods[0],
            host=str(start.get("accepted_connection", start.get("connecting_to", {})).get("host", "")),
            arrived_bps=float(end.get(f"sum_received{back}", {}).get("bits_per_second") or 0) or None,
            lost=None if lost is None or (served and sent) else float(lost) / 100,  # a server is not told
            target_bps=None if target is None else float(target) * count,
            streams=count,
            rtt_s=min(filter(None, rtts), default=0) / 1e6,
            window_bytes=float(median(windows or [inf])),
        )
    remote = [*_json_flows(run["server_output_json"], number)] if "server_output_json" in run else []
    for flow in (*remote, *_text_flows(run.get("server_output_text", ""))):
        flow.test = start.get("cookie", number)
        yield flow


def _sum(streams: list[Record]) -> Record:
    loads = (key for key in ("bytes", "bits_per_second") if key in streams[0])
    return streams[0] | {key: sum(each[key] for each in streams) for key in loads}


def _period(interval: Record) -> Record:
    start, end = interval.get("start", 0), interval.get("end", 0)
    seconds = float(interval["seconds"] if "seconds" in interval else end - start)
    # The interval in which --omit ends may begin before 0, and is given without the sign. Its bytes count from 0.
    if start > 0.1 * end > 0 and isclose(seconds, start + end, rel_tol=0.01):
        interval, seconds = interval | {"bits_per_second": 8 * interval["bytes"] / end}, end
    return interval | {"duration_s": seconds}


def _text_flows(text: str) -> Iterator[Flow]:
    before, *rest = _GREETING.split(text)
    reports, test = [("", "", before), *zip(rest[::3], rest[1::3], rest[2::3], strict=True)], 0
    for greeting, host, body in reports:
        served = greeting.startswith("Accepted")
        test += not (served and "Server output:" in before)
        before, roles = body, dict[str | None, list[re.Match[str]]]()
        for line in _INTERVAL.finditer(body):
            roles.setdefault(line["role"], []).append(line)
        for role, lines in roles.items():
            streams = len({line["id"] for line in lines} - {"SUM"}) or 1
            lines = [line for line in lines if line["id"] == "SUM"] or lines
            if flow := _text_flow(lines, role, served, "Reverse mode" in body):
                flow.test, flow.host, flow.streams = test, host, streams
                yield flow


def _text_flow(lines: list[re.Match[str]], role: str | None, served: bool, reverse: bool) -> Flow | None:
    periods: list[Record] = []
    totals, rest = {}, ""
    for line in lines:
        start, end, rate = (float(line[key].replace(",", ".")) for key in ("start", "end", "rate"))
        power = " KMGT".index(line["prefix"] or " ")
        rate *= 1000**power if line["unit"] == "bits" else 8 * 1024**power
        if side := re.search("sender|receiver", line["rest"]):
            totals[side[0]] = rate
        elif periods and not start and end > 1.5 * periods[0]["duration_s"]:  # an older version's summary
            totals["sender"] = rate
        elif "omitted" not in line["rest"] and end > start:
            cut = not periods and start > 0 and "omitted" in rest  # as in `_period`
            seconds, rate = (end, rate * (start + end) / end) if cut else (round(end - start, 6), rate)
            periods.append({"duration_s": seconds, "bits_per_second": rate})
            rest = line["rest"].strip()
        elif not periods:
            rest = line["rest"].strip()
    if not periods:
        return None
    if role:
        sent, served = role.startswith("TX"), role.endswith("S")
    elif served:  # only a sender counts retransmissions, and only a receiver has jitter
        sent = " ms" not in rest and (bool(rest) or (bool(totals.get("sender")) and not totals.get("receiver")))
    else:
        sent = not reverse
    losses = re.findall(r"(\d+)/ *(\d+) +\(", lines[-1]["rest"]) if totals and not (served and sent) else []
    return Flow(
        "uplink" if sent != served else "downlink",
        periods,
        None,
        sent,
        udp=any(" ms " in line["rest"] for line in lines) or (sent and "Datagrams" in lines[0].string),
        arrived_bps=totals.get("receiver") or None,
        lost=next((int(lost) / int(total) for lost, total in losses if int(total)), None),
    )

"""A run's summary in sentences, with the answer first."""

import math
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any

from mpfl_sim.base.errors import counted, name_players, printable, quoted
from mpfl_sim.base.scores import TEST_ERROR, TEST_LOSS, goal_text, is_score, value_text
from mpfl_sim.base.units import Bytes, Seconds, short
from mpfl_sim.network.transports import TRANSPORTS

_NOTABLE_SLOWDOWN = 1.1

_SCORES = {
    TEST_ERROR: "the share of all test rows that their own player's model gets wrong",
    TEST_LOSS: "the mean loss on all test rows, each by its own player's model",
}


def duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else Seconds(seconds).human()


def exact_duration(seconds: float, digits: int = 12) -> str:
    rest, parts = Decimal(f"{seconds:.{digits}g}"), []
    if rest < 60:
        return str(Seconds(rest))
    for unit in ("d", "h", "min"):
        whole, rest = divmod(rest, Seconds.units[unit])
        parts += [f"{int(whole):,} {unit}"] * bool(whole)
    return " ".join(parts + [f"{rest.normalize():f} s"] * bool(rest))


def duration_beside(seconds: float, others: Iterable[float | None]) -> str:
    """With more digits, where it would otherwise read like one of the others that it differs from."""
    rivals = [other for other in others if other and math.isfinite(other) and duration(other) == duration(seconds)]
    if not (rivals := [other for other in rivals if not math.isclose(other, seconds)]):
        return duration(seconds)
    digits = max(4, len(f"{seconds:.0f}"))
    while exact_duration(seconds, digits) in (exact_duration(other, digits) for other in rivals):
        digits += 1
    return exact_duration(seconds, digits)


def amount(money: float, currency: str | None) -> str:
    return f"{short(money)} {printable(currency or 'in money')}"


def interval_text(interval: Sequence[float | None] | None) -> str:
    low, high = interval or (None, None)
    if low is None or high is None:
        return f" (95%: {duration(low)} or more)" if low else f" (95%: {duration(high)} or less)" if high else ""
    return f" (95%: {duration(low)} to {duration(high)})"


def percentile_name(percent: float) -> str:
    suffix = "th" if percent % 1 or 10 < percent < 14 else {1: "st", 2: "nd", 3: "rd"}.get(int(percent) % 10, "th")
    return "median" if percent == 50 else f"{percent:g}{suffix} percentile"


def _answer_time(summary: dict[str, Any], end: str) -> str:
    time, percent = duration(summary[f"time_to_{end}_s"]), summary["percentile"]
    if summary["own_timelines"] and summary["trials"] > 1 and percent:
        time += f" at the {percentile_name(percent)}"
    sure = not summary["random"] or (end == "finish" and not summary["own_timelines"])
    return time if sure else time + interval_text(summary[f"time_to_{end}_ci_s"])


def headline(summary: dict[str, Any]) -> str:
    outcome, epsilon, kind = summary["outcome"], summary["epsilon"], summary.get("error")
    goal = goal_text(kind, epsilon) if epsilon else ""
    if outcome == "reached":
        return (
            f"Reached {goal} after {_answer_time(summary, 'epsilon')}, "
            f"{counted(summary['rounds_to_epsilon'], 'round')}, {Bytes(summary['bytes_to_epsilon']).human()}."
        )
    time = duration(summary["time_s"]) if summary["time_to_finish_s"] is None else _answer_time(summary, "finish")
    spent = f"{time}, {counted(summary['rounds'], 'round')}, {Bytes(summary['bytes_total']).human()}"
    if outcome == "diverged":
        return f"Diverged after {spent}."
    level = summary["error_level"] or summary["final_error"]
    error = value_text(kind, level)
    subject, value = ("it", error) if is_score(kind) else ("the error", short(level))
    if outcome == "stalled":
        return f"Stalled after {spent}, at {error}."
    if outcome != "budget":
        cause = f"noise holds {subject} at" if outcome == "noise-floor" else f"{subject} settled at"
        return f"Did not reach {goal}: {cause} {value} (ran {spent})."
    if summary["interrupted"]:
        return f"Interrupted after {spent}, at {error}."
    if not goal:
        return f"Ran {spent}, to {error}."
    return f"Did not reach {goal} in {spent}: {subject} is {'at ' if is_score(kind) else ''}{value}."


def error_meaning(summary: dict[str, Any]) -> str:
    draws, what = (
        (summary["draws"], "draws of the noise")
        if summary["own_timelines"] and summary["percentile"]
        else (summary["trials"], "trials")
    )
    mean = f", averaged over {draws:,} {what}" if draws > 1 else ""
    if is_score(kind := summary["error"]):
        return f"Error is {_SCORES.get(kind) or 'the measure ' + quoted(kind) + ' of the game'}{mean}."
    if summary["error"] == "residual":
        return f"Error is the squared residual, ‖x − Π(x − F(x))‖², over its value at the start{mean}."
    letter, target = ("x", "the equilibrium") if summary["target"] == "equilibrium" else ("w", "FedAvg's own target")
    formula = f"‖{letter} − {letter}*‖²"
    if summary["error"] == "relative":
        formula += f" / ‖{letter}⁰ − {letter}*‖²"
    return f"Error is the {summary['error']} squared distance from {target}, {formula}{mean}."


def details(summary: dict[str, Any]) -> list[str]:
    """What follows the headline and the advice, warnings apart."""
    lines = [_spread(summary), error_meaning(summary), _metrics(summary)]
    of_noise = summary["noise_factors"] if summary["own_timelines"] else summary["time_to_epsilon_ci_s"]
    if summary["trials"] > 1 and summary["draws"] > 1 and (of_noise or [0, 0])[1] is None:
        key = "draws" if summary["own_timelines"] else "trials"
        lines.append(f"The interval has no upper end, as the error stayed close to ε. Raise {key}, or lower the step.")
    shares = sorted(summary["time_split"].items(), key=lambda item: -item[1])
    if parts := [f"{part} {share:.0%}" for part, share in shares if share >= 0.005]:
        lines.append(f"Time went to: {', '.join(parts)}, along the critical path.")
    lines += [_bottleneck(summary), _transport(summary), _queues(summary)]
    if lost := summary["updates_dropped"]:
        lines.append(
            f"Thrown away: {counted(math.ceil(lost), 'update')} ({lost / (lost + summary['updates']):.0%}), with "
            f"{Bytes(summary['bytes_wasted']).human()} delivered for them and "
            f"{Bytes(summary['bytes_dropped']).human()} of messages cut off."
        )
    if summary["staleness_max"]:
        lines.append(f"Staleness: mean {summary['staleness_mean']:.3g} rounds, at most {summary['staleness_max']:,}.")
    if graph := summary["graph"]:
        lines.append(graph_facts(graph))
    reached = summary["outcome"] == "reached"
    money, energy = (
        summary[key] for key in (("money_to_epsilon", "energy_to_epsilon_j") if reached else ("money", "energy_j"))
    )
    costs = [amount(money, summary["currency"])] if money is not None else []
    costs += [f"{short(energy / 3600)} Wh"] if energy is not None else []
    if costs:
        lines.append(f"Cost{' to ε' if reached else ''}: {', '.join(costs)}.")
    steps = local_work(summary)
    steps += f", extrapolation {summary['extrapolation']:g}" if summary["extrapolation"] else ""
    lines.append(f"Ran {summary['algorithm']} ({design(summary)}), {steps}, step size {step_sizes(summary)}.")
    return [line for line in lines if line]


def local_work(summary: Mapping[str, Any]) -> str:
    if summary["own_steps"]:
        return f"{short(summary['gradients_per_update'] or 0)} gradients an update"
    return f"τ = {summary['local_steps']:,}" if summary["local_steps"] else "τ varies"


def step_sizes(summary: Mapping[str, Any]) -> str:
    """The players' least and largest."""
    least = summary["step_size"]
    return " to ".join(dict.fromkeys(f"{step:.4g}" for step in (least, summary.get("step_size_max") or least)))


def _metrics(summary: dict[str, Any]) -> str:
    kinds = {"test_error": TEST_ERROR, "test_loss": TEST_LOSS} if summary["game"]["kind"] == "data" else {}
    known = {kinds.get(name, name): value for name, value in summary["metrics"].items() if value is not None}
    if summary["error"] in known:
        known[summary["error"]] = summary["final_error"]
    if not known or summary["outcome"] == "diverged":
        return ""
    values = ", ".join(value_text(kind, value) for kind, value in known.items())
    return f"At the end, after {counted(summary['rounds'], 'round')}: {values}."


def _spread(summary: dict[str, Any]) -> str:
    """How one deployment may go."""
    share, median, late = summary["share_reached"], summary["time_p50_s"], summary["time_p95_s"]
    if not summary["own_timelines"] or summary["trials"] < 2 or not (share or median is not None):
        return ""
    facts = [
        f"the {name} is {duration(time)}"
        for name, time in (("median", median), ("95th percentile", late))
        if time is not None
    ]
    if share is not None and share < 1:
        facts.insert(0, f"{math.floor(1000 * share) / 10:g}% reached ε")
    before = " before Ctrl-C" if summary["interrupted"] else ""
    return f"Over {summary['trials']:,} timelines{before}, {' and '.join(facts)}."


def design(summary: dict[str, Any]) -> str:
    """The schedule or the peers' protocol, with overlap or regions."""
    regions = f", {counted(summary['regions'], 'region')}" if summary["regions"] else ""
    return f"{summary['schedule']}{' with overlap' if summary['overlap'] else ''}{regions}"


def graph_facts(graph: dict[str, Any]) -> str:
    gap = "" if graph["spectral_gap"] is None else f", spectral gap {short(graph['spectral_gap'])}"
    return f"Peer graph: {counted(graph['edges'], 'edge')}, diameter {graph['diameter']}{gap}."


def _bottleneck(summary: dict[str, Any]) -> str:
    sentences = []
    if player := summary["bottleneck"]:
        sentences.append(f"Bottleneck: {printable(player['name'])}, last to arrive {player['share']:.0%} of the time.")
        if others := player["close_behind"]:
            sentences.append(f"Speeding it up gains little without {name_players(others)}, about as slow.")
    if (link := summary["busiest_link"]) and (share := link["utilisation"]):  # an unlimited link cannot be busy
        use = "under 0.1%" if share < 0.001 else f"{share:.1%}"
        sentences.append(f"Busiest link: {printable(link['name'])} ({use} used).")
    return " ".join(sentences)


def _transport(summary: dict[str, Any]) -> str:
    if not (name := summary["transport"]):  # an older result does not say
        return ""
    line = f"Transport: {printable(name)}"
    if check := summary["packet_check"]:
        line += f", with {counted(check['rounds'], 'round') if check['rounds'] else 'round 0'} played by packets"
    elif name in TRANSPORTS and TRANSPORTS[name].checked:
        line += ", by its formula"
    if (slowdown := summary["tcp_slowdown"] or 0) > _NOTABLE_SLOWDOWN:
        line += f". TCP makes these rounds {short(slowdown)} times as long as on ideal links"
    return f"{line}."


def _queues(summary: dict[str, Any]) -> str:
    if (dropped := summary["packets_dropped_to_epsilon"]) is None:
        dropped = summary["packets_dropped"]
    if dropped is None:
        return ""
    line = f"Queues dropped {counted(math.ceil(dropped), 'packet') if dropped else 'no packets'}."
    if queue := summary["slowest_queue"]:
        line += (
            f" Slowest queue: {printable(queue['name'])} ({duration(queue['delay_mean_s'])} on average, "
            f"{duration(queue['delay_max_s'])} at most)."
        )
    return line

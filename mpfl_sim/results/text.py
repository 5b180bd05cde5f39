"""A run's summary in sentences, with the answer first."""

import math
from typing import Any

from mpfl_sim.base.errors import counted, name_players, printable
from mpfl_sim.base.units import Bytes, Seconds, short


def duration(seconds: float | None) -> str:
    return "unknown" if seconds is None else Seconds(seconds).human()


def amount(money: float, currency: str | None) -> str:
    return f"{short(money)} {printable(currency or 'in money')}"


def headline(summary: dict[str, Any]) -> str:
    outcome, epsilon = summary["outcome"], summary["epsilon"]
    goal = f"ε = {short(epsilon)}" if epsilon else ""
    if outcome == "reached":
        low, high = summary["time_to_epsilon_ci_s"]
        interval = f" (95%: {duration(low)} to {duration(high)})" if high is not None else ""
        if high is None and low is not None:
            interval = f" (95%: {duration(low)} or more)"
        return (
            f"Reached {goal} after {duration(summary['time_to_epsilon_s'])}{interval if summary['random'] else ''}, "
            f"{counted(summary['rounds_to_epsilon'], 'round')}, {Bytes(summary['bytes_to_epsilon']).human()}."
        )
    spent = (
        f"{duration(summary['time_s'])}, {counted(summary['rounds'], 'round')}, {Bytes(summary['bytes_total']).human()}"
    )
    if outcome == "diverged":
        return f"Diverged after {spent}."
    error = short(summary["error_level"] or summary["final_error"])
    if outcome == "stalled":
        return f"Stalled after {spent}, at an error of {error}."
    if outcome != "budget":
        cause = "noise holds the error at" if outcome == "noise-floor" else "the error settled at"
        return f"Did not reach {goal}: {cause} {error} (ran {spent})."
    if summary["interrupted"]:
        return f"Interrupted after {spent}, at an error of {error}."
    return (
        f"Did not reach {goal} in {spent}: the error is {error}." if goal else f"Ran {spent}, to an error of {error}."
    )


def error_meaning(summary: dict[str, Any]) -> str:
    mean = f", averaged over {summary['trials']:,} trials" if summary["trials"] > 1 else ""
    if summary["error"] == "residual":
        return f"Error is the squared residual, ‖x − Π(x − F(x))‖², over its value at the start{mean}."
    letter, target = ("x", "the equilibrium") if summary["target"] == "equilibrium" else ("w", "FedAvg's own target")
    formula = f"‖{letter} − {letter}*‖²"
    if summary["error"] == "relative":
        formula += f" / ‖{letter}⁰ − {letter}*‖²"
    return f"Error is the {summary['error']} squared distance from {target}, {formula}{mean}."


def details(summary: dict[str, Any]) -> list[str]:
    """What follows the headline and the advice, warnings apart."""
    lines = [error_meaning(summary)]
    if summary["trials"] > 1 and (summary["time_to_epsilon_ci_s"] or [0, 0])[1] is None:
        lines.append("The interval has no upper end, as the error stayed close to ε. Raise trials, or lower the step.")
    shares = sorted(summary["time_split"].items(), key=lambda item: -item[1])
    if parts := [f"{part} {share:.0%}" for part, share in shares if share >= 0.005]:
        lines.append(f"Time went to: {', '.join(parts)}.")
    lines += [_bottleneck(summary), _packets(summary)]
    if summary["trial_crossing_median_s"] is not None and summary["own_timelines"] and summary["trials"] > 1:
        p95 = summary["trial_crossing_p95_s"]
        lines.append(
            f"The trials' own first crossings: median {duration(summary['trial_crossing_median_s'])}, "
            f"95th percentile {'after the run ended' if p95 is None else duration(p95)}."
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
    steps = f"τ = {summary['local_steps']:,}" if summary["local_steps"] else "τ varies"
    steps += f", extrapolation {summary['extrapolation']:g}" if summary["extrapolation"] else ""
    lines.append(f"Ran {summary['algorithm']} ({design(summary)}), {steps}, step size {summary['step_size']:.4g}.")
    return [line for line in lines if line]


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


def _packets(summary: dict[str, Any]) -> str:
    if check := summary["packet_check"]:
        first = "round" if check["rounds"] == 1 else f"{check['rounds']:,} rounds"
        return f"Packet check: packet by packet, the first {first} took {check['ratio']:.2f} times as long."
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

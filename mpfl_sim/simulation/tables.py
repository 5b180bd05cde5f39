"""A finished run's tables. Where the trials have timelines of their own, figures are their means."""

from collections import defaultdict
from math import inf, nan

import numpy as np
import pandas as pd

from mpfl_sim.base.user_code import Mistake
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.history import SPAN_COLUMNS, History, Spans
from mpfl_sim.simulation.ledger import STATES, Accounts


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1)


def history_table(history: History) -> pd.DataFrame:
    table = pd.DataFrame(history.columns())
    sizes = table["bytes_total"]
    return table.astype({"bytes_total": int}) if ((sizes % 1 == 0) & (sizes < 2**63)).all() else table


def by_channel(run: Run, accounts: Accounts, what: str = "bytes") -> dict[tuple[int, int], float]:
    """The messages' "bytes" or "seconds", from each node to each other."""
    replicas, carried = run.timing.replicas, accounts.carried[what].tolist()
    sizes = {(channel.source, channel.target): 0.0 for replica in replicas for channel in replica.network.channels}
    for (_, source, target, _), size in zip(run.timing.timeline.routes, carried, strict=False):
        sizes[source, target] += size
    return {pair: size / len(replicas) for pair, size in sizes.items()}


def bytes_by_node(run: Run, accounts: Accounts) -> tuple[np.ndarray, np.ndarray]:
    """Sent and received."""
    sent, received = np.zeros((2, len(run.model.deployment.sites)))
    for (source, target), size in by_channel(run, accounts).items():
        sent[source] += size
        received[target] += size
    return sent, received


def _spent(run: Run, accounts: Accounts, until: str) -> dict[str, np.ndarray]:
    count, (sent, received) = run.model.game.players, bytes_by_node(run, accounts)
    seconds = dict(zip(STATES, accounts.seconds.T, strict=True))
    seconds["wait"] = seconds["wait"] + seconds.pop("offline")
    columns = {f"{state}{until}_s": column for state, column in seconds.items()}
    return columns | {f"bytes_up{until}": sent[:count], f"bytes_down{until}": received[:count]}


def _final_costs(run: Run) -> list[float]:
    game, actions = run.model.game, run.replay.actions()
    try:
        with np.errstate(all="ignore"):
            return [float(np.mean([game.cost(player, joint) for joint in actions])) for player in range(game.players)]
    except Mistake as mistake:
        mistake.when(f"round {run.rounds:,.0f}")
        raise


def players_table(run: Run) -> pd.DataFrame:
    model, count, whole = run.model, run.model.game.players, run.final
    names = [name or f"player {player}" for player, name in enumerate(model.deployment.fleet.values["name"])]
    regions = [None if parent == count else model.layout.node_name(parent) for parent in model.deployment.first.parents]
    to_epsilon = _spent(run, run.explained, "_to_epsilon") | {"last_share_to_epsilon": _shares(run.explained.held)}
    return pd.DataFrame(
        {"player": range(count), "name": names}
        | ({"site": model.deployment.sites[:count]} if model.deployment.sites[0] else {})
        | ({"region": regions} if model.deployment.regions else {})
        | _spent(run, whole, "")
        | {"updates": whole.updates, "update_share": _shares(whole.updates), "last_share": _shares(whole.held)}
        | {"local_steps": model.local_steps, "step_size": model.step_sizes}
        | (to_epsilon if run.reached else dict.fromkeys(to_epsilon, nan))
        | ({"final_cost": _final_costs(run)} if model.game.has_costs else {})
    )


def trials_table(run: Run) -> pd.DataFrame:
    block, crossings = len(run.model.replicas[0]), run.rule.own_rounds
    return pd.DataFrame(
        {"trial": range(run.model.trials)}
        | {"crossing_round": crossings if np.isnan(crossings).any() else crossings.astype(int)}
        | {"crossing_time_s": run.rule.own_times, "rounds": run.final.replicas["round"].clip(0).repeat(block)}
        | {"time_s": run.final.times.repeat(block), "final_error": run.errors}
    )


def link_loads(run: Run, accounts: Accounts) -> tuple[np.ndarray, np.ndarray]:
    """Each link's payload and utilisation. A rerouted message counts on its last route."""
    replicas = run.timing.replicas
    own: dict[tuple[int, int], float] = defaultdict(float)
    for (replica, _, _, links), size in zip(
        run.timing.timeline.routes, accounts.carried["bytes"].tolist(), strict=False
    ):
        for link in links:
            own[replica, link] += size
    loads, busy = np.zeros((2, len(replicas[0].network.conditions.nominal)))
    for (replica, link), size in own.items():
        loads[link] += size / len(replicas)
        if room := size and replicas[replica].network.conditions.could_carry(link, accounts.times[replica]):
            busy[link] += min(size / room, 1) / len(replicas)
    return loads, busy


def _queues(accounts: Accounts, links: list[int], until: str) -> pd.DataFrame:
    """A row for each of these links."""
    queues = pd.DataFrame(accounts.queues).reindex(links, fill_value=0.0).reset_index(drop=True)
    return pd.DataFrame(
        {
            f"packets_dropped{until}": queues["dropped"] / len(accounts.replicas),
            f"queue_delay_mean{until}_s": queues["waited"] / queues["passed"].clip(lower=1),
            f"queue_delay_max{until}_s": queues["longest_wait"],
        }
    )


def links_table(run: Run) -> pd.DataFrame:
    """Access links, the links between sites, and the edges of a peer graph. Each direction has a row."""
    layout, rows, shown = run.model.layout, [], []
    figures = np.array([*link_loads(run, run.final), *link_loads(run, run.explained)]).T.tolist()
    for link, (rate, (size, *others)) in enumerate(zip(layout.rates, figures, strict=True)):
        kind = "core" if layout.owner(link) is None else "access"
        if size or kind == "access" or isinstance(layout.core, RoutedCore):
            rows.append((layout.link_name(link), kind, *layout.ends(link), size, 8 * rate, *others))
            shown.append(link)
    if layout.server is None:
        early = by_channel(run, run.explained)
        for pair, size in by_channel(run, run.final).items():
            ends = list(map(layout.node_name, pair))
            rows.append((" → ".join(ends), "peer", *ends, size, nan, nan, early[pair], nan))
    to_epsilon = ["bytes_to_epsilon", "utilisation_to_epsilon"]
    table = pd.DataFrame(
        rows, columns=["link", "kind", "source", "target", "bytes", "capacity_bps", "utilisation", *to_epsilon]
    ).replace({"capacity_bps": inf}, nan)
    if layout.transport.packets:
        table = table.join([_queues(run.final, shown, ""), _queues(run.explained, shown, "_to_epsilon")])
    return table if run.reached else table.assign(**{name: nan for name in table if "_to_epsilon" in name})


def sites_table(run: Run) -> pd.DataFrame | None:
    core = run.model.deployment.core
    if not isinstance(core, RoutedCore):
        return None
    rows = [(site, *(place or (nan, nan))) for site, place in core.backbone.topology.sites.items()]
    return pd.DataFrame(rows, columns=["site", "latitude", "longitude"])


def forecast_table(run: Run) -> pd.DataFrame | None:
    curve = run.rule.prediction and run.rule.prediction.curve(int(run.rounds))
    return curve and pd.DataFrame(dict(zip(("round", "error"), curve, strict=True)))


def spans_table(run: Run, spans: Spans) -> pd.DataFrame | None:
    """Those of trial 0. A regional server's have its name in `region`, and no `player`."""
    if not run.model.scenario.output.spans:
        return None
    table, layout = pd.DataFrame(spans.rows, columns=list(SPAN_COLUMNS)), run.model.layout
    if not run.model.deployment.regions:
        return table
    names = table["player"].map({node: name for name, node in layout.hosts.items()})
    return table.assign(player=table["player"].where(names.isna()), region=names)

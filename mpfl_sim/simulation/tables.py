"""A finished run's tables. Where the trials have timelines of their own, figures are their means."""

from math import inf, nan
from typing import Any

import numpy as np
import pandas as pd

from mpfl_sim.base.user_code import Mistake
from mpfl_sim.learning.forecast import Forecast
from mpfl_sim.network.layout import RoutedCore
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.history import SPAN_COLUMNS
from mpfl_sim.simulation.ledger import STATES
from mpfl_sim.simulation.record import Record, Spent
from mpfl_sim.simulation.usage import Usage


def _shares(values: np.ndarray) -> np.ndarray:
    return values / (values.sum() or 1)


def _whole_numbers(column: pd.Series) -> pd.Series:
    return column.astype(int) if ((column % 1 == 0) & (column < 2**63)).all() else column


def history_table(model: Model, record: Record) -> pd.DataFrame:
    curves = [(rows, errors) for rows in record.histories for errors in rows["error"].T]
    columns = {"trial": np.repeat(np.arange(len(curves)), [len(rows) for rows, _ in curves])}
    for name in ("round", "time_s", "error", "bytes_total"):
        columns[name] = np.concatenate([errors if name == "error" else rows[name] for rows, errors in curves])
    for place, name in enumerate(model.game.metric_names):
        columns[name] = np.concatenate([rows["metrics"][:, :, place].T.ravel() for rows in record.histories])
    table = pd.DataFrame(columns)
    return table.assign(bytes_total=_whole_numbers(table["bytes_total"]))


def _spent(model: Model, usage: Usage, until: str) -> dict[str, np.ndarray]:
    count, (sent, received) = model.game.players, usage.bytes_by_node(len(model.deployment.sites))
    seconds = dict(zip(STATES, usage.seconds.T, strict=True))
    seconds["wait"] = seconds["wait"] + seconds.pop("offline")
    columns = {f"{state}{until}_s": column for state, column in seconds.items()}
    return columns | {f"bytes_up{until}": sent[:count], f"bytes_down{until}": received[:count]}


def final_costs(model: Model, actions: np.ndarray, rounds: float) -> list[float]:
    game = model.game
    try:
        with np.errstate(all="ignore"):
            return [float(np.mean([game.cost(player, joint) for joint in actions])) for player in range(game.players)]
    except Mistake as mistake:
        mistake.when(f"round {rounds:,.0f}")
        raise


def players_table(model: Model, whole: Usage, to_epsilon: Usage | None) -> pd.DataFrame:
    count, deployment, early = model.game.players, model.deployment, to_epsilon or whole
    names = [name or f"player {player}" for player, name in enumerate(deployment.fleet.values["name"])]
    regions = [None if parent == count else model.layout.node_name(parent) for parent in deployment.first.parents]
    explained = _spent(model, early, "_to_epsilon") | {"last_share_to_epsilon": _shares(early.held)}
    return pd.DataFrame(
        {"player": range(count), "name": names}
        | ({"site": deployment.sites[:count]} if deployment.sites[0] else {})
        | ({"region": regions} if deployment.regions else {})
        | _spent(model, whole, "")
        | {"updates": whole.updates, "update_share": _shares(whole.updates), "last_share": _shares(whole.held)}
        | {"local_steps": model.local_steps, "step_size": model.step_sizes}
        | {"gradients_per_update": whole.gradients / np.where(whole.computed, whole.computed, nan)}
        | (explained if to_epsilon else dict.fromkeys(explained, nan))
    )


def trials_table(model: Model, record: Record) -> pd.DataFrame:
    """A row for each timeline or, where there is one for all, for each draw."""
    early, whole = (
        pd.DataFrame(rows, columns=Spent._fields, dtype=float).replace(inf, nan)
        for rows in zip(*(one[1:3] for one in record.timelines), strict=True)
    )
    crossings: Any
    errors: Any
    if model.own_timelines:
        crossings, errors = (early["rounds"], early["time"]), [one.error for one in record.timelines]
        more = {"bytes_to_epsilon": early["bytes"], "money_to_epsilon": early["money"], "bytes_total": whole["bytes"]}
        more |= {"money": whole["money"], "outcome": [record.verdicts[one.ending].outcome for one in record.timelines]}
    else:
        assert record.learnt
        crossings, errors, whole, more = record.crossings, record.learnt.errors, whole.iloc[0], {}
    table = pd.DataFrame(
        {"trial": range(len(errors)), "crossing_round": crossings[0], "crossing_time_s": crossings[1]}
        | {"rounds": whole["rounds"], "time_s": whole["time"], "final_error": errors}
        | more
    )
    return table.assign(**{name: _whole_numbers(table[name]) for name in ("crossing_round", "rounds")})


def _queues(usage: Usage, links: list[int], until: str) -> pd.DataFrame:
    """A row for each of these links."""
    passed, dropped, waited = usage.queues[links].T
    return pd.DataFrame(
        {
            f"packets_dropped{until}": dropped,
            f"queue_delay_mean{until}_s": waited / np.where(passed, passed, 1),
            f"queue_delay_max{until}_s": usage.longest_waits[links],
        }
    )


def links_table(model: Model, whole: Usage, to_epsilon: Usage | None) -> pd.DataFrame:
    """Access links, the links between sites, and the edges of a peer graph. Each direction has a row."""
    layout, early, rows, shown = model.layout, to_epsilon or whole, [], []
    figures = np.array([whole.loads, whole.busy, early.loads, early.busy]).T.tolist()
    for link, (rate, (size, *others)) in enumerate(zip(layout.rates, figures, strict=True)):
        kind = "core" if layout.owner(link) is None else "access"
        if size or kind == "access" or isinstance(layout.core, RoutedCore):
            rows.append((layout.link_name(link), kind, *layout.ends(link), size, 8 * rate, *others))
            shown.append(link)
    for pair, size in whole.bytes_between.items() if layout.server is None else ():
        ends = list(map(layout.node_name, pair))
        rows.append((" → ".join(ends), "peer", *ends, size, nan, nan, early.bytes_between[pair], nan))
    columns = ["link", "kind", "source", "target", "bytes", "capacity_bps", "utilisation"]
    table = pd.DataFrame(rows, columns=[*columns, "bytes_to_epsilon", "utilisation_to_epsilon"])
    if layout.transport.packets:
        table = table.join([_queues(whole, shown, ""), _queues(early, shown, "_to_epsilon")])
    table = table.replace({"capacity_bps": inf}, nan)
    return table if to_epsilon else table.assign(**{name: nan for name in table if "_to_epsilon" in name})


def sites_table(model: Model) -> pd.DataFrame | None:
    core = model.deployment.core
    if not isinstance(core, RoutedCore):
        return None
    rows = [(site, *(place or (nan, nan))) for site, place in core.backbone.topology.sites.items()]
    return pd.DataFrame(rows, columns=["site", "latitude", "longitude"])


def forecast_table(prediction: Forecast | None, rounds: float) -> pd.DataFrame | None:
    curve = prediction and prediction.curve(int(rounds))
    return curve and pd.DataFrame(dict(zip(("round", "error"), curve, strict=True)))


def spans_table(model: Model, record: Record) -> pd.DataFrame | None:
    """Those of trial 0. A regional server's have its name in `region`, and no `player`."""
    if not model.scenario.output.spans:
        return None
    table, layout = pd.DataFrame(record.spans, columns=list(SPAN_COLUMNS)), model.layout
    if not model.deployment.regions:
        return table
    names = table["player"].map({node: name for name, node in layout.hosts.items()})
    return table.assign(player=table["player"].where(names.isna()), region=names)

"""What a reader calls a run's players, servers and links. The tables know them by number."""

from dataclasses import replace

import pandas as pd

from mpfl_sim.results import Result


def node_names(result: Result) -> dict[str, str]:
    """For `player 3`, `server` or `region 0`: the name that the user gave, or else that with its site."""
    players, links = result.players, result.links
    uplinks = links[(links["kind"] == "access") & (links["link"] == links["source"] + " uplink")]
    names = {node: node for node in uplinks["source"]}
    if "site" in players:
        names = {node: f"{node} ({site})" for node, site in zip(uplinks["source"], uplinks["target"], strict=True)}
    shared = players["name"].duplicated(keep=False)
    for player, name, twice in zip(players["player"], players["name"], shared, strict=True):
        if name != (node := f"player {player}"):
            names[node] = f"{node} ({name})" if twice else name
    return names


def player_names(result: Result) -> "pd.Series":
    names = node_names(result)
    return result.players["player"].map(lambda player: names[f"player {player}"])


def link_names(result: Result) -> "pd.Series":
    """Those between sites have their names already."""
    names, links = node_names(result), result.links

    def named(link: str, kind: str, source: str, target: str) -> str:
        if kind == "access":
            node, _, direction = link.rpartition(" ")
            return f"{names[node]} {direction}"
        return f"{names[source]} → {names[target]}" if kind == "peer" else link

    rows = links[["link", "kind", "source", "target"]].itertuples(index=False)
    return pd.Series([named(*row) for row in rows], links.index)


def described_by_name(result: Result) -> list[str]:
    """The run's sentences. A player keeps its number there, which is what a scenario's keys take."""
    links, summary = dict(zip(result.links["link"], link_names(result), strict=True)), dict(result.summary)
    for key in ("busiest_link", "slowest_queue"):
        if link := summary[key]:
            summary[key] = link | {"name": links[link["name"]]}
    if (last := summary["bottleneck"]) and last["close_behind"]:
        names = player_names(result)
        others = [(player, names[player]) for player in last["close_behind"]]
        numbered = [name[7:] if name.startswith(f"player {at}") else f"{at} ({name})" for at, name in others]
        summary["bottleneck"] = last | {"close_behind": numbered}
    return replace(result, summary=summary).sentences()

"""When do peers beat a server? It depends on who needs whose action, where the server is, and what an action weighs."""

from itertools import product

import pandas as pd
from common import show
from contest import conclude, draw, race

SCENARIO = {
    "game": {"kind": "graph", "players": 8, "dim": 2, "samples": 10, "coupling": 0.5},
    "players": {"profile": "cable", "step_time": "2 ms", "action_size": "1 kB"},
    "stop": {"epsilon": 1e-4, "rounds": 20_000},
}
GAMES = {"ring game": {"game.graph": "ring"}, "dense game": {"game.graph": "complete"}}
# The server sends each player only what its cost depends on, as a relay does.
SERVER = {"server.sends": "needed", "server.uplink": "10 Gbit/s", "server.downlink": "10 Gbit/s"}
NETWORKS = {
    "near server": SERVER,
    "far server": SERVER | {"server.latency": "40 ms"},
    "1 MB actions": SERVER | {"players.action_size": "1 MB"},
    "1 MB, thin server": SERVER | {"players.action_size": "1 MB", "server.uplink": "20 Mbit/s"},
}
RIVALS = {
    "the server": {},
    "relay on a ring": {"server": {}, "peers.protocol": "relay", "peers.graph": "ring"},
    "relay, all to all": {"server": {}, "peers.protocol": "relay", "peers.graph": "complete"},
    "gossip on a ring": {"server": {}, "peers.protocol": "gossip", "peers.graph": "ring"},
}


def run(small: bool = False) -> pd.DataFrame:
    games, networks = (["ring game"], ["far server", "1 MB actions"]) if small else (GAMES, NETWORKS)
    cases = {f"{game}, {network}": GAMES[game] | NETWORKS[network] for game, network in product(games, networks)}
    return race(SCENARIO, cases, RIVALS, (1,) if small else (1, 4), small)


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)

"""Should the server wait for stragglers? The same schedules race on weakly and strongly coupled games."""

from itertools import product

import pandas as pd
from common import show
from contest import conclude, draw, race

SCENARIO = {
    "trials": 8,  # for each seed, whose spread gives the intervals
    "game": {"players": 6, "dim": 2, "samples": 10},
    "players": {"latency": "10 ms"},
    "stop": {"epsilon": 1e-8, "rounds": 20_000},
}
GAMES = {
    "weak n-player": {"game.coupling": 0.1},
    "strong n-player": {"game.coupling": 0.6},
    "strong Cournot": {"game.kind": "cournot", "game.coupling": 20.0},
}
STEP_TIMES = {
    # Drawn for each player in each round: over 50 ms one time in twenty.
    "random delays": {"distribution": "lognormal", "median": "10 ms", "sigma": 1.0, "per": "use"},
    "one slow player": ["10 ms"] * 5 + ["100 ms"],
}
RIVALS = {
    "the barrier": {},
    "quorum of 4": {"sync.kind": "quorum", "sync.count": 4},
    "50 ms deadline": {"sync.kind": "deadline", "sync.deadline": "50 ms"},
    "async": {"sync.kind": "async"},
}


def run(small: bool = False) -> pd.DataFrame:
    games, rivals = (["weak n-player"], dict(list(RIVALS.items())[:2])) if small else (GAMES, RIVALS)
    cases = {
        f"{game}, {delays}": GAMES[game] | {"players.step_time": STEP_TIMES[delays]}
        for delays, game in product(STEP_TIMES, games)
    }
    return race(SCENARIO, cases, rivals, (1,) if small else (1, 2), small)


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)

"""When does compression pay? It saves bytes in each round and costs rounds, so the link's rate decides."""

import pandas as pd
from common import show
from contest import conclude, draw, race

SCENARIO = {
    "game": {"kind": "personalized", "players": 4, "dim": 20, "samples": 10, "coupling": 4.0},
    "players": {"step_time": "5 ms", "latency": "20 ms", "action_size": "400 kB"},
    "compression": {"value_bits": 64},
    "stop": {"epsilon": 1e-6, "rounds": 20_000},
}
RATES = ("1 Mbit/s", "10 Mbit/s", "100 Mbit/s", "1 Gbit/s", "10 Gbit/s")
RIVALS = {
    "no compression": {"compression": {}},
    "float16": {"compression.kind": "float16"},
    "8-bit": {"compression.kind": "quantize", "compression.bits": 8},
    "4-bit": {"compression.kind": "quantize", "compression.bits": 4},
    "top 10%": {"compression.kind": "top-k", "compression.fraction": 0.1},
    "random 10%": {"compression.kind": "rand-k", "compression.fraction": 0.1},
}


def run(small: bool = False) -> pd.DataFrame:
    cases = {rate: {"players.uplink": rate, "players.downlink": rate} for rate in (RATES[::4] if small else RATES)}
    rivals = {name: RIVALS[name] for name in ("no compression", "float16", "top 10%")} if small else RIVALS
    return race(SCENARIO, cases, rivals, (4,) if small else (1, 4), small)


if __name__ == "__main__":
    show(__file__, run(), draw, conclude)

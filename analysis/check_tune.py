"""Measure the figures on tune in docs/validation.md and docs/performance.md.

    python analysis/check_tune.py forecast|brute_force|cost|coverage FOLDER

FOLDER holds the paper's games: nplayer.npz, minimax.npz and robots.npz.
"""

import sys
from collections.abc import Mapping
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

import mpfl_sim
from mpfl_sim.evaluation.forecast_step import with_forecast_step
from mpfl_sim.scenario import Scenario
from mpfl_sim.scenario.model import Model

ROUND_TRIPS_S = (0.0002, 0.002, 0.02, 0.1, 0.6)
NOISE = {"nplayer": {"batch": 10}, "minimax": {"batch": 10}, "robots": {"noise_std": 10.0}}


def scenario(game: str, changes: Mapping[str, Any]) -> Scenario:
    tables = {"game": {"kind": "file", "file": str(Path(sys.argv[2]) / f"{game}.npz")}, "algorithm": NOISE[game]}
    return mpfl_sim.load(tables, changes)


def forecast() -> None:
    """The simulated mean error over the forecast, in each fifth of a run that ends on its floor."""
    for game, rounds, trials in (("robots", 100, 2000), ("minimax", 2000, 100), ("nplayer", 15_000, 16)):
        for steps in (1, 20):
            changes = {"algorithm.local_steps": steps, "stop.rounds": rounds, "trials": trials}
            loaded = scenario(game, changes | {"output.every": rounds // 100})
            errors = mpfl_sim.simulate(loaded).history.groupby("round")["error"].mean().iloc[1:]
            expected = mpfl_sim.forecast(loaded)
            ratios = errors.to_numpy() / [expected.error(round) for round in errors.index]
            print(game, f"τ = {steps}", ratios.reshape(5, -1).mean(axis=1).round(3), flush=True)


def brute_force() -> None:
    """A barrier's iterates do not depend on the network, so one table of rounds serves every round trip."""
    cases = (
        ("robots", 1e-3, 64, [1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64]),
        ("robots", 1e-4, 64, [1, 2, 4, 8, 16, 32, 48, 64, 96, 128, 192, 256, 384, 512]),
        ("nplayer", 1e-3, 8, [1, 2, 4, 8, 16, 32]),
        ("nplayer", 1e-5, 8, [1, 2, 4, 8, 16, 32, 64, 128]),
    )
    for game, epsilon, trials, counts in cases:
        common, rounds = {"stop.epsilon": epsilon, "trials": trials}, {}
        for steps in counts:
            own = common | {"algorithm.local_steps": steps}
            # The forecast only centres the grid of steps, which leaves its own answer out.
            centre = with_forecast_step(Model.of(scenario(game, own | {"algorithm.step_size": "tuned"}))).step_sizes[0]
            rounds[steps] = 400_000
            for factor in (0.93, 1.08, 0.75, 1.3):
                budget = {"stop.rounds": int(1.26 * rounds[steps]) + 60, "algorithm.step_size": centre * factor}
                rounds[steps] = min(
                    rounds[steps], mpfl_sim.simulate(scenario(game, own | budget)).rounds_to_epsilon or 1e9
                )
        print(game, epsilon, rounds, flush=True)
        for trip in ROUND_TRIPS_S:
            times = {steps: trip / 2 + count * (trip + steps * 0.001) for steps, count in rounds.items()}
            best = min(times, key=times.get)
            tuning = mpfl_sim.tune(scenario(game, common | {"players.latency": f"{trip / 2} s"}))
            print(
                f"  {trip * 1000:g} ms: brute force τ = {best}, tune τ = {tuning.best['local_steps']}, "
                f"time over brute force's {tuning.best['time_to_epsilon_s'] / times[best]:.3f}, "
                f"speed-up {tuning.speedup:.3g} {np.round(tuning.speedup_ci, 2)}",
                flush=True,
            )


def cost() -> None:
    """The process time of tuning, in plain runs of its baseline."""
    mpfl_sim.tune(scenario("robots", {"stop.epsilon": 1e-3}))  # imports and compiles
    for epsilon in (1e-3, 1e-4):
        for trip in (0.0002, 0.6):
            start = process_time()
            tuning = mpfl_sim.tune(scenario("nplayer", {"stop.epsilon": epsilon, "players.latency": f"{trip / 2} s"}))
            middle = process_time()
            mpfl_sim.simulate(tuning.scenario.document())
            runs = (middle - start) / (process_time() - middle)
            print(f"ε = {epsilon:g}, {trip * 1000:g} ms: {middle - start:.1f} s, {runs:.1f} runs", flush=True)


def coverage(seeds: int = 150) -> None:
    """How often the paired interval holds the ratio of the forecasts, which are exact for additive noise."""
    one = {"algorithm.local_steps": 1, "algorithm.step_size": 0.004, "name": "one"}
    others = {
        "other τ": {"algorithm.local_steps": 4, "algorithm.step_size": 0.004},
        "other step": {"algorithm.local_steps": 1, "algorithm.step_size": 0.005},
    }
    for name, other in others.items():
        for trials in (4, 8):
            common = {"stop.epsilon": 6e-4, "trials": trials, "players.latency": "5 ms"}
            pair = [scenario("robots", common | changes) for changes in (one, other)]
            rounds = [mpfl_sim.forecast(loaded).rounds_to(6e-4) for loaded in pair]
            truth = (0.005 + rounds[0] * 0.011) / (0.005 + rounds[1] * (0.01 + other["algorithm.local_steps"] / 1000))
            held = 0
            for seed in range(seeds):
                rows = mpfl_sim.compare(*pair, overrides={"seed": seed}).summary["ranking"]
                row = next(row for row in rows if row["name"] != "one")
                held += row["speedup_ci_low"] <= truth <= row["speedup_ci_high"]
            print(f"{name}, {trials} trials: {held} of {seeds}", flush=True)


if __name__ == "__main__":
    checks = (forecast, brute_force, cost, coverage)
    {check.__name__: check for check in checks}[sys.argv[1]]()

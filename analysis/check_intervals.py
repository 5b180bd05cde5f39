"""Measure how well a run under random timing knows its answer, for docs/validation.md.

`coverage` runs cases of the `stragglers` scenario on 100 seeds, and `accuracy` each variant of `stragglers` and
`mobile` on five, all with the default trials. A run of 2,000 timelines stands in for the truth.
"""

import sys
from math import inf
from typing import Any

from joblib import Parallel, delayed

import mpfl_sim

CASES: dict[str, dict[str, Any]] = {
    "lognormal 1": {"algorithm.step_size": 0.07},
    "async": {"sync.kind": "async", "algorithm.step_size": 0.02},
}


def run(name: str, changes: dict[str, Any]) -> tuple[float, float, float]:
    result = mpfl_sim.simulate(mpfl_sim.load(name, changes), jobs=1)
    low, high = result.time_to_epsilon_ci_s
    return result.time_to_epsilon_s, low or 0, high or inf


def against_truth(name: str, changes: dict[str, Any], seeds: int, trials: int) -> tuple[float, list[tuple[float, ...]]]:
    runs = [{"trials": trials}, *({"seed": 1 + seed} for seed in range(seeds))]
    truth, *others = Parallel(-1)(delayed(run)(name, changes | own) for own in runs)
    return truth[0], others


def coverage(seeds: int = 100, trials: int = 2000) -> dict[str, int]:
    """On how many seeds the interval holds the truth."""
    found = {case: against_truth("stragglers", changes, seeds, trials) for case, changes in CASES.items()}
    return {case: sum(low <= truth <= high for _, low, high in runs) for case, (truth, runs) in found.items()}


def accuracy(name: str, seeds: int = 5, trials: int = 2000) -> dict[str, list[float]]:
    """Each seed's error, as a share of the truth."""
    found = {key: against_truth(name, changes, seeds, trials) for key, changes in mpfl_sim.load(name).variants.items()}
    return {key: [round(time / truth - 1, 3) for time, *_ in runs] for key, (truth, runs) in found.items()}


if __name__ == "__main__":
    for check in sys.argv[1:] or ("coverage", "stragglers", "mobile"):
        print(check, coverage() if check == "coverage" else accuracy(check), flush=True)

"""From a pilot to a prediction, through this machine's kernel. `calibrate` is told nothing of the links.

Name some of the stars to run only those. With `--keep FOLDER` the measurements are kept, and those there are reused.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
from linux_cases import Case, measure

import mpfl_sim

PILOT_S, PILOT_WITH_DROPS_S = 20, 60  # drops make rounds wander, so it takes the default time to see through them
MEDIAN, WORST = 0.03, 0.10


def _star(server: tuple, players: list[tuple], jobs: list[tuple], control: str = "cubic") -> Case:
    def node(up: float, down: float, up_queue: int | None = None, down_queue: int = 1000) -> Case:
        rates = {"uplink_bps": 1e6 * up, "downlink_bps": 1e6 * down}
        return rates | {"uplink_queue_packets": up_queue, "downlink_queue_packets": down_queue}

    own = [node(up, down) | {"latency_s": ms / 1e3, "step_time_s": step / 1e3} for up, down, ms, step in players]
    settings = {"loss": 0, "restart_after_idle": True, "congestion_control": control}
    return {"server": node(*server), "players": own, "jobs": jobs} | settings


# The server has Mbit/s up and down, and then its queues. A player has Mbit/s up and down, and ms of latency and for a
# step. A later job has the bytes of an action, τ and its rounds.
STARS = {
    "near": _star((1000, 1000), [(8, 30, 4, 3), (20, 20, 9, 6), (12, 45, 6, 2)], [(40_000, 25, 15), (600_000, 5, 4)]),
    "far": _star(
        (1000, 1000), [(15, 30, 70, 4), (6, 25, 35, 2), (20, 20, 110, 9)], [(60_000, 60, 4), (700_000, 10, 3)]
    ),
    "shared": _star(
        (30, 25),
        [(15, 20, 10, 5), (10, 25, 25, 3), (20, 15, 15, 8), (12, 18, 40, 4)],
        [(25_000, 40, 6), (200_000, 8, 4)],
    ),
    "drops-in": _star(
        (60, 20, None, 50),
        [(12, 25, 12, 4), (15, 20, 20, 6), (10, 30, 30, 3), (16, 22, 8, 5)],
        [(120_000, 10, 16), (400_000, 30, 7)],
    ),
    "drops-both": _star(
        (24, 16, 100, 80),
        [(25, 30, 15, 3), (10, 14, 25, 7), (12, 35, 10, 5)],
        [(100_000, 20, 16), (450_000, 5, 7)],
    ),
    "bbr": _star(
        (1000, 1000), [(10, 25, 20, 4), (18, 15, 45, 7), (7, 30, 10, 3)], [(50_000, 30, 8), (600_000, 6, 4)], "bbr"
    ),
}


def _measured(case: Case, file: Path) -> tuple[list, str]:
    if not file.exists():
        file.write_text(json.dumps(measure(case)))
    return tuple(json.loads(file.read_text()))


def _errors(name: str, folder: Path) -> list[float]:
    star, log = STARS[name], folder / f"{name}.csv"
    time_s = PILOT_WITH_DROPS_S if star["server"]["downlink_queue_packets"] < 1000 else PILOT_S
    warnings, remark = _measured(star | {"pilot": {"time_s": time_s, "out": str(log)}}, folder / f"{name}.json")
    if not log.exists():
        print(f"{name:12}{remark}")
        return []
    fitted = mpfl_sim.calibrate({"game": {"kind": "cournot", "players": len(star["players"])}}, log)
    print(f"{name:12}{fitted.sentences()[0]}{remark}", *warnings, flush=True)
    errors = []
    for number, (size, tau, rounds) in enumerate(star["jobs"]):
        players = [player | {"action_bytes": size} for player in star["players"]]
        job = star | {"players": players, "tau": tau, "rounds": rounds}
        times, remark = _measured(job, folder / f"{name}-{number}.json")
        changes = {"players.action_size": f"{size} B", "algorithm.local_steps": tau, "stop.rounds": rounds}
        predicted = mpfl_sim.simulate(mpfl_sim.load(fitted.scenario.document(), changes)).time_to_finish_s
        errors.append(predicted / times[-1] - 1)
        figures = f"measured {times[-1]:.3f} s, predicted {predicted:.3f} s, {errors[-1]:+.1%}"
        print(f"{'':12}{size / 1000:g} kB, τ = {tau}: {figures}{remark}", flush=True)
    return errors


def run_pilots(names: list[str], keep: Path | None = None) -> None:
    print("\nA pilot on this kernel, and what it predicts of later runs:", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        (folder := (keep or Path(scratch)).resolve()).mkdir(parents=True, exist_ok=True)
        errors = np.abs([error for name in names for error in _errors(name, folder)])
    if len(errors):
        verdict = "within" if np.median(errors) <= MEDIAN and errors.max() <= WORST else "NOT within"
        found = f"{np.median(errors):.1%} at the median and {errors.max():.1%} at worst"
        print(f"The {len(errors)} predictions are off by {found}: {verdict} {MEDIAN:.0%} and {WORST:.0%}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stars", nargs="*", help=f"of {', '.join(STARS)}")
    parser.add_argument("--keep", type=Path, metavar="FOLDER")
    arguments = parser.parse_args()
    if unknown := set(arguments.stars) - set(STARS):
        parser.error(f"there is no star {', '.join(sorted(unknown))}. Choose from {', '.join(STARS)}.")
    run_pilots(arguments.stars or list(STARS), arguments.keep)

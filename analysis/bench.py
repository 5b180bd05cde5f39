"""The benchmark: `python analysis/bench.py [SECTION...]`. Each peer is timed beside the product, in turns."""

import os
import platform
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from mpfl_sim.base.threads import ONE_THREAD

os.environ.update(ONE_THREAD)  # as the commands do. Idle BLAS threads spin, which counts as process time
sys.path.insert(0, str(Path(__file__).with_name("benchmark")))

import measure
import on_data
import workloads

import mpfl_sim
from mpfl_sim.scenario import Scenario

REPEATS = 9
Timing = Callable[[], float]


def race(work: str, ours: Timing, peer: Timing, unit: str, target: str, repeats: int = REPEATS) -> None:
    """Both give seconds for one `unit`. The ratio is the median of the turns' ratios."""
    turns = [(ours(), peer()) for _ in range(repeats)]
    mine, theirs = (1 / median(side) for side in zip(*turns, strict=True))
    ratio = median(theirs / mine for mine, theirs in turns)
    print(f"{work:38} {mine:13,.1f} against {theirs:10,.1f} {unit}/s: {ratio:5.2f}× ({target})")


def studies(scratch: Path) -> None:
    """What-if work, in seconds of one core. Each is warmed up on a short run"""
    simulate, compare = partial(mpfl_sim.simulate, jobs=1), partial(mpfl_sim.compare, tune_step=True, jobs=1)
    for label, work, scenario in (
        ("100,000 rounds at τ = 1", simulate, workloads.one_step()),
        ("300,000 with full gradients", simulate, workloads.one_step("full")),
        ("10,000 at τ = 20 with jitter", simulate, workloads.one_step("jitter")),
        ("500 phones on traces", simulate, workloads.phones(scratch / "cellular.up")),
        ("Four schedules, each tuned", compare, workloads.companies()),
    ):
        simulate(scenario | {"stop": {"time": "1 s"}})
        print(f"{label:38} {measure.timed(partial(work, scenario)):5.1f} s")


def steps(scratch: Path) -> None:
    """Player-steps, against a plain NumPy loop with no network"""
    for label, local_steps, jitter, rounds, target in (
        ("τ = 20", 20, False, 2000, 25),
        ("τ = 1", 1, False, 5000, 4),
        ("τ = 20 with jitter", 20, True, 600, 12),
    ):
        scenario, count = workloads.paper(local_steps, jitter), 8 * 5 * local_steps
        race(
            f"The paper's game, {label}",
            lambda s=scenario, r=rounds, count=count: measure.seconds_a_round(s, r) / count,
            lambda tau=local_steps: measure.numpy_seconds_a_step(tau, 20_000),
            "steps",
            f"target {target}×",
        )


def data(scratch: Path) -> None:
    """Player-steps of a softmax regression, against a NumPy loop with no network that forms the mean once a round"""
    digits = on_data.scenario("sklearn:digits", 10, 16)
    wide, wider = (on_data.scenario(on_data.table(64 * players, 1999), players, 8) for players in (20, 100))

    def ours(scenario: Scenario, steps: int, rounds: int) -> Timing:
        return lambda: measure.seconds_a_round(scenario, rounds) / steps

    for label, given, played, local_steps, rounds, target in (
        ("Digits, 10 players, τ = 16", digits, digits, 16, 200, 4),
        ("20 players of 20,000 weights, τ = 8", wide, wide, 8, 20, 0.8),
        ("The same through gradient_at", wide, on_data.as_python_game(wide), 8, 20, 0.8),
    ):
        parts = on_data.parts_of(given)
        steps, loop = len(parts) * local_steps, partial(on_data.numpy_loop, parts, local_steps, rounds)
        peer = lambda loop=loop, count=steps * rounds: measure.timed(loop) / count  # noqa: E731
        race(label, ours(played, steps, rounds), peer, "steps", f"target {target}×", 5)
    race("20 such players, against 100", ours(wide, 160, 30), ours(wider, 800, 12), "steps", "target at most 1.5×", 3)


def loading(scratch: Path) -> None:
    """A CSV file of 50 features, loaded and run for a round: the time and the peak memory of the whole process"""
    header, _, rows = on_data.table(50_000, 50, 2).round(6).to_csv(index=False).partition("\n")
    for copies in (5, 20):
        (file := scratch / "rows.csv").write_text(f"{header}\n{rows * copies}")
        scenario, started = {"game": {"kind": "data", "file": str(file), "players": 10}}, os.times()
        peak = measure.peak_bytes(scenario, 1)
        seconds = sum(os.times()[2:4]) - sum(started[2:4])
        print(f"{50_000 * copies:9,} rows, {file.stat().st_size / 1e6:.0f} MB: {seconds:.1f} s, {peak / 1e6:,.0f} MB")
    print("The target for a million is 20 s and 2,000 MB.")


def messages(scratch: Path) -> None:
    """Messages, each one simulated, against SimGrid's Python API"""
    if not measure.simgrid_python():
        print("Skipped: SimGrid is not installed. On Debian, install python3-simgrid.")
        return
    for label, players, sites, rounds, peer_rounds, target in (
        ("A star of 1,000", 1000, 0, 40, 2, 15),
        ("A star of 10", 10, 0, 5000, 500, 3),
        ("200 players over 40 sites", 200, 40, 100, 15, 2),
    ):
        scenario, case = workloads.fleet(players, sites)
        race(
            label,
            lambda s=scenario, r=rounds, n=players: measure.seconds_a_simulated_round(s, r) / (2 * n),
            lambda s=scenario, c=case, r=peer_rounds, n=players: measure.simgrid_seconds_a_round(s, c, r) / (2 * n),
            "messages",
            f"target {target}×",
        )


def packets(scratch: Path) -> None:
    """A megabyte by packets, for four players that each send and receive 20 MB a round over 10 ms"""
    for rate, rounds, target in (("100 Mbit/s", 4, ""), ("1 Gbit/s", 12, " (target 0.2)"), ("10 Gbit/s", 12, "")):
        links = {"uplink": rate, "downlink": rate}
        scenario = {
            "game": {"kind": "cournot", "players": 4},
            "server": links | {"sends": "needed"},
            "players": links | {"latency": "10 ms", "action_size": "20 MB"},
            "network": {"transport": "packet"},
        }
        paced = scenario | {"network": {"transport": "packet", "congestion_control": "bbr"}}
        cubic, bbr = (
            median(measure.seconds_a_simulated_round(own, rounds) for _ in range(3)) for own in (scenario, paced)
        )
        print(f"Links of {rate:29} {1e3 * cubic / 160:.3f} ms{target}")
        print(f"{'  under BBR':38} {1e3 * bbr / 160:.3f} ms, {bbr / cubic:.2f}× (target at most 2×)")


def default(scratch: Path) -> None:
    """The default transport, once compiled"""
    for name in ("wan", "backbone"):
        mpfl_sim.simulate(mpfl_sim.load(name, {"stop.rounds": 2}))
    runs = {name: mpfl_sim.load(name) for name in ("wan", "backbone", "companies", "phones")}
    runs["mobile, 100 trials"] = mpfl_sim.load("mobile", {"trials": 100})
    runs["6.4 GB a round"] = mpfl_sim.load(workloads.hospitals())
    runs["The same, with loss"] = mpfl_sim.load(workloads.hospitals(), {"network.loss": 1e-4})
    for label, scenario in runs.items():
        both = scenario, mpfl_sim.load(scenario, {"network.packet_check": False})
        ours, formula = (measure.timed(lambda own=own: mpfl_sim.simulate(own, jobs=1)) for own in both)
        print(f"{label:38} {ours:5.1f} s of CPU, and the formula alone {formula:4.1f} (target 10 s more, or 1.3×)")
    for name in ("robots", "lan", "paper"):
        for label, fresh in ((f"run {name}", False), ("and its first run", True)):
            seconds = []
            for transport in ("tcp", "ideal"):
                env = os.environ | {"NUMBA_CACHE_DIR": str(scratch / name / transport)} if fresh else None
                arguments = "run", name, "--set", f"network.transport={transport}"
                seconds.append(median(measure.command_seconds(*arguments, env=env) for _ in range(1 if fresh else 5)))
            print(f"{label:38} {seconds[0]:5.1f} s, {seconds[0] / seconds[1]:.2f}× that on ideal links (target 1.2×)")
    for name in ("backbone", "clouds", "companies"):
        print(f"{'compare ' + name:38} {measure.command_seconds('compare', name, '--jobs', '2'):5.1f} s (target 30)")
    seconds = measure.command_seconds("explore", "wan", "--jobs", "2", "--out", str(scratch / "page"))
    print(f"{'explore wan':38} {seconds:5.1f} s (target 60)")


def scale(scratch: Path) -> None:
    """Against ourselves"""
    small, large = workloads.fleet(100)[0], workloads.fleet(10_000)[0]
    race(
        "A star of 100, against 10,000",
        lambda: measure.seconds_a_simulated_round(small, 500) / 200,
        lambda: measure.seconds_a_simulated_round(large, 10) / 20_000,
        "messages",
        "target at most 3×",
    )
    thousand, most = (workloads.fleet(players)[0] | {"stop": {"rounds": 10}} for players in (1000, 100_000))
    race(
        "Ten rounds of 1,000, against 100,000",
        lambda: measure.timed(lambda: mpfl_sim.simulate(thousand)) / 21_000,
        lambda: measure.timed(lambda: mpfl_sim.simulate(most)) / 2_100_000,
        "messages",
        "target at most 3×",
        1,
    )
    scenario, grid = workloads.paper(20) | {"stop": {"rounds": 3000}}, {"seed": list(range(24))}

    def sweep(jobs: int) -> float:
        mpfl_sim.sweep(scenario | {"stop": {"rounds": 1}}, grid=grid, jobs=jobs)  # starts the workers
        return measure.timed(lambda: mpfl_sim.sweep(scenario, grid=grid, jobs=jobs), time.perf_counter) / 24

    race("A sweep on 2 cores, against 1", lambda: sweep(2), lambda: sweep(1), "points", "target 1.7×", 3)


def fleet(scratch: Path) -> None:
    """100 trials of 50 rounds of FedAvg, on samples of 100 phones with a deadline: wall time on two cores"""
    changes = "trials=100", "stop.rounds=50", "stop.percentile=95", "sync.count=100", "sync.deadline=45 s"
    run = "run", "fleet", "--variant", "deadline", "--jobs", "2", *(f"--set={change}" for change in changes)
    measure.command_seconds("run", "fleet", "--set", "trials=1", "--set", "stop.rounds=1")  # compiles
    few, _ = measure.command_seconds_and_bytes(*run)
    print(f"{'2,000 phones':38} {few:5.1f} s (target 60)")
    many, peak = measure.command_seconds_and_bytes(*run, "--set=game.players=100000")
    print(f"{'100,000 phones':38} {many:5.1f} s, {many / few:.2f}× (target 3×), {peak / 1e6:,.0f} MB (target 2,000)")


def growth(scratch: Path) -> None:
    """Microseconds for one player's update: 100 players; ten times the players; ten times the rounds"""
    for kind in ("barrier", "async", "gossip", "trace"):
        costs = []
        for players, updates in ((100, 60), (1000, 60), (100, 600)):
            scenario = workloads.growing(kind, players, scratch / "trace.csv")
            rounds = updates * (players if kind == "async" else 1)
            seconds = median(measure.seconds_a_simulated_round(scenario, rounds) for _ in range(3))
            costs.append(seconds * rounds / (players * updates))
        print(f"{kind:10}" + "".join(f"{cost * 1e6:8.1f}" for cost in costs))


def memory(scratch: Path) -> None:
    """Peak memory of the whole process"""
    short, long = (measure.peak_bytes(workloads.paper(1), rounds) for rounds in (10_000, 100_000))
    print(f"10,000 and 100,000 rounds: {short / 1e6:.0f} and {long / 1e6:.0f} MB, {long / short - 1:+.1%} (target 10%)")
    for game in ({"kind": "cournot"}, {"kind": "graph", "dim": 5, "samples": 10}):
        scenarios = ({"game": game | {"players": players}} for players in (100, 5000, 10_000))
        peaks = ", ".join(f"{measure.peak_bytes(scenario, 3) / 1e6:.0f}" for scenario in scenarios)
        print(f"{game['kind']} at 100, 5,000 and 10,000 players: {peaks} MB (target 1,000)")
    most = measure.peak_bytes(workloads.fleet(100_000)[0], 10)
    print(f"Ten rounds of a star of 100,000: {most / 1e6:,.0f} MB (target 4,000)")


def startup(scratch: Path) -> None:
    """Start-up, which the ratios leave out"""
    for arguments in (("--help",), ("check", "lan"), ("run", "robots")):
        print(f"{' '.join(arguments):38} {median(measure.command_seconds(*arguments) for _ in range(REPEATS)):.2f} s")
    cold = measure.command_seconds("run", "robots", env=os.environ | {"NUMBA_CACHE_DIR": str(scratch / "cache")})
    print(f"{'the first run, which compiles':38} {cold:.2f} s")


SECTIONS = {
    section.__name__: section
    for section in (studies, steps, data, loading, messages, packets, default, scale, fleet, growth, memory, startup)
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        raise SystemExit(f"There is no section {min(unknown)}. Choose from {', '.join(SECTIONS)}.")
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores. Figures are medians.")
    for scenario in (
        workloads.paper(20),
        workloads.fleet(10)[0],
        workloads.fleet(10, 5)[0],
    ):  # compiles and imports all that is timed
        measure.seconds_a_round(scenario, 1)
    with tempfile.TemporaryDirectory() as folder:
        for name in sys.argv[1:] or SECTIONS:
            print(f"\n{SECTIONS[name].__doc__}")
            SECTIONS[name](Path(folder))

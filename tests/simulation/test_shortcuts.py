"""A shortcut skips work, and changes no result."""

from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import examples
from pytest import approx

import mpfl_sim
from mpfl_sim.base.files import InputFile
from mpfl_sim.evaluation.attempt import race
from mpfl_sim.evaluation.step_size import Runner
from mpfl_sim.network.layout import Layout
from mpfl_sim.network.traffic import Traffic
from mpfl_sim.protocols.schedules.base import Schedule
from mpfl_sim.scenario.deployment import Deployment
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation import engine, timing
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.forecasting import barrier_forecaster
from mpfl_sim.simulation.stop_rule import StopRule
from mpfl_sim.simulation.timing import Timing

COUNT = 4
TRACE = InputFile("trace.csv", b"time_s,rate_kbps\n0,310\n0.0031,0\n0.0074,830\n0.0093,170\n0.0171,170\n")
SYNCS = [
    {"kind": "barrier"},
    {"kind": "quorum", "count": 3},
    {"kind": "async"},
    {"kind": "async", "max_staleness": 9},
    {"kind": "deadline", "deadline": "31 ms"},
    {"kind": "barrier", "overlap": True},
    {"kind": "deadline", "deadline": "3 ms", "count": 2},
    {"kind": "sample", "count": 2},
    {"kind": "sample", "count": 2, "deadline": "9 ms"},
]
REGION = {"players": [0, 1], "latency": "1 ms", "uplink": "70 kB/s"}


@contextmanager
def no_shortcuts():
    """Python's replay, no repetition, and the general solver for every message, with each trace's change an event."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Model, "may_batch", False)
        patch.setattr(Deployment, "may_repeat", False)
        patch.setattr(Deployment, "replies_repeat", False)
        patch.setattr(Layout, "is_star", False)
        patch.setattr(Traffic, "_reserve", lambda self, message: False)
        yield


@st.composite
def scenarios(draw):
    def one(*values):
        return draw(st.sampled_from(values))

    def each(*values):
        return [one(*values) for _ in range(COUNT)]

    jitter = {"distribution": "exponential", "mean": "3 ms", "per": "use"}
    events = [
        {"kind": "offline", "player": 1, "at": "33.7 ms", "until": "91.3 ms"},
        {"kind": "offline", "player": 3, "at": "120.1 ms"},
        {"kind": "access-change", "player": 0, "at": "21.1 ms", "until": "77.7 ms", "uplink": "7 kB/s"},
        {"kind": "access-change", "player": "server", "at": "101.3 ms", "downlink": "23 kB/s"},
        {"kind": "churn", "mean_online": "200 ms", "mean_offline": "30 ms"},
    ]
    traced = one([], [], [{"trace": TRACE}], [{"trace": TRACE, "offset": "random"}])
    sync = one(*SYNCS)
    return {
        "trials": 2,
        "game": {
            "kind": one("n-player", "graph", "cournot"),
            "players": COUNT,
            "dim": 2,
            "samples": 6,
            "coupling": 0.5,
        },
        "algorithm": {
            "step_size": one(0.05, 0.05, "decreasing"),
            "batch": one("full", 2),
            "local_steps": one(1, [1, 2, 4, 7], {"kind": "window", "time": "4 ms"}),
        },
        "sync": sync,
        "regions": [] if "overlap" in sync else one([], [], [], [REGION], [REGION | {"rounds": 3}]),
        "server": one({}, {"uplink": "90 kB/s", "downlink": "50 kB/s"}) | {"aggregate_time": one(0, "1 ms")},
        "players": {
            "step_time": one(each("1 ms", "2 ms", "3 ms"), each("1.13 ms", "2.71 ms", "9.1 ms"), jitter),
            "latency": each(0, "1 ms", "5 ms"),
            "uplink": each("unlimited", "20 kB/s", "33 kB/s", *traced, *traced),
            "downlink": one("unlimited", "100 kB/s", *traced),
            "action_size": "100 B",
        },
        "network": {"transport": one("ideal", "ideal", "tcp", "packet"), "packet_check": False},
        "events": [event for event in events if one(0, 0, 0, 0, 1)],
        "stop": {"rounds": 90, "epsilon": one(None, 0.05), "time": one(None, "1.2345 s")},
        "output": {"spans": 3, "spans_from": 70},
    }


def assert_same(one, other):
    for key in ("outcome", "rounds", "rounds_to_epsilon", "bytes_total", "bytes_to_epsilon", "bytes_in_flight"):
        assert one.summary[key] == other.summary[key], key
    assert (one.time_s, one.final_error) == approx((other.time_s, other.final_error), rel=1e-9)
    for name in ("history", "trials", "links"):
        pd.testing.assert_frame_equal(getattr(one, name), getattr(other, name), rtol=1e-9, atol=1e-12)
    spent = one.players.filter(regex="_s$|^bytes|^updates").columns
    pd.testing.assert_frame_equal(one.players[spent], other.players[spent], rtol=1e-9, atol=1e-11)


@examples(60)
@given(scenarios())
def test_a_run_with_every_shortcut_off_is_the_same(scenario):
    quick = mpfl_sim.simulate(scenario)
    with no_shortcuts():
        assert_same(quick, mpfl_sim.simulate(scenario))


LINKS = [{"source": a, "target": b, "latency": "1 ms", "bandwidth": "40 kB/s"} for a, b in ("ab", "bc", "cd", "da")]


@settings(max_examples=15)
@given(scenarios(), st.booleans())
def test_replies_that_are_timed_once_take_as_long_as_if_each_were(scenario, routed):
    changes = {"sync": {}, "regions": [], "events": [], "network.transport": "ideal", "players.downlink": "100 kB/s"}
    changes |= {"network.links": LINKS, "players.site": list("bcdc"), "server.site": "a"} if routed else {}
    loaded = mpfl_sim.load(scenario, changes | {"sync.kind": "barrier"})
    run = Run(StopRule(Model.of(loaded))).execute()
    assert all(channel.precedent for channel in run.timing.protocol.server.channels.values())
    quick = mpfl_sim.simulate(loaded)
    with no_shortcuts():
        assert_same(quick, mpfl_sim.simulate(loaded))


@settings(max_examples=10)
@given(scenarios())
def test_where_the_pieces_end_changes_no_bit(scenario):
    whole = mpfl_sim.simulate(scenario)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(engine, "_PAUSE_S", 5e-4)
        patch.setattr(timing, "_FEWEST_EVENTS", 16)
        pieces = mpfl_sim.simulate(scenario)
    assert pieces.summary == whole.summary and pieces.history.equals(whole.history)


STEADY = {
    "game": {"players": 3, "dim": 2, "samples": 6, "coupling": 0.5},
    "algorithm": {"step_size": 1e-3},
    "players": {"step_time": ["1 ms", "2 ms", "3 ms"], "latency": "1 ms"},
    "stop": {"rounds": 20_000},
}


def simulated_rounds(changes):
    run = Run(StopRule(Model.of(mpfl_sim.load(STEADY, changes)))).execute()
    return run.timing.protocol.round, run


@pytest.mark.parametrize(
    "changes", [*({"sync": sync} for sync in SYNCS[:7]), {"regions": [REGION | {"rounds": 2}]}], ids=str
)
def test_a_steady_timeline_is_simulated_only_until_it_repeats(changes):
    rounds, run = simulated_rounds(changes)
    assert rounds < 600 and run.rounds == 20_000


def test_a_repeated_barrier_keeps_exact_time():
    # After an upload of 1 ms, a round is 1 + 3 + 1 ms, and moves 3 × 16 B up and 3 × 32 B down.
    result = mpfl_sim.simulate(mpfl_sim.load(STEADY, {"stop.rounds": 10**6, "stop.time": "500.001 s"}))
    assert (result.rounds, result.bytes_total) == (100_000, 48 + 144 * 100_000)


def test_nothing_repeats_before_the_last_event():
    away = {"kind": "offline", "player": 0, "at": "4 s", "until": "5 s"}
    rounds, run = simulated_rounds({"events": [away], "stop.rounds": 2000})
    assert 800 < rounds < 900 and run.now == approx(0.001 + 2000 * 0.005 + 1, abs=0.005)


def test_a_users_schedule_is_never_taken_to_repeat(monkeypatch):
    monkeypatch.setattr(Schedule, "kinds", dict(Schedule.kinds))

    class Tiring(Schedule.kinds["barrier"]):
        kind: str = "tiring"

        def needed(self, roster):
            return roster.players if roster.round < 500 else 1

    rounds, run = simulated_rounds({"sync.kind": "tiring", "stop.rounds": 1000})
    assert rounds == 1000 and run.now < 4


def test_a_kept_timeline_serves_another_step():
    models = [
        Model.of(mpfl_sim.load(STEADY, {"algorithm.step_size": s, "stop.epsilon": 1e-3})) for s in (0.3, 0.02, 0.1)
    ]
    kept = Timing(models[0].deployment, keep=True)
    for model in models:
        again, fresh = Run(StopRule(model), timing=kept).execute(), Run(StopRule(model)).execute()
        assert (again.rounds, again.now, again.error) == (fresh.rounds, fresh.now, fresh.error)


def surrogate_and_real(changes):
    model = Model.of(mpfl_sim.load(STEADY, {"algorithm.local_steps": [9, 5, 20], "sync.kind": "async"} | changes))
    fused = partial(Runner(lambda *_: None), make=barrier_forecaster(model))
    return race(model, fused, np.inf), race(model, lambda rule, trial: Run(rule, trial=trial), np.inf)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"algorithm.kind": "pearl-prox"},
        {"game.kind": "cournot"},
        {"sync": {"kind": "barrier", "overlap": True}},
        {"regions": [REGION | {"rounds": 2}]},
    ],
    ids=str,
)
def test_without_noise_a_surrogate_is_exact(changes):
    surrogate, real = surrogate_and_real({"algorithm.step_size": 0.02, "stop.epsilon": 1e-4} | changes)
    assert (surrogate.rounds, surrogate.score - surrogate.rounds + 1) == (
        real.rounds,
        approx(real.score - real.rounds + 1, rel=1e-9),
    )


def test_a_surrogate_has_the_real_noise_floor():
    noisy = {"algorithm.batch": 2, "algorithm.step_size": 0.02, "trials": 64}
    surrogate, real = surrogate_and_real(noisy | {"stop.epsilon": 1e-9, "stop.rounds": 2000})
    assert surrogate.level == approx(real.level, rel=0.15)

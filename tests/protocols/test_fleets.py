"""Over-selection, dropped work, concurrency and round 0, against arithmetic and the timeline's own invariants."""

from typing import Literal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import examples
from linear_game import LinearGame
from pytest import approx

import mpfl_sim
from mpfl_sim.base.files import InputFile
from mpfl_sim.base.timeline import ABANDONED, ARRIVED, COUNTED, DROPPED, ROUND, SENT
from mpfl_sim.learning.algorithm import Algorithm
from mpfl_sim.scenario.model import Model
from mpfl_sim.simulation.engine import Run
from mpfl_sim.simulation.stop_rule import StopRule


def scenario(step_times, sync, rounds, changes=None, **tables):
    base = {
        "trials": 1,
        "game": {"kind": "cournot", "players": len(step_times), "samples": 1},
        "algorithm": {"step_size": 0.05},
        "players": {"step_time": [f"{seconds} s" for seconds in step_times]},
        "network": {"transport": "ideal"},
        "sync": sync,
        "stop": {"rounds": rounds},
    }
    return mpfl_sim.load(base | tables, changes)


def run(*arguments, **tables):
    return mpfl_sim.simulate(scenario(*arguments, **tables))


def times(result):
    return list(result.history["time_s"])


def offline(player, at, until=None, **more):
    return {"kind": "offline", "player": player, "at": f"{at} s", "until": until and f"{until} s", **more}


def table(spells, **more):
    rows = "".join(f"{player},{start},{end}\n" for player, start, end in spells)
    return {"kind": "availability", "file": InputFile("online.csv", f"player,start,end\n{rows}".encode()), **more}


def test_a_round_lasts_as_long_as_the_quickest_count_of_those_drawn():
    # The 10th least of 13 uniform draws has the mean 10 / 14, and a deviation of 16% of that.
    uniform = {"distribution": "uniform", "low": "0 s", "high": "1 s", "per": "use"}
    result = run(
        [1] * 30, {"kind": "sample", "count": 10, "extra": 3, "late": "drop"}, 300, {"players.step_time": uniform}
    )
    assert result.time_s / 300 == approx(10 / 14, rel=0.03)
    assert (result.updates, result.updates_dropped, result.bytes_wasted) == (3000, 900, 900 * 29 * 8)
    assert "Thrown away: 900 updates (23%)" in str(result)


def test_late_work_that_is_kept_joins_a_later_round():
    # Player 2 is in at 5 s, with round 3. Until then only the other two are free.
    result = run([1, 2, 5], {"kind": "sample", "count": 2, "extra": 1}, 3)
    assert (times(result), list(result.players["updates"])) == (approx([0, 2, 4, 6]), [3, 3, 1])


@pytest.mark.parametrize("transport", ["ideal", "tcp", "packet"])
@pytest.mark.parametrize("events", [[], [offline(0, 1000, 1001)]])
def test_a_dropped_upload_frees_its_link_at_once(transport, events):
    # Alone, 100 kB take 1 s. Player 1 shares the link from 0.5 s, so player 0 is in at 1.5 s, in every round.
    changes = {"players.action_size": "100 kB", "server.downlink": "100 kB/s", "server.downlink_queue": None}
    changes |= {"network.transport": transport, "network.packet_check": False, "players.latency": "1 ms"}
    result = run([0, 0.5], {"kind": "sample", "count": 1, "extra": 1, "late": "drop"}, 4, changes, events=events)
    assert np.diff(times(result)) == approx([1.5] * 4, rel=0.01 if transport == "ideal" else 0.35)
    assert (result.bytes_up, result.bytes_dropped, result.bytes_in_flight) == (4e5, 4e5, 0)


@pytest.mark.parametrize(
    ("sync", "expected"),
    [
        ({"kind": "sample", "count": 2}, [0, 3, 6]),
        ({"kind": "quorum", "count": 2, "concurrency": 2}, [0, 3, 6]),
        ({"kind": "quorum", "count": 2}, [1, 4, 7]),
        ({"kind": "async"}, [1, 4, 7]),
        ({"kind": "deadline", "deadline": "5 s"}, [1, 6, 11]),
        # The starts come in at 1 s, and are answered at once.
        ({"kind": "deadline", "deadline": "0.5 s"}, [0.5, 4, 7]),
        ({"kind": "barrier"}, [100, 103, 106]),
    ],
)
def test_round_0_waits_for_a_player_that_is_offline_only_under_a_barrier(sync, expected):
    result = run([1] * 3, sync, 2, {"players.latency": "1 s"}, events=[offline(2, 0, 100)])
    assert times(result) == approx(expected)
    assert (result.history["bytes_total"][0] == 0) == (expected[0] < 1)


def test_a_player_that_missed_round_0_joins_when_it_is_back():
    result = run([1, 1], {"kind": "async"}, 6, events=[offline(1, 0, 2.5)])
    assert times(result) == approx([0, 1, 2, 3, 3.5, 4, 4.5])


@pytest.mark.parametrize(("abandon", "end"), [(False, 7), (True, 9)])
def test_going_offline_pauses_work_or_loses_it(abandon, end):
    result = run([1, 4], {}, 2, events=[offline(1, 2, 5, abandon=abandon)])
    assert (times(result), result.updates_dropped) == (approx([0, end, end + 4]), int(abandon))
    assert result.actions == approx(run([1, 4], {}, 2).actions)


def test_the_place_of_one_that_leaves_is_filled_at_once():
    spells = table([(0, 0, 100), (1, 0, 1), (2, 0.5, 100)], abandon=True)
    result = run([2] * 3, {"kind": "sample", "count": 2}, 1, events=[spells])
    assert (times(result), list(result.players["updates"])) == (approx([0, 3]), [1, 0, 1])


@pytest.mark.parametrize("sync", [{}, {"kind": "sample", "count": 1}, {"kind": "async", "concurrency": 1}])
def test_a_table_loops_after_its_period_and_otherwise_ends(sync):
    # Online from 1 to 4 s of every 10: an update of 2 s is lost at each end.
    result = run([2], sync, 3, events=[table([(0, 1, 4)], period="10 s", abandon=True)])
    assert (times(result)[1:], result.updates_dropped) == (approx([3, 13, 23]), 2)
    assert times(run([2], sync, 3, events=[table([(0, 1, 4)], period="10 s")]))[1:] == approx([3, 12, 14 + 7])
    result = run([2], sync, 3, events=[table([(0, 1, 4)], abandon=True)])
    assert (result.outcome, result.rounds) == ("stalled", 1) and "period" in result.advice


def test_work_that_is_always_lost_ends_the_run(monkeypatch):
    monkeypatch.setattr("mpfl_sim.protocols.server.FUTILE", 0)
    result = run([2], {"kind": "sample", "count": 1}, 3, events=[table([(0, 0, 1)], period="2 s", abandon=True)])
    assert result.outcome == "stalled" and "abandon" in result.advice


def test_regions_are_drawn_as_one():
    result = run([1, 2, 3], {"kind": "async", "concurrency": 1}, 20, regions=[{"players": [0, 1]}])
    first, second, third = result.players["updates"]
    assert first == second and (first + third, result.time_s) == (20, approx(2 * first + 3 * third))


def test_a_method_forgets_the_work_that_it_lost(monkeypatch):
    monkeypatch.setattr(Algorithm, "kinds", dict(Algorithm.kinds))

    class Counting(mpfl_sim.Method):
        kind: Literal["counting"] = "counting"

        def update(self, player, joint):
            player.state["calls"] = player.state.get("calls", 0) + 1
            return player.action - 0.1 / player.state["calls"] * player.gradient(player.action, joint)

    lossy, plain = (
        run([1, 4], {}, 3, {"algorithm.kind": "counting"}, events=events)
        for events in ([offline(1, 6, 7, abandon=True)], [])
    )
    assert lossy.updates_dropped == 1 and lossy.actions == approx(plain.actions)


def test_only_the_players_that_are_drawn_are_made():
    changes = {"game.players": 5000, "players.step_time": {"distribution": "exponential", "mean": "1 s"}}
    churn = {"kind": "churn", "mean_online": "1 min", "mean_offline": "1 min", "abandon": True}
    model = Model.of(scenario([1], {"kind": "sample", "count": 1}, 20, changes, events=[churn]))
    done = Run(StopRule(model)).execute()
    assert done.entries < 200 and len(done.timing.protocol.network.layout.nodes.made) < 30
    assert np.mean([step.value for step in model.deployment.first.step_times]) == approx(1, rel=0.05)


@pytest.mark.parametrize(
    ("sync", "tables", "key"),
    [
        ({"kind": "sample", "count": 2, "extra": 2}, {}, "sync.extra"),
        ({"kind": "async", "concurrency": 4}, {}, "sync.concurrency"),
        ({"kind": "async", "concurrency": 2, "max_staleness": 1}, {}, "sync.max_staleness"),
        ({"kind": "sample", "count": 1, "late": "drop"}, {"regions": [{"players": [0, 1]}]}, "sync.late"),
        ({}, {"peers": {}, "events": [offline(0, 1, abandon=True)]}, "events[0].abandon"),
        ({"overlap": True}, {"events": [offline(0, 1, abandon=True)]}, "events[0].abandon"),
    ],
)
def test_what_is_refused(sync, tables, key):
    with pytest.raises(mpfl_sim.InputError) as refusal:
        scenario([1] * 3, sync, 1, **tables)
    assert refusal.value.key == key


PLAYERS, PERIOD = 5, 10
SYNCS = st.one_of(
    st.builds(dict, kind=st.just("quorum"), count=st.integers(1, 3), concurrency=st.none() | st.integers(1, 5)),
    st.builds(dict, kind=st.just("async"), concurrency=st.none() | st.integers(1, 5)),
    st.builds(
        dict,
        kind=st.just("sample"),
        count=st.integers(1, 3),
        extra=st.integers(0, 2),
        late=st.sampled_from(["keep", "drop"]),
        deadline=st.sampled_from([None, "1.5 s"]),
    ),
    st.sampled_from([{}, {"kind": "deadline", "deadline": "1.5 s"}]),
)


@examples(60)
@given(
    SYNCS,
    st.lists(st.tuples(st.integers(0, 4), st.integers(4, 6), st.integers(0, 6)), min_size=PLAYERS, max_size=PLAYERS),
    st.booleans(),
    st.sampled_from(["ideal", "tcp", "packet"]),
    st.sampled_from(["0 s", "0.5 s"]),
)
def test_the_timeline_keeps_its_promises(sync, players, abandon, transport, aggregate):
    spells, game = [(k, start, start + length) for k, (start, length, _) in enumerate(players)], LinearGame(PLAYERS)
    tables = {
        "algorithm": {"step_size": 0.1},
        "sync": sync,
        "server": {"downlink": "20 kB/s", "aggregate_time": aggregate},
        "players": {
            "step_time": [f"{0.25 * own[2]} s" for own in players],
            "latency": "125 ms",
            "overhead": aggregate,
            "action_size": "2 kB",
        },
        "network": {"transport": transport, "packet_check": False},
        "events": [table(spells, period=f"{PERIOD} s", abandon=abandon)],
        "stop": {"rounds": 12},
    }
    pieces = []
    model = Model.of(mpfl_sim.load(tables, game=game))
    done = Run(StopRule(model), [lambda run, piece: pieces.append(piece.entries)]).execute()
    entries = np.concatenate(pieces)
    joint, views, at_work, sizes = game.x0.copy(), {}, set(), dict.fromkeys((SENT, ARRIVED, DROPPED), 0.0)
    for kind, node, peer, time, size in entries[["kind", "node", "peer", "time", "size"]].tolist():
        if kind in sizes:
            sizes[kind] += size
        if kind == SENT and node == PLAYERS:
            assert peer not in views
            views[peer] = joint.copy()
            at_work.add(peer)
            assert len(at_work) <= (sync.get("concurrency") or PLAYERS)
            if model.deployment.sync.places or abandon:
                assert spells[peer][1] <= (time + 1e-9) % PERIOD < spells[peer][2]
        elif kind == ARRIVED and peer == PLAYERS:
            at_work.discard(node)
        elif kind == ABANDONED:
            at_work.remove(node)
            del views[node]
        elif kind == COUNTED:
            assert node not in at_work
            joint[game.blocks[node]] = game.improved(node, views.pop(node), 1, 0.1)
    assert np.count_nonzero(entries["kind"] == ROUND) == 13
    assert done.replay.actions()[0] == approx(joint, rel=1e-9)
    moving = sum(message.bytes for message in done.timing.protocol.network.moving)
    totals = done.final.totals
    assert sizes[SENT] == approx(totals["delivered"] + totals["dropped"] + totals["in_flight"])
    assert totals["in_flight"] >= moving - 1e-6

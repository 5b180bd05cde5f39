"""The server's schedules, against event lists worked by hand and a plain loop in exact arithmetic."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import examples
from linear_game import LinearGame
from pandas.testing import assert_frame_equal
from pytest import approx

import mpfl_sim

STEP = 0.1


def run(sync, latencies, step_times, rounds, steps=1, **more):
    """Times are in whole tenths of a second, whose sums are not exact in floating point."""
    scenario = {
        "algorithm": {"local_steps": steps, "step_size": STEP},
        "sync": sync,
        "players": {"latency": [f"{t}00 ms" for t in latencies], "step_time": [f"{t}00 ms" for t in step_times]},
        "stop": {"rounds": rounds},
    }
    return mpfl_sim.simulate(mpfl_sim.load(scenario, more, game=LinearGame(len(latencies))))


def plain_loop(sync, latencies, step_times, rounds, steps, aggregate=0, invited=None):
    """Each round's time in tenths, error and bytes up, and the staleness of each update."""
    game, count = LinearGame(len(latencies)), len(latencies)
    joint, updates, waiting, now = game.x0.copy(), [-1] * count, set(), 0
    coming = {player: (latencies[player], joint[game.blocks[player]].copy(), None) for player in range(count)}
    times, errors, staleness = [], [], []
    for round in range(rounds + 1):
        arrivals = sorted(max(item[0], now) for item in coming.values())
        due = arrivals[-1]
        if round and sync["kind"] in ("quorum", "async"):
            due = arrivals[sync.get("count", 1) - 1]
        if round and sync["kind"] == "deadline":
            due = min(due, max(now + int(sync["deadline"].removesuffix("00 ms")), arrivals[0]))
        for player in [player for player, item in coming.items() if item[0] <= due]:
            _, joint[game.blocks[player]], based_on = coming.pop(player)
            updates[player] += 1
            waiting.add(player)
            staleness += [round - 1 - based_on] if round else []
        now = due + aggregate
        times.append(now)
        errors.append(game.error(joint))
        for player in sorted(waiting) if invited is None else invited.get(round + 1, ()):
            if updates[player] - min(updates) <= sync.get("max_staleness", rounds):
                waiting.remove(player)
                arrival = now + 2 * latencies[player] + steps * step_times[player]
                coming[player] = arrival, game.improved(player, joint, steps, STEP), round
    return times, errors, staleness, updates


def tenths(result):
    return [10 * time for time in result.history.query("trial == 0")["time_s"]]


@pytest.mark.parametrize(
    ("sync", "expected"),
    [
        # The players take 2, 3 and 7 tenths for an update, with no latency.
        ({"kind": "barrier"}, [0, 7, 14, 21, 28]),
        # 0 and 1 make rounds at 3 and 6. Then 2 arrives at 7 and 0 at 8; 1 at 9 and 0 at 10.
        ({"kind": "quorum", "count": 2}, [0, 3, 6, 8, 10]),
        # 0 at 2, 1 at 3, 0 at 4, both at 6, and 2 at 7.
        ({"kind": "async"}, [0, 2, 3, 4, 6, 7]),
        # 0 and 1 stop after their second updates, at 4 and 6, until 2 arrives at 7. Then 0 is back at 9.
        ({"kind": "async", "max_staleness": 1}, [0, 2, 3, 4, 6, 7, 9]),
        # At 4, 2 is missing. It arrives at 7, with 1, and then all are in. At 11 it is missing again.
        ({"kind": "deadline", "deadline": "400 ms"}, [0, 4, 7, 11, 14]),
        # Nobody is in after 1 tenth, so the first arrival, at 2, makes the round.
        ({"kind": "deadline", "deadline": "100 ms"}, [0, 2, 3, 4, 6, 7]),
    ],
)
def test_rounds_fall_as_worked_by_hand(sync, expected):
    assert tenths(run(sync, [0, 0, 0], [2, 3, 7], len(expected) - 1)) == approx(expected)


@st.composite
def cases(draw):
    count = draw(st.integers(2, 5))
    sync = draw(
        st.sampled_from([{"kind": "barrier"}, {"kind": "async"}])
        | st.integers(1, count).map(lambda k: {"kind": "quorum", "count": k})
        | st.integers(0, 3).map(lambda k: {"kind": "async", "max_staleness": k})
        | st.integers(1, 20).map(lambda k: {"kind": "deadline", "deadline": f"{k}00 ms"})
    )
    latencies, step_times = (draw(st.lists(st.integers(low, 7), min_size=count, max_size=count)) for low in (0, 1))
    return sync, latencies, step_times, 30, draw(st.integers(1, 3))


@examples(150)
@given(cases(), st.sampled_from([0, 0, 1, 3]))
def test_times_iterates_and_staleness_equal_a_plain_loop(case, aggregate):
    times, errors, staleness, updates = plain_loop(*case, aggregate)
    result = run(*case, **{"server.aggregate_time": f"{aggregate}00 ms"})
    assert tenths(result) == approx(times)
    assert list(result.history["error"]) == approx(errors, rel=1e-7)
    assert (result.staleness_mean, result.staleness_max) == approx((sum(staleness) / len(staleness), max(staleness)))
    assert list(result.players["update_share"]) == approx([count / sum(updates) for count in updates])


def test_only_the_sampled_players_download_and_compute():
    sync, timing = {"kind": "sample", "count": 2}, ([1, 2, 3, 4], [5, 1, 2, 1], 40, 2)
    result = run(sync, *timing, trials=1, **{"output.spans": 41})
    invited = result.spans.query("kind == 'compute'").groupby("round")["player"].apply(list).to_dict()
    assert {len(set(players)) for players in invited.values()} == {2}
    assert len({frozenset(players) for players in invited.values()}) == 6
    times, errors, _, _ = plain_loop(sync, *timing, invited=invited)
    assert tenths(result) == approx([time - times[0] for time in times])  # round 0 is free
    assert list(result.history["error"]) == approx(errors)
    assert (result.bytes_up, result.bytes_down) == (40 * 2 * 16, 40 * 2 * 3 * 16)


@pytest.mark.parametrize(
    ("sync", "twin"),
    [
        ({"kind": "quorum", "count": 3}, {"kind": "barrier"}),
        ({"kind": "deadline", "deadline": "1 d"}, {"kind": "barrier"}),
        ({"kind": "sample", "count": 3}, {"kind": "quorum", "count": 3, "concurrency": 3}),
        ({"kind": "quorum", "count": 1}, {"kind": "async"}),
    ],
)
def test_the_extremes_of_one_schedule_are_another(sync, twin):
    links = {"server.uplink": "1 kB/s", "players.uplink": "100 B/s", "trials": 1}
    assert_frame_equal(*(run(kind, [1, 2, 3], [3, 1, 7], 50, **links).history for kind in (sync, twin)))


def test_an_arrival_at_01_plus_02_meets_a_deadline_of_03():
    # Player 1 takes 0.1 s + 0.2 s, as 50 ms each way and 200 ms of compute. Player 2 never makes it.
    result = run(
        {"kind": "deadline", "deadline": "300 ms"}, [0] * 3, [1, 2, 10**5], 5000, **{"players.latency.1": "50 ms"}
    )
    assert list(result.players["updates"]) == [5000, 5000, 0]
    assert result.time_s == approx(0.05 + 5000 * 0.3)


@pytest.mark.parametrize("sync", [{"kind": "barrier"}, {"kind": "async"}, {"kind": "deadline", "deadline": "1 s"}])
def test_zero_latency_with_zero_step_time_ends(sync):
    result = run(sync, [0, 0], [0, 0], 10_000, **{"stop.epsilon": 1e-6})
    assert (result.outcome, result.time_to_epsilon_s) == ("reached", 0)


@pytest.mark.parametrize(
    ("game", "sends", "actions"),
    [("graph", "others", 5), ("graph", "joint", 6), ("graph", "needed", 2), ("cournot", "needed", 1)],
)
def test_the_server_sends_what_it_is_told_to(game, sends, actions):
    scenario = {"game": {"kind": game, "players": 6, "dim": 3}, "server": {"sends": sends}, "stop": {"rounds": 4}}
    result = mpfl_sim.simulate(scenario)
    assert (result.bytes_up, result.bytes_down) == (5 * 6 * 24, 4 * 6 * actions * 24)


def test_the_barriers_iterates_do_not_depend_on_the_network():
    base = {"algorithm": {"local_steps": 3, "batch": 10}, "trials": 3, "stop": {"rounds": 20}}
    jitter = {"latency": {"distribution": "exponential", "mean": "10 ms", "per": "use"}}
    shared, own = mpfl_sim.simulate(base), mpfl_sim.simulate(base | {"players": jitter})
    assert list(own.history["error"]) == approx(3 * list(shared.history.groupby("round")["error"].mean()), rel=1e-12)
    assert own.trials["time_s"].nunique() == 3

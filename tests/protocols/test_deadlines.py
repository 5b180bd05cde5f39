"""A deadline with a least count, and a sample with a deadline."""

from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import examples
from linear_game import LinearGame
from pandas.testing import assert_frame_equal
from pytest import approx
from test_schedules import STEP, run, tenths

import mpfl_sim
from mpfl_sim.protocols.pool import Pool


def plain_loop(kind, count, deadline, latencies, step_times, rounds, aggregate, drawn):
    """Each round's time in tenths, and its error. `drawn` has the players that each publication is sent to."""
    game, players = LinearGame(len(latencies)), len(latencies)
    joint, now = game.x0.copy(), 0 if kind == "sample" else max(latencies) + aggregate
    times, errors, coming = [now], [1], {}
    for round in range(rounds):
        invited = [player for player in range(players) if player not in coming]
        if kind == "sample":
            assert set(drawn[round]) <= set(invited) and len(drawn[round]) == min(count, len(invited))
            invited = drawn[round]
        for player in invited:
            coming[player] = now + 2 * latencies[player] + step_times[player], game.improved(player, joint, 1, STEP)
        arrivals = sorted(max(arrival, now) for arrival, _ in coming.values())
        if kind == "sample":
            complete = max(arrivals[count - 1], *(coming[player][0] for player in invited))
            due = min(complete, max(now + deadline, arrivals[0]))
        else:
            due = min(arrivals[-1], max(now + deadline, arrivals[count - 1]))
        for player in [player for player, (arrival, _) in coming.items() if arrival <= due]:
            joint[game.blocks[player]] = coming.pop(player)[1]
        times.append(now := due + aggregate)
        errors.append(game.error(joint))
    return times, errors


@examples(100)
@given(st.data(), st.sampled_from(["deadline", "sample"]), st.integers(2, 5), st.integers(1, 16), st.integers(0, 2))
def test_times_and_iterates_equal_a_plain_loop(data, kind, players, deadline, aggregate):
    count = data.draw(st.integers(1, players))
    timing = [data.draw(st.lists(st.integers(low, 7), min_size=players, max_size=players)) for low in (0, 1)]
    deadline = max(deadline, *timing[0]) if kind == "deadline" else deadline  # so that round 0 hears from all
    sync = {"kind": kind, "count": count, "deadline": f"{deadline}00 ms"}
    drawn, draw = [], Pool.draw
    with patch.object(Pool, "draw", lambda *arguments: drawn.append(draw(*arguments)) or drawn[-1]):
        result = run(sync, *timing, 20, trials=1, **{"server.aggregate_time": f"{aggregate}00 ms"})
    times, errors = plain_loop(kind, count, deadline, *timing, 20, aggregate, drawn)
    assert tenths(result) == approx(times)
    assert list(result.history["error"]) == approx(errors, rel=1e-7)


def test_a_least_count_as_worked_by_hand():
    # The players take 2, 5 and 11 tenths. At 3 only one is in, so it waits for 5, and likewise for 10. By 13, players
    # 2 (at 11) and 0 (at 12) are in. By 16 so are 0 and 1 (at 15).
    sync = {"kind": "deadline", "deadline": "300 ms", "count": 2}
    assert tenths(run(sync, [0] * 3, [2, 5, 11], 4)) == approx([0, 5, 10, 13, 16])


@pytest.mark.parametrize(
    ("sync", "twin"),
    [
        ({"kind": "deadline", "deadline": "1 ms", "count": 3}, {"kind": "barrier"}),
        ({"kind": "deadline", "deadline": "1 ms", "count": 2}, {"kind": "quorum", "count": 2}),
        ({"kind": "sample", "deadline": "1 d", "count": 2}, {"kind": "sample", "count": 2}),
        ({"kind": "sample", "deadline": "800 ms", "count": 3}, {"kind": "deadline", "deadline": "800 ms"}),
    ],
)
def test_their_extremes_are_other_schedules(sync, twin):
    assert_frame_equal(*(run(kind, [0] * 3, [5, 6, 13], 30, trials=1).history.iloc[:, :4] for kind in (sync, twin)))


@pytest.mark.parametrize("churn", [[], [{"kind": "churn", "mean_online": "1 s", "mean_offline": "3 s"}]])
def test_a_sample_whose_players_all_leave_is_drawn_again(churn):
    events = [{"kind": "offline", "player": player, "at": "30 s"} for player in range(3)] + churn
    sync = {"kind": "sample", "count": 1, "deadline": "200 ms"}
    assert run(sync, [0] * 4, [9] * 4, 60, events=events, trials=4).rounds == 60
    events.append({"kind": "offline", "player": 3, "at": "31 s"})
    assert run(sync, [0] * 4, [9] * 4, 60, events=events, trials=4).outcome == "stalled"


def test_the_advice_lowers_a_count_that_cannot_be_met():
    sync, events = {"kind": "deadline", "deadline": "1 s"}, [{"kind": "offline", "player": 0, "at": "1 s"}]
    assert "sync.count = 2" in run(sync | {"count": 3}, [0] * 3, [1] * 3, 20, events=events).advice
    assert run(sync | {"count": 2}, [0] * 3, [1] * 3, 20, events=events).rounds == 20


@pytest.mark.parametrize(
    ("old", "changes", "new"),
    [
        ({"kind": "quorum", "count": 2}, {"kind": "deadline", "deadline": "1 s"}, (None, 1)),
        ({"kind": "deadline", "deadline": "1 s"}, {"kind": "sample", "count": 2}, (2, None)),
        ({"kind": "quorum", "count": 2}, {"kind": "deadline", "deadline": "1 s", "count": 3}, (3, 1)),
        ({"kind": "deadline", "deadline": "1 s", "count": 2}, {"kind": "deadline"}, (2, 1)),
        ({"kind": "sample", "deadline": "1 s", "count": 2}, {"kind": "deadline"}, (None, 1)),
    ],
)
def test_a_change_of_kind_drops_a_required_key_that_becomes_optional(old, changes, new):
    sync = mpfl_sim.load({"sync": old}, {"sync": changes}).sync
    assert (sync.count, sync.deadline) == new

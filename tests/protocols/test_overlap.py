"""Overlap, against times worked by hand and a plain loop."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import cli, examples, file_game
from linear_game import LinearGame
from pytest import approx
from test_schedules import STEP, run, tenths

import mpfl_sim
from mpfl_sim.base.errors import InputError

OVERLAP = {"overlap": True}


def plain_loop(latencies, step_times, rounds, steps, aggregate=0, up=0, down=0):
    """Each publication's time and error. `up` and `down` are how long a message takes to drain."""
    game, latency = LinearGame(len(latencies)), np.array(latencies)
    joints, own = [game.x0], game.x0.copy()
    done, arrived = np.zeros(len(latency)), latency + up
    times, received = [arrived.max() + aggregate], [np.zeros(len(latency))]
    for update in range(1, rounds + 1):
        received.append(np.maximum(times[-1] + latency, received[-1]) + down)
        used = max(update - 2, 0)
        done = np.maximum(done, received[1 + used]) + steps * np.array(step_times)
        arrived = np.maximum(done + latency, arrived) + up
        times.append(max(arrived.max(), times[-1]) + aggregate)
        for player, block in enumerate(game.blocks):
            view = joints[used].copy()
            view[block] = own[block]
            own[block] = game.improved(player, view, steps, STEP)
        joints.append(own.copy())
    return times, [game.error(joint) for joint in joints]


@examples(60)
@given(st.data(), st.integers(2, 4), st.integers(1, 3), *[st.sampled_from([0, 0, 1, 4, 20])] * 3, st.booleans())
def test_times_and_iterates_equal_a_plain_loop(data, count, steps, aggregate, up, down, eventful):
    latencies, step_times = (data.draw(st.lists(st.integers(0, 7), min_size=count, max_size=count)) for _ in range(2))
    more = {"server.aggregate_time": f"{aggregate}00 ms"}
    more["players.uplink"] = f"{160 / up} B/s" if up else "unlimited"
    more["players.downlink"] = f"{160 * (count - 1) / down} B/s" if down else "unlimited"
    more["events"] = [{"kind": "offline", "player": 0, "at": "1 d"}] * eventful  # which calls on the solver
    result = run(OVERLAP, latencies, step_times, 12, steps, **more)
    times, errors = plain_loop(latencies, step_times, 12, steps, aggregate, up, down)
    assert tenths(result) == approx(times)
    assert list(result.history["error"]) == approx(errors, rel=1e-7)
    assert (result.staleness_max, result.forecast) == (1, None)


@pytest.mark.parametrize(
    ("latency", "compute", "more", "each", "split"),
    [
        (1, 5, {}, 0.5, {"compute": 1}),
        (4, 2, {}, (0.2 + 0.8) / 2, {"latency": 0.8, "compute": 0.2}),
        (1, 2, {"players.uplink": "16 B/s"}, 1, {"transfer": 1}),
        (1, 2, {"players.downlink": "16 B/s"}, 1, {"transfer": 1}),
    ],
)
def test_a_round_takes_its_slowest_stage_and_the_split_says_which(latency, compute, more, each, split):
    result = run(OVERLAP, [latency] * 2, [compute] * 2, 300, **more)
    assert (tenths(result)[300] - tenths(result)[100]) / 2000 == approx(each)
    assert result.time_split == approx(dict.fromkeys(result.time_split, 0) | split, abs=0.02)


def test_queued_messages_keep_their_order_under_jitter_and_over_a_detour():
    links = [("A", "S", 1), ("A", "B", 40), ("B", "S", 40)]
    network = [{"source": a, "target": b, "latency": f"{ms} ms", "bandwidth": "400 B/s"} for a, b, ms in links]
    events = [{"kind": "link-failure", "source": "A", "target": "S", "at": "1.3 s", "until": "2.9 s"}]
    events += [{"kind": "churn", "mean_online": "1 s", "mean_offline": "300 ms"}]
    jitter = {"distribution": "exponential", "mean": "200 ms", "per": "use"}
    more = {"network.links": network, "server.site": "S", "players.site": "A", "players.latency": jitter}
    result = run(OVERLAP, [0] * 3, [0, 1, 0], 25, events=events, trials=1, **more, **{"output.spans": 26})
    assert list(result.history["error"]) == approx(plain_loop([0] * 3, [0] * 3, 25, 1)[1])
    for _, spans in result.spans.groupby(["player", "kind"]):
        assert spans.sort_values(["end_s", "start_s"])["start_s"].is_monotonic_increasing


def test_a_player_that_leaves_for_good_stalls_it():
    events = [{"kind": "offline", "player": 1, "at": "3.5 s"}]
    result = run(OVERLAP, [1, 1], [1, 1], 50, events=events, **{"players.uplink": "16 B/s"})
    assert (result.outcome, result.bytes_in_flight) == ("stalled", 0)
    assert result.bytes_dropped > 0


def test_the_advice_blames_overlap_where_the_barrier_is_stable():
    # A round multiplies by 1 − γ ± 2γi under the barrier: stable up to γ = 0.4. One round's delay lowers that.
    game = file_game([1, 1], [[1, 2], [-2, 1]], [0, 0], [1, 1])
    scenario = {"game": game, "algorithm": {"step_size": 0.3}, "sync": OVERLAP, "stop": {"epsilon": 1e-6}}
    result = mpfl_sim.simulate(scenario)
    assert result.outcome == "diverged" and "sync.overlap = false" in result.advice
    assert mpfl_sim.simulate(mpfl_sim.load(scenario, {"sync.overlap": False})).outcome == "reached"


def test_check_claims_no_forecast():
    reply = cli("check", "robots", "--set", "sync.overlap=true")
    assert "barrier with overlap" in reply.out and "Forecast: none, as under overlap" in reply.out


@pytest.mark.parametrize(
    ("tables", "said"),
    [
        ({"sync": {"kind": "async", "overlap": True}}, 'sync.overlap: .*"barrier"'),
        ({"sync": OVERLAP, "peers": {}}, "sync.overlap: this needs a server"),
        ({"sync": OVERLAP, "regions": [{"players": [0]}]}, "sync.overlap: a region's barriers"),
    ],
)
def test_what_it_cannot_go_with_is_refused(tables, said):
    with pytest.raises(InputError, match=said):
        mpfl_sim.load(tables)

"""What explains an answer covers the time up to ε, and names what is worth changing."""

import logging

import pytest
from kit import fault, simulate
from pytest import approx

from mpfl_sim.simulation import timing

STATES = ("compute", "send", "receive", "wait")


def test_an_outage_after_epsilon_explains_nothing():
    result, calm = fault("outage-after-epsilon"), fault("outage-after-epsilon", changes={"events": None})
    assert result.time_s > 2 > calm.time_s
    assert result.time_split == approx(calm.time_split) and result.time_split["compute"] == approx(1)
    assert result.bottleneck["player"] == calm.bottleneck["player"] == 4
    # Two rounds of 5 ms, in which the quick players compute for 1 ms.
    assert list(result.players["compute_to_epsilon_s"]) == approx([0.002] * 4 + [0.01])
    assert list(result.players["wait_to_epsilon_s"]) == approx([0.008] * 4 + [0], abs=1e-12)
    assert list(result.players["bytes_up_to_epsilon"]) == [3 * 8] * 5


@pytest.mark.parametrize("changes", [{}, {"sync.kind": "async"}, {"peers.protocol": "gossip"}], ids=str)
def test_the_accounts_to_epsilon_are_those_of_a_run_that_stops_there(changes):
    changes = changes | {"players.uplink": "20 kB/s", "players.latency": "1 ms"}
    changes |= {"algorithm.noise_std": 1e-3, "trials": 1, "draws": 8}  # the confirmation runs on past ε
    result = fault("jitter-runs-on", changes=changes)
    stop = {"stop.epsilon": None, "stop.time": f"{result.time_to_epsilon_s!r} s"}
    cut = fault("jitter-runs-on", changes=changes | stop)
    assert result.rounds >= result.rounds_to_epsilon + 50
    for state in STATES:
        assert list(result.players[f"{state}_to_epsilon_s"]) == approx(list(cut.players[f"{state}_s"]), abs=1e-12)
    for table, columns in (("players", ("bytes_up", "bytes_down")), ("links", ("bytes", "utilisation"))):
        for column in columns:
            wanted = list(getattr(cut, table)[column])
            assert list(getattr(result, table)[f"{column}_to_epsilon"]) == approx(wanted, nan_ok=True)
            assert getattr(cut, table)[f"{column}_to_epsilon"].isna().all()
    assert result.time_split == approx(cut.time_split) and result.busiest_link == approx(cut.busiest_link)


def test_a_second_straggler_is_named_with_the_first():
    result = fault("two-stragglers")
    assert (result.bottleneck["player"], result.bottleneck["close_behind"]) == (3, [2])
    assert "without player 2" in str(result)
    # Following that: one alone gains 0.1%, and both gain ten times.
    one, both = (
        fault("two-stragglers", changes={"players.step_time": ["1 ms", "1 ms", third, "1 ms"]}).time_to_epsilon_s
        for third in ("9.99 ms", "1 ms")
    )
    assert (one, both) == approx((0.999 * result.time_to_epsilon_s, 0.1 * result.time_to_epsilon_s))


@pytest.mark.parametrize(
    ("changes", "behind"),
    [
        ({"regions": [{"players": [0, 2]}, {"players": [1, 3]}]}, [2]),
        # Player 2 takes 1 ms, and the way from its region to the server and back takes 8.9 ms.
        ({"regions": [{"players": [2], "latency": "2.225 ms"}], "players.step_time[2]": "1 ms"}, [2]),
        ({"regions": [{"players": [3], "latency": "1 ms"}]}, []),
        # Under overlap, (1 ms + a round trip of 18.8 ms) / 2, or 8 B at 808 B/s, is 9.9 ms too.
        ({"sync.overlap": True, "players.step_time[2]": "1 ms", "players.latency[2]": "9.4 ms"}, [2]),
        ({"sync.overlap": True, "players.step_time[2]": "1 ms", "players.uplink[2]": "808 B/s"}, [2]),
        ({"sync.overlap": True, "players.step_time[2]": "1 ms", "players.latency[2]": "5 ms"}, []),
    ],
    ids=str,
)
def test_a_second_straggler_is_named_across_regions_and_under_overlap(changes, behind):
    result = fault("two-stragglers", changes=changes | {"algorithm.step_size": 0.01})
    assert (result.bottleneck["player"], result.bottleneck["close_behind"]) == (3, behind)


def test_the_last_of_equal_players_in_a_queue_is_no_bottleneck():
    changes = {"network.transport": "packet", "server.uplink": "100 kB/s", "players.step_time": "1 ms"}
    assert fault("two-stragglers", changes=changes).bottleneck is None
    assert fault("two-stragglers", changes=changes | {"players.step_time[1]": "50 ms"}).bottleneck["player"] == 1


@pytest.mark.parametrize("peers", [{}, {"protocol": "gossip"}, {"protocol": "gossip", "wait": False}], ids=str)
@pytest.mark.parametrize("coupling", [0, 0.3])
def test_a_slow_peer_is_the_bottleneck(peers, coupling):
    changes = {"peers": peers | {"graph": "complete"}, "players.step_time[2]": "1 ms", "game.coupling": coupling}
    bottleneck = fault("two-stragglers", changes=changes).bottleneck
    assert (bottleneck["player"], bottleneck["close_behind"]) == (3, [])


def test_equal_players_have_no_bottleneck_and_an_unlimited_link_is_never_busy():
    result = fault("two-stragglers", changes={"players.step_time": "1 ms"})
    assert result.bottleneck is None and "Busiest" not in str(result)
    assert "Busiest link: server downlink" in str(fault("two-stragglers", changes={"server.downlink": "1 MB/s"}))


def test_fast_churn_is_soon_named(monkeypatch, caplog):
    monkeypatch.setattr(timing, "_IDLE_EVENTS", 5000)
    churn = {"kind": "churn", "mean_online": "100 us", "mean_offline": "100 us"}
    tables = {"game": {"kind": "cournot", "players": 2}, "players": {"step_time": "0.5 s"}, "events": [churn]}
    with caplog.at_level(logging.WARNING):
        simulate(**tables, trials=1, stop={"rounds": 1})
    assert ["mean_online" in message for message in caplog.messages] == [True]


def test_thousands_of_link_failures_each_delay_a_message():
    # The link is down for the first half of each second, and a round needs it at its start and end.
    links = [{"source": "A", "target": "B", "latency": 0, "bandwidth": "unlimited"}]
    down = {"kind": "link-failure", "source": "A", "target": "B"}
    result = simulate(
        game={"kind": "cournot", "players": 2},
        network={"links": links},
        server={"site": "A"},
        players={"site": "B", "step_time": "0.7 s"},
        events=[down | {"at": f"{second} s", "until": f"{second}.5 s"} for second in range(2000)],
        stop={"rounds": 1999},
    )
    assert result.time_s == approx(1999.5)

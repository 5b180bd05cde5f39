"""Traces, absences and failures, on cases worked by hand."""

import pytest
from pytest import approx

import mpfl_sim

PAIR = {"kind": "cournot", "players": 2}


def times(scenario, rounds=1):
    result = mpfl_sim.simulate({"game": PAIR, "stop": {"rounds": rounds}} | scenario)
    return list(result.history["time_s"])


@pytest.fixture(params=["alone", "shared", "routed"])
def traced(request, tmp_path):
    """Player 0's uplink carries 1 MB/s for 2 s, nothing for 3 s, 2 MB/s for 1 s, and loops. Each solver is tried."""
    (tmp_path / "trace.csv").write_text("time,rate\n0,8\n2,0\n5,16\n6,16\n")

    def scenario(size, **trace):
        uplink = {"trace": str(tmp_path / "trace.csv"), "unit": "Mbit/s", **trace}
        players = {"uplink": [uplink, "1 TB/s"], "action_size": [size, "1 B"], "step_time": "1 s"}
        if request.param == "routed":
            links = [{"source": "A", "target": "B", "latency": 0, "bandwidth": "1 TB/s"}]
            return {"players": players | {"site": "A"}, "server": {"site": "B"}, "network": {"links": links}}
        return {"players": players, "server": {"downlink": "1 GB/s"} if request.param == "shared" else {}}

    return scenario


def test_a_transfer_waits_out_a_traces_outage(traced):
    # 2 MB go by t = 2, and the last 1 MB from t = 5. From t = 6.5: 1.5 MB by t = 8, and 1.5 MB from t = 11.
    assert times(traced("3 MB")) == approx([5.5, 11.75], rel=1e-5)


def test_a_transfer_crosses_a_traces_loop(traced):
    # Two loops carry 8 MB, and the ninth takes 1 s.
    assert times(traced("9 MB"))[0] == approx(13, rel=1e-5)


def test_an_offset_starts_a_trace_later(traced):
    # From 4 s into the loop: 1 s of outage, 2 MB in 1 s, and 1 MB in 1 s.
    assert times(traced("3 MB", offset="4 s"))[0] == approx(3, rel=1e-5)


def triangle(*events):
    """A is 1 s from S at 1 MB/s, or 3 s at 0.5 MB/s by way of B. Player 1 sits with the server."""
    links = [("A", "S", "1 s", "1 MB/s"), ("A", "B", "1 s", "0.5 MB/s"), ("B", "S", "2 s", "1 MB/s")]
    return {
        "server": {"site": "S"},
        "players": {"site": ["A", "S"], "action_size": ["4 MB", "1 MB"], "step_time": "1 s"},
        "network": {
            "links": [dict(zip(("source", "target", "latency", "bandwidth"), link, strict=True)) for link in links]
        },
        "events": [{"kind": "link-failure", "source": "A", "target": "S"} | event for event in events],
    }


def test_a_failure_in_mid_transfer_sends_the_rest_another_way():
    # 1 MB has gone by t = 2. The other 3 MB take 3 s + 6 s. Round 1 takes 3 + 2 down, 1, and 3 + 8 up.
    assert times(triangle({"at": "2 s"})) == approx([11, 28])


def test_traffic_returns_to_a_repaired_link():
    # Round 1 takes 1 + 1 down, 1, and 1 + 4 up.
    assert times(triangle({"at": "2 s", "until": "10 s"})) == approx([11, 19])


def test_a_partition_that_heals_only_delays():
    # The last 3 MB wait for t = 20, and take 1 s + 3 s.
    assert times(triangle({"at": "2 s", "until": "20 s"}, {"at": 0, "target": "B"}))[0] == approx(24)


@pytest.mark.parametrize("churn", [[], [{"kind": "churn", "mean_online": "9 s", "mean_offline": "1 s"}]])
def test_a_partition_stalls_and_names_who_is_cut_off(churn):
    scenario = triangle({"at": "60 s"}, {"at": "60 s", "target": "B"})
    result = mpfl_sim.simulate(scenario | {"game": PAIR, "events": scenario["events"] + churn})
    assert result.outcome == "stalled"
    assert "player 0 is cut off" in result.advice


def test_a_links_rate_changes_in_mid_transfer():
    # 1 MB by t = 2, 1 MB more by t = 6, and 2 MB at the old rate.
    change = {"kind": "link-change", "at": "2 s", "until": "6 s", "bandwidth": "0.25 MB/s"}
    assert times(triangle(change))[0] == approx(8)


def test_a_longer_latency_moves_the_route():
    # At 5 s the direct link loses to the detour's 3 s, where 4 MB take 8 s.
    assert times(triangle({"kind": "link-change", "at": 0, "latency": "5 s"}))[0] == approx(11)


def test_an_access_link_changes():
    # 1 MB/s for 1 s, then 3 MB at 2 MB/s. Round 1 adds 2 s of latency, 1 s of compute and 2 s of upload.
    change = {"kind": "access-change", "player": 0, "at": "1 s", "uplink": "2 MB/s", "latency": "1 s"}
    players = {"uplink": ["1 MB/s", "unlimited"], "action_size": "4 MB", "step_time": "1 s"}
    assert times({"players": players, "events": [change]}) == approx([2.5, 7.5])


@pytest.mark.parametrize(("at", "until"), [("0.5 s", "10.5 s"), ("2 s", "12 s"), ("3.5 s", "13.5 s")])
def test_an_offline_player_carries_on_where_it_stopped(at, until):
    # Upload 1 s, compute 2 s, upload 1 s. An absence of 10 s in any of them adds 10 s.
    players = {"uplink": "1 MB/s", "action_size": "1 MB", "step_time": "2 s"}
    assert times({"players": players, "events": [{"kind": "offline", "player": 1, "at": at, "until": until}]})[
        1
    ] == approx(14)


GONE = {
    "game": {"kind": "cournot"},
    "algorithm": {"step_size": 0.1},
    "events": [{"kind": "offline", "player": 2, "at": "3.5 ms"}],
    "stop": {"epsilon": 1e-8, "rounds": 2000},
}


def test_a_barrier_stalls_when_a_player_is_gone_for_good():
    result = mpfl_sim.simulate(GONE)
    assert (result.outcome, result.rounds, result.time_to_epsilon_s) == ("stalled", 3, None)
    assert "player 2" in result.advice


@pytest.mark.parametrize("sync", [{"kind": "deadline", "deadline": "2 ms"}, {"kind": "async"}])
def test_other_schedules_keep_publishing_and_reach_a_plateau(sync):
    result = mpfl_sim.simulate(GONE | {"sync": sync})
    assert (result.outcome, result.rounds) == ("plateau", 2000)
    assert "player 2" in result.advice


def test_sampling_passes_over_players_that_are_offline():
    events = [{"kind": "offline", "player": 2, "at": "1 us"}]
    scenario = {"sync": {"kind": "sample", "count": 1}, "events": events, "trials": 1, "seed": 1}
    result = mpfl_sim.simulate(GONE | scenario)
    assert (result.rounds, result.players["updates"][2]) == (2000, 0)


def test_churn_keeps_a_player_away_for_its_share_of_the_time():
    # Online 3 s in every 4, a lone player needs 4/3 of its 2,000 s of compute.
    churn = {"kind": "churn", "mean_online": "3 s", "mean_offline": "1 s", "players": [0]}
    scenario = {"game": PAIR, "players": {"step_time": ["10 s", 0]}, "events": [churn], "stop": {"rounds": 200}}
    assert mpfl_sim.simulate(scenario).time_s == approx(2000 * 4 / 3, rel=0.02)


def test_an_event_that_ends_takes_back_its_own_change():
    def change(latency, at, until):
        return {"kind": "access-change", "player": "server", "latency": latency, "at": at, "until": until}

    events = [change("1 s", "0 s", "100 s"), change("0.1 s", "0.2 s", "50 s"), change("1 s", "0.4 s", "0.6 s")]
    assert times({"events": events, "players": {"step_time": 0}}, 2) == approx([1, 1.2, 1.4])


def test_utilisation_follows_events():
    # Room for 1 MB in the first second and 4 MB in the next half. Each of the two players sends 2.5 MB.
    faster = {"kind": "access-change", "player": "server", "downlink": "8 MB/s", "at": "1 s"}
    tables = {"server": {"downlink": "1 MB/s"}, "players": {"action_size": "2.5 MB", "step_time": "10 s"}}
    result = mpfl_sim.simulate({"game": PAIR, "events": [faster], "stop": {"time": "2 s"}} | tables)
    assert result.links.set_index("link")["utilisation"]["server downlink"] == approx(5 / 9)


def test_utilisation_follows_a_trace(traced):
    scenario = traced("1 MB", offset="5 s") | {"game": PAIR, "stop": {"time": "0.8 s"}}
    assert mpfl_sim.simulate(scenario).links["utilisation"][0] == approx(1 / 1.6)


@pytest.mark.parametrize("tables", [{}, {"peers": {"graph": "path"}}])
def test_time_offline_in_mid_transfer_is_waiting(tables):
    # Round 1 ends after two transfers of 1 s and one step of 1 s, or between peers after one of each, and 10 s offline.
    away = {"kind": "offline", "player": 0, "at": "0.5 s", "until": "10.5 s"}
    players = {"uplink": "1 MB/s", "action_size": "1 MB", "step_time": "1 s"}
    result = mpfl_sim.simulate({"game": PAIR, "players": players, "events": [away], "stop": {"rounds": 1}} | tables)
    assert result.time_split["waiting"] * result.time_s == approx(10)

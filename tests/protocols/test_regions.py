"""Regional servers, against times and bytes worked by hand and a plain loop."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import cli, examples, file_game, simulate
from linear_game import LinearGame
from pytest import approx
from test_schedules import STEP, run, tenths

import mpfl_sim
from mpfl_sim import figures
from mpfl_sim.base.errors import InputError

BARRIER = {"kind": "barrier"}
TWO = [{"players": [0, 1, 2], "rounds": 3}, {"players": "3..4"}]


def plain_loop(latencies, step_times, regions, far, rounds, steps):
    """`regions` are (players, latency, rounds), and `far` is the server's latency."""
    game = LinearGame(len(latencies))
    alone = set(range(len(latencies))).difference(*(players for players, _, _ in regions))
    parties = [*regions, *(([player], 0, 1) for player in alone)]
    joint, errors = game.x0.copy(), [1]
    for _ in range(rounds):
        published = joint.copy()
        for players, _, barriers in parties:
            local = published.copy()
            for _ in range(barriers):
                for player, action in [(player, game.improved(player, local, steps, STEP)) for player in players]:
                    local[game.blocks[player]] = joint[game.blocks[player]] = action
        errors.append(game.error(joint))
    first = max(max(latencies[player] for player in players) + 2 * own + far for players, own, _ in parties)
    each = max(
        2 * (own + far) + barriers * max(2 * (latencies[p] + own) + steps * step_times[p] for p in players)
        for players, own, barriers in parties
    )
    return [first + round * each for round in range(rounds + 1)], errors


@examples(50)
@given(st.data(), st.lists(st.integers(0, 2), min_size=2, max_size=5), st.integers(0, 9), st.integers(1, 3))
def test_times_and_iterates_equal_a_plain_loop(data, homes, far, steps):
    count = len(homes)
    latencies, step_times = (data.draw(st.lists(st.integers(0, 7), min_size=count, max_size=count)) for _ in range(2))
    groups = filter(None, ([player for player in range(count) if homes[player] == home] for home in (0, 1)))
    regions = [(players, data.draw(st.integers(0, 3)), data.draw(st.integers(1, 4))) for players in groups]
    tables = [{"players": players, "latency": f"{own}00 ms", "rounds": rounds} for players, own, rounds in regions]
    result = run(BARRIER, latencies, step_times, 6, steps, regions=tables, **{"server.latency": f"{far}00 ms"})
    times, errors = plain_loop(latencies, step_times, regions, far, 6, steps)
    assert tenths(result) == approx(times)
    assert list(result.history["error"]) == approx(errors, rel=1e-7)
    assert result.time_split["waiting"] == approx(0, abs=1e-9)


@pytest.mark.parametrize("game", ["n-player", "graph", "cournot"])
@pytest.mark.parametrize("compression", ["none", "rand-k"])
def test_one_round_gives_the_barriers_iterates_and_downloads(game, compression):
    tables = {"game": {"kind": game, "players": 6, "samples": 8}, "compression": {"kind": compression}, "trials": 2}
    tables |= {"algorithm": {"local_steps": 3, "batch": 2}, "server": {"sends": "needed"}, "stop": {"rounds": 8}}
    plain, regional = simulate(**tables), simulate(**tables, regions=[{"players": [0, 3, 4]}, {"players": [1]}])
    assert list(regional.history["error"]) == approx(list(plain.history["error"]), rel=1e-12)
    assert list(regional.players["bytes_down"]) == approx(list(plain.players["bytes_down"]))
    assert regional.summary["forecast"] == plain.summary["forecast"]


def test_a_summed_game_has_the_iterates_of_its_own_matrix():
    tables = {"algorithm": {"local_steps": 2, "step_size": 0.05}, "regions": TWO, "stop": {"rounds": 5}}
    summed = {"kind": "cournot", "players": 6, "dim": 2}
    game = mpfl_sim.load({"game": summed}).game.build()
    dense = file_game(game.dims, game.jacobian(), -game.jacobian() @ game.equilibrium, game.start)
    one, other = (list(simulate(game=each, **tables).history["error"]) for each in (summed, dense))
    assert one == approx(other)


@pytest.mark.parametrize(
    ("changes", "server", "player_0"),
    [
        # Actions of 80 B, for 4 rounds. The regions get 3 and 4 of them, and player 5 gets 5.
        # Player 0 gets 5, then 2 and 2.
        ({}, (4 * 12 * 80, 5 * 6 * 80), 4 * 9 * 80),
        ({"server.sends": "joint"}, (4 * 18 * 80, 5 * 6 * 80), 4 * 12 * 80),
        # On a ring each region, and player 5, needs two outsiders. Player 0 needs 5 and 1, then 1 and 1.
        ({"server.sends": "needed", "game.kind": "graph"}, (4 * 6 * 80, 5 * 6 * 80), 4 * 4 * 80),
        ({"server.sends": "needed", "game.kind": "cournot"}, (4 * 3 * 80, 5 * 6 * 80), 4 * 3 * 80),
        # A difference is 20 B, and the first region's players each have three in a round. The first messages go whole.
        (
            {"compression.kind": "float16"},
            (12 * 80 + 3 * (3 * 20 + (180 + 20) + (180 + 40)), 6 * 80 + 4 * (180 + 60)),
            5 * 80 + (3 * 5 + 4 * 4) * 20,
        ),
    ],
)
def test_the_outside_actions_cross_once(changes, server, player_0):
    scenario = {"game": {"players": 6, "dim": 10, "samples": 2}, "regions": TWO, "stop": {"rounds": 4}}
    result = mpfl_sim.simulate(mpfl_sim.load(scenario, changes))
    carried = result.links.set_index("link")["bytes"]
    assert (carried["server uplink"], carried["server downlink"], carried["player 0 downlink"]) == (*server, player_0)
    assert result.bytes_total == carried.filter(like="uplink").sum() == result.history["bytes_total"].iloc[-1]
    assert list(result.players["updates"]) == [12, 12, 12, 4, 4, 4]


ON_A_MAP = {
    "game": {"players": 3, "dim": 1, "samples": 2},
    "players": {"site": ["Far", "Far", "Home"], "action_size": "1 MB", "step_time": "100 ms"},
    "server": {"site": "Home"},
    "regions": [{"players": [0, 1], "site": "Far", "rounds": 2, "uplink": "4 MB/s"}],
    "network": {"links": [{"source": "Far", "target": "Home", "latency": "50 ms", "bandwidth": "1 MB/s"}]},
    "algorithm": {"step_size": 0.01},
    "stop": {"rounds": 3},
}


@pytest.mark.parametrize(
    ("changes", "times"),
    [
        # 2 MB come over the link in 2.05 s. A round is 1 MB back (1.05 s), 2 × 2 MB and 2 × 1 MB out of the regional
        # server (1 s and 0.5 s), two steps (0.2 s), and 2.05 s again.
        ({}, [2.05, 6.85, 11.65, 16.45]),
        ({"scale": {"latency": 2, "bandwidth": 0.5, "step_time": 2}}, [4.1, 13.7, 23.3, 32.9]),
        (
            {"events": [{"kind": "access-change", "player": "region 0", "at": "6.85 s", "uplink": "2 MB/s"}]},
            [2.05, 6.85, 13.15, 19.45],
        ),
        ({"events": [{"kind": "offline", "player": 1, "at": "4.15 s", "until": "5.15 s"}]}, [2.05, 7.85, 12.65, 17.45]),
    ],
)
def test_times_on_a_map_as_worked_by_hand(changes, times):
    assert list(mpfl_sim.simulate(mpfl_sim.load(ON_A_MAP, changes)).history["time_s"]) == approx(times)


def test_a_regional_server_pays_its_sites_price():
    result = simulate(**ON_A_MAP, cost={"per_gb": {"Far": 1000, "Home": 0}})
    assert result.money == approx((2 + 2) + 3 * (4 + 2 + 2 + 2 + 2))  # in MB: round 0, then two barriers and the way on


def test_to_a_schedule_a_region_is_one_party():
    # The region answers after 2 × 3 tenths, and player 2 after 4.
    regions = [{"players": [0, 1], "rounds": 2}]
    assert tenths(run({"kind": "async"}, [0] * 3, [1, 3, 4], 5, regions=regions)) == approx([0, 4, 6, 8, 12, 16])
    sampled = run({"kind": "sample", "count": 1}, [0] * 3, [1, 3, 4], 20, regions=regions, trials=1)
    inside, same, outside = sampled.players["updates"]
    assert inside == same and inside / 2 + outside == 20 and sampled.time_s == approx(0.3 * inside + 0.4 * outside)


@pytest.mark.parametrize(
    "event", [{"kind": "offline", "player": 1}, {"kind": "link-failure", "source": "Far", "target": "Home"}]
)
def test_the_advice_after_a_stall_lets_the_rest_go_on(event):
    scenario = mpfl_sim.load(ON_A_MAP, {"events": [event | {"at": "5 s"}], "stop.rounds": 9})
    advice = mpfl_sim.simulate(scenario).advice
    assert ("player 1 went offline" in advice or "players 0, 1 are cut off" in advice) and "deadline" in advice
    assert mpfl_sim.simulate(mpfl_sim.load(scenario, {"sync": {"kind": "deadline", "deadline": "9 s"}})).rounds == 9


def test_the_advice_blames_the_frozen_outsiders_where_the_barrier_is_stable():
    game = file_game([1, 1], [[1, 2], [-2, 1]], [0, 0], [1, 1])
    regions = [{"players": [player], "rounds": 9} for player in (0, 1)]
    scenario = {"game": game, "algorithm": {"step_size": 0.3}, "regions": regions, "stop": {"epsilon": 1e-6}}
    result = mpfl_sim.simulate(scenario)
    assert result.outcome == "diverged" and "regions[0].rounds = 1 and regions[1].rounds = 1" in result.advice
    assert mpfl_sim.simulate(mpfl_sim.load(scenario, {f"regions[{k}].rounds": 1 for k in (0, 1)})).outcome == "reached"


def test_a_stored_run_shows_its_regions(tmp_path):
    simulate(**ON_A_MAP, output={"spans": 3}).save(tmp_path)
    result = mpfl_sim.Result.load(tmp_path)
    assert list(result.players["region"].fillna("")) == ["region 0", "region 0", ""]
    own = result.spans.query("region == 'region 0' and round == 1")
    assert list(own["kind"]) == ["receive", "send"] and list(own["end_s"]) == approx([3.1, 6.85])
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [event["args"]["name"] for event in events if event["name"] == "process_name"][-1] == "region 0"
    assert figures.gantt(result).axes[0].get_yticklabels()[-1].get_text() == "region 0 (Far)"
    assert "regional server" in [text.get_text() for text in figures.network(result).legends[0].get_texts()]
    report = cli("check", tmp_path, "--json").json()
    assert [player["to"] for player in report["players"]] == ["region 0", "region 0", "server"]
    assert (report["regional_servers"][0]["round_trip_s"], report["forecast"]) == (0.1, None)
    assert mpfl_sim.simulate(tmp_path).time_s == result.time_s


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"regions[0].players": [0, 3]}, r"regions\[0\].players: there is no player 3"),
        ({"regions[0].players": []}, r"regions\[0\].players"),
        ({"regions": [{"players": [0, 1]}, {"players": [1]}]}, r"regions\[1\].players: player 1 is in region 0"),
        ({"regions[0].site": None}, r"regions\[0\].site: this key is missing"),
        ({"regions[0].site": "Farr"}, r'regions\[0\].site: .*"Far"'),
        ({"regions[0].rounds": 0}, r"regions\[0\].rounds"),
        ({"sync": {"kind": "quorum", "count": 3}}, "sync.count: a region counts as one"),
        ({"peers.graph": "ring"}, "regions: .* has none"),
        ({"events": [{"kind": "access-change", "player": "region 1", "at": 0, "latency": 0}]}, "no region 1"),
    ],
)
def test_what_is_refused(changes, said):
    with pytest.raises(InputError, match=said):
        mpfl_sim.load(ON_A_MAP, changes)

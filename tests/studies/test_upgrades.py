"""`upgrades` against times worked by hand, and against runs with the changes made."""

import pytest
from kit import cli
from pytest import approx

from mpfl_sim import InputError, load, simulate, upgrades


def fleet(count=4, **tables):
    game = {"kind": "cournot", "players": count}
    return {"game": game, "algorithm": {"local_steps": 10, "step_size": 0.02}, "stop": {"epsilon": 1e-2}} | tables


def speedups(result):
    return {tuple(row["changes"]): row["speedup"] for row in result.upgrades}


def real_speedup(scenario, changes):
    return simulate(scenario).time_to_epsilon_s / simulate(load(scenario, changes)).time_to_epsilon_s


@pytest.mark.parametrize("factor", [2, 4])
def test_two_equal_stragglers_hide_each_other(factor):
    scenario = fleet(players={"step_time": ["1 ms", "10 ms", "1 ms", "10 ms"], "latency": "10 ms"})
    result, rounds = upgrades(scenario, factor=factor), simulate(scenario).rounds_to_epsilon
    found, pair = speedups(result), ("players.step_time[1]", "players.step_time[3]")
    assert next(iter(found)) == pair
    assert found[pair] == approx((10 + rounds * 120) / (10 + rounds * (20 + 100 / factor)))
    assert found[pair[:1]] == found[pair[1:]] == approx(1)
    assert "No single change" in repr(result)


def test_stragglers_for_different_reasons_hide_each_other_too():
    players = {"step_time": ["10 ms", "0 s", "0 s", "0 s"], "action_size": "125 kB"}
    players["uplink"] = ["unlimited", "10 Mbit/s", "unlimited", "unlimited"]
    assert upgrades(fleet(players=players)).upgrades[0]["changes"] == ["players.step_time[0]", "players.uplink[1]"]


def test_bbr_and_streams_are_tried_and_cost_nothing(tmp_path):
    # A window of 100 kB a round trip is the limit, so 16 streams beat any halved latency.
    network = {"transport": "tcp", "packet_check": False, "window": "100 kB"}
    scenario = fleet(2, players={"latency": "50 ms", "action_size": "20 MB"}, network=network)
    result = upgrades(scenario)
    free = {row["label"]: row for row in result.upgrades if row["free"]}
    assert {"network.congestion_control = bbr", "network.streams = 4", "network.streams = 16"} <= free.keys()
    assert [row["speedup"] for row in free.values()] == approx(
        [real_speedup(scenario, row["settings"]) for row in free.values()]
    )
    assert "Set network.streams = 16, which costs nothing" in repr(result) and "The best upgrade by 2×" in repr(result)
    result.save(tmp_path / "out")
    assert cli("report", tmp_path / "out").status == 0
    assert ">nothing<" in (tmp_path / "out" / "report.html").read_text(encoding="utf-8")


def test_two_slow_links_of_one_route_hide_each_other():
    players = {"step_time": "0 s", "action_size": ["1 B", "1 B", "1 B", "1 MB"], "uplink": "10 Mbit/s"}
    found = speedups(upgrades(fleet(players=players, server={"downlink": "12 Mbit/s"})))
    assert next(iter(found.items())) == (("players.uplink[3]", "server.downlink"), approx(2, rel=1e-3))
    assert [found["players.uplink[3]",], found["server.downlink",]] == approx([1.2, 1], rel=1e-3)


def test_five_hundred_players_take_few_runs_and_are_grouped():
    slow = [7, 100, 101, 300, 499]
    players = {"step_time": ["9 ms" if player in slow else "1 ms" for player in range(500)], "latency": "1 ms"}
    result = upgrades(fleet(500, players=players))
    assert result.upgrades[0]["changes"] == [f"players.step_time[{player}]" for player in slow]
    assert result.runs <= 12
    assert {row["equal_players"] for row in result.upgrades if row["count"] == 1} == {5}


LINKS = [
    {"source": "A", "target": "B", "latency": "40 ms", "bandwidth": "8 Mbit/s"},
    {"source": "B", "target": "C", "latency": "1 ms", "bandwidth": "1 Gbit/s"},
]
ROUTED = {"network": {"links": LINKS}, "server": {"site": "A"}}
ROUTED["players"] = {"site": ["A", "B", "C", "C"], "action_size": "10 kB"}
BACK = {"reverse_bandwidth": "1 Mbit/s", "reverse_latency": "90 ms"}
UNEVEN = ROUTED | {"network": {"links": [LINKS[0] | BACK, LINKS[1]]}}
NARROWED = {"kind": "link-change", "source": "A", "target": "B", "at": "1 s", "bandwidth": "500 kbit/s"}
DRAWN = {"distribution": "exponential", "mean": "20 ms", "per": "use"}
SLOWED = {"kind": "access-change", "player": 2, "at": "20 ms", "uplink": "1 kbit/s"}
STEPS = ["1 ms", "2 ms", "9 ms", "3 ms"]


@pytest.mark.parametrize(
    ("tables", "name", "changes"),
    [
        (ROUTED, "network.links[0].bandwidth", "16 Mbit/s"),
        (ROUTED, "network.links[0].latency", "20 ms"),
        (UNEVEN, "network.links[0].bandwidth", "16 Mbit/s"),
        (UNEVEN, "network.links[0].reverse_bandwidth", "2 Mbit/s"),
        (UNEVEN, "network.links[0].reverse_latency", "45 ms"),
        (
            UNEVEN | {"events": [NARROWED]},
            "network.links[0].bandwidth",
            {"network.links[0].bandwidth": "16 Mbit/s", "network.links[0].reverse_bandwidth": "2 Mbit/s"}
            | {"events[0].bandwidth": "1 Mbit/s"},
        ),
        (
            {"players": {"latency": ["9 ms", "8 ms", "10 ms", "11 ms"]}, "peers": {"graph": "mst"}},
            "players.latency[0]",
            "4.5 ms",
        ),
        (
            {"players": {"step_time": ["1 ms", DRAWN, "1 ms", "1 ms"]}},
            "players.step_time[1]",
            DRAWN | {"mean": "10 ms"},
        ),
        ({"players": {"step_time": STEPS}, "sync": {"kind": "async"}}, "players.step_time[2]", "4.5 ms"),
        ({"players": {"step_time": STEPS}, "peers": {"graph": "ring"}}, "players.step_time[2]", "4.5 ms"),
        ({"players": {"step_time": STEPS}, "scale": {"step_time": 3}}, "players.step_time[2]", "4.5 ms"),
        ({"players": {"step_time": STEPS}, "sync": {"overlap": True}}, "players.step_time[2]", "4.5 ms"),
        ({"regions": [{"players": [0, 1], "latency": "20 ms", "rounds": 2}]}, "regions[0].latency", "10 ms"),
        ({"server": {"latency": "9 ms"}, "network": {"transport": "packet"}}, "server.latency", "4.5 ms"),
        ({"server": {"latency": "9 ms"}, "network": {"transport": "tcp"}}, "server.latency", "4.5 ms"),
        (
            {"events": [SLOWED], "players": {"uplink": "1 Mbit/s"}},
            "players.uplink[2]",
            {"players.uplink[2]": "2 Mbit/s", "events[0].uplink": "2 kbit/s"},
        ),
    ],
)
def test_a_speed_up_is_that_of_a_run_with_the_change_made(tables, name, changes):
    scenario, changes = fleet(**tables), changes if name in changes else {name: changes}
    assert speedups(upgrades(scenario))[tuple(changes)] == approx(real_speedup(scenario, changes), rel=1e-9)
    assert real_speedup(scenario, changes) > 1.05


def test_a_direction_of_a_link_in_a_file_goes_by_its_sites(tmp_path):
    for name, rate in (("slow", 1), ("quick", 2)):
        rows = f"A,B,1 ms,8 Mbit/s\nB,A,1 ms,{rate} Mbit/s\nB,C,1 ms,1 Gbit/s\n"
        (tmp_path / f"{name}.csv").write_text(f"source,target,latency,bandwidth\n{rows}")
    scenario = fleet(**ROUTED | {"network": {"topology": str(tmp_path / "slow.csv")}})
    expected = real_speedup(scenario, {"network.topology": str(tmp_path / "quick.csv")})
    assert speedups(upgrades(scenario))['bandwidth of link "B" → "A"',] == approx(expected)


def test_a_method_and_a_game_of_a_plugin(plugin):
    # Five rounds of one step and two latencies, after the first upload.
    found = cli(
        "upgrades", *plugin, "--set", "players.step_time=1 s", "--set", "players.latency=0.1 s", "--json"
    ).json()
    assert found["upgrades"][0]["changes"] == ["players.step_time[0]"]
    assert found["upgrades"][0]["speedup"] == approx(6.1 / 3.6)


def test_a_trace_is_upgraded_throughout(tmp_path):
    for name, factor in (("slow", 1), ("quick", 2)):
        (tmp_path / f"{name}.csv").write_text(f"time_s,rate_kbps\n0,{factor}\n0.3,{3 * factor}\n0.6,{factor}\n")
    scenario = fleet(players={"uplink": [{"trace": str(tmp_path / "slow.csv")}, *["1 Mbit/s"] * 3]})
    expected = real_speedup(scenario, {"players.uplink[0]": {"trace": str(tmp_path / "quick.csv")}})
    assert speedups(upgrades(scenario))["players.uplink[0]",] == approx(expected)


def test_there_may_be_nothing_to_upgrade():
    missed = upgrades(fleet(stop={"epsilon": 1e-9, "rounds": 2}))
    assert (missed.outcome, missed.upgrades) == ("budget", []) and "does not reach" in repr(missed)
    idle = upgrades(fleet(players={"step_time": "0 s"}, server={"aggregate_time": "1 s"}))
    assert idle.upgrades == [] and "server, at 100%" in repr(idle)
    for factor in (1, 0.5, float("nan"), "2"):
        with pytest.raises(InputError, match="factor"):
            upgrades(fleet(), factor=factor)


def test_the_command_stores_its_answer_and_has_a_report(tmp_path):
    reply = cli("upgrades", "companies", "--set", "stop.epsilon=0.1", "--out", tmp_path)
    assert " as fast" in reply.out.splitlines()[0] and cli("report", tmp_path).status == 0
    assert "Not drawn" not in (tmp_path / "report.html").read_text(encoding="utf-8")

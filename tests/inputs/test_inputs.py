"""`[scale]`, one player's value, the empirical distribution, ranges and prices by site."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import cli, simulate
from pytest import approx

import mpfl_sim
from mpfl_sim.base.errors import InputError
from mpfl_sim.base.files import InputFile
from mpfl_sim.cli.options import read_grid
from mpfl_sim.evaluation.costs import sampled_cost
from mpfl_sim.scenario.model import Model

GAME = {"players": 3, "dim": 2, "samples": 4}
TABLE = InputFile("sites.csv", b"latency,uplink\n10 ms,1 Mbit/s\n20 ms,2 Mbit/s\n30 ms,3 Mbit/s\n")
LINKS = [{"source": "Hub", "target": site, "latency": "5 ms", "bandwidth": "1 Gbit/s"} for site in ("A", "St. B")]
MAP = {"network": {"links": LINKS}, "server": {"site": "Hub"}, "players": {"site": ["A", "A", "St. B"]}}


def small(changes=None, **tables):
    return mpfl_sim.load({"game": GAME, "stop": {"rounds": 6}} | tables, changes)


def written_out(network, far, wide, slow, large):
    """Every kind of source, with the factors applied by hand."""

    def ms(value, factor=far):
        return f"{value * factor!r} ms"

    def rate(value):
        return f"{value * wide!r} Mbit/s"

    trace = InputFile("up.csv", f"time (s),rate (Mbit/s)\n0,{wide!r}\n0.05,{4 * wide!r}\n0.1,{2 * wide!r}\n".encode())
    table = InputFile("p.csv", f"name,downlink\na,{rate(3)}\nb,{rate(5)}\nc,{rate(7)}\n".encode())
    sites = {"players": {"site": ["A", "B", "C"]}, "server": {"site": "C"}}
    events = [{"kind": "access-change", "player": 1, "at": "0.2 s", "latency": ms(9), "uplink": rate(0.5)}]
    if network == "links":
        links = [{"source": "A", "target": "B", "latency": ms(7), "bandwidth": rate(2)}]
        links += [{"source": "B", "target": "C", "length_km": 900 * far}, {"source": "C", "target": "D"}]
        core = {"links": links, "default_bandwidth": rate(3), "default_latency": ms(4)}
        sites["server"] = {"site": "D"}
        events += [{"kind": "link-change", "source": "A", "target": "B", "at": "0.1 s", "latency": ms(20)}]
        events += [{"kind": "link-change", "source": "C", "target": "B", "at": "0.1 s", "bandwidth": rate(1)}]
    else:
        rows = [f"{a}," + ",".join(repr(far * (10 + 7 * i + j)) for j in range(3)) for i, a in enumerate("ABC")]
        core = {"rtt_matrix": InputFile("m.csv", "\n".join([",A,B,C", *rows]).encode()), "default_bandwidth": rate(2)}
    players = {
        "file": table,
        "uplink": [{"trace": trace}, rate(2), {"distribution": "uniform", "low": rate(1), "high": rate(2)}],
        "latency": {"distribution": "lognormal", "median": ms(3), "sigma": 0.5, "per": "use"},
        "step_time": {"distribution": "empirical", "values": [ms(1, slow), ms(8, slow)], "per": "use"},
        "action_size": f"{20 * large!r} kB",
    }
    server = {"latency": ms(2), "uplink": rate(4), "downlink": rate(3), "aggregate_time": "1 ms"}
    tables = {"players": players | sites["players"], "server": server | sites["server"], "network": core}
    return {"game": GAME, "trials": 2, "stop": {"rounds": 5}, "events": events} | tables


FACTOR = st.floats(0.2, 5)


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.sampled_from(["links", "matrix"]), FACTOR, FACTOR, FACTOR, FACTOR)
def test_scale_is_every_value_multiplied_by_hand(network, far, wide, slow, large):
    scale = {"latency": far, "bandwidth": wide, "step_time": slow, "action_size": large}
    scaled = simulate(**written_out(network, 1, 1, 1, 1), scale=scale)
    by_hand = simulate(**written_out(network, far, wide, slow, large))
    assert (scaled.time_s, scaled.bytes_total) == approx((by_hand.time_s, by_hand.bytes_total), rel=1e-9)


def test_scale_reaches_profiles_and_defaults_and_is_applied_once_on_a_rerun(tmp_path):
    plain = small(players={"profile": "4g"})
    halved = {"scale": {"latency": 0.5, "bandwidth": 4, "step_time": 0.5, "action_size": 2}}
    result = mpfl_sim.simulate(mpfl_sim.load(plain, halved))
    assert result.time_s == approx(mpfl_sim.simulate(plain).time_s / 2)
    result.save(tmp_path)
    assert mpfl_sim.simulate(tmp_path).time_s == result.time_s


def test_a_factor_of_zero_and_a_factor_on_nothing():
    result = mpfl_sim.simulate(small({"scale.latency": 0, "scale.bandwidth": 1e9}, **MAP))
    assert result.time_s == approx(6 * 0.001)
    idle = mpfl_sim.simulate(small({"scale.latency": 2, "scale.bandwidth": 2}))
    assert idle.warning_codes == ["no-effect"] * 2
    assert [warning.split()[0] for warning in idle.warnings] == ["scale.bandwidth", "scale.latency"]


def latencies(scenario):
    return [1000 * node.latency.value for node in Model.of(scenario).layout.nodes[:3]]


@pytest.mark.parametrize(
    "players",
    [
        {},
        {"latency": "10 ms"},
        {"latency": ["1 ms", "2 ms", "3 ms"]},
        {"profile": "4g"},
        {"latency": {"distribution": "uniform", "low": "1 ms", "high": "9 ms"}},
        {"file": TABLE},
        {"file": TABLE, "latency": ["1 ms", "2 ms", "3 ms"]},
        {"file": InputFile("names.csv", b"name\na\nb\nc\n")},
    ],
)
def test_one_player_changes_alone_and_stays_so_when_saved(players, tmp_path):
    first, _, last = latencies(small(players=players))
    changed = small({"players.latency[1]": "77 ms"}, players=players)
    mpfl_sim.simulate(changed).save(tmp_path)
    for scenario in (changed, mpfl_sim.load(tmp_path), mpfl_sim.load(changed, {"stop.rounds": 2})):
        assert latencies(scenario) == approx([first, 77, last])


def test_an_exception_fills_a_blank_and_can_be_edited_and_removed():
    blank = {"file": InputFile("t.csv", b"name,latency\na,1 ms\nb,\nc,3 ms\n")}
    assert latencies(small({"players.latency[1]": "2 ms"}, players=blank)) == approx([1, 2, 3])
    drawn = {"latency": {"distribution": "lognormal", "median": "5 ms", "sigma": 0}}
    edited = small({"players.latency[2].median": "8 ms"}, players=drawn)
    assert latencies(edited) == approx([5, 5, 8])
    assert latencies(mpfl_sim.load(edited, {"players.latency[2]": None})) == approx([5, 5, 5])
    assert latencies(mpfl_sim.load(edited, {"players.latency": "4 ms"})) == approx([4, 4, 4])
    mobile = latencies(small(players={"profile": "4g"}))[0]
    assert latencies(small({"players.profile[0]": "4g"})) == [mobile, 0, 0]


def test_one_player_in_a_sweep_and_a_variant():
    variants = {"as is": {}, "far": {"players.latency[0]": "100 ms"}}
    scenario = small(players={"file": TABLE, "uplink": "unlimited"}, variants=variants, scale={"bandwidth": 1e9})
    table = mpfl_sim.sweep(scenario, grid={"players.latency[2]": "40..50 ms:2"}, jobs=1).results
    assert list(table["time_s"]) == approx([13 * latency + 0.006 for latency in (0.04, 0.05, 0.1, 0.1)])


def test_empirical_draws_each_value_as_often():
    values = {"distribution": "empirical", "values": ["3 ms", "4 ms", "4 ms", "19 ms"], "per": "use"}
    setting = Model.of(small(players={"step_time": values})).deployment.first.step_times[0]
    drawn, counts = np.unique([setting.next() for _ in range(8000)], return_counts=True)
    assert (list(drawn), setting.value) == ([0.003, 0.004, 0.019], 0.004)
    assert counts / 8000 == approx([0.25, 0.5, 0.25], abs=0.02)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("k=1..4", [1, 2, 3, 4]),
        ("k=3..1,8", [3, 2, 1, 8]),
        ("k=1 ms..100 ms:5", ["1 ms", "25.75 ms", "50.5 ms", "75.25 ms", "100 ms"]),
        ("k=10ms..1s:3:log", ["10 ms", "100 ms", "1 s"]),
        ("k=0..1 Gbit/s:3", ["0 bit/s", "500 Mbit/s", "1 Gbit/s"]),
        ("k=0%..1%:3", ["0%", "0.5%", "1%"]),
        ("k=1e-4..1e-2:3:log", [1e-4, 1e-3, 1e-2]),
        ("scale.latency=1..10:3:log", [1, 3.162278, 10]),
        ("algorithm.local_steps=1..10:6:log", [1, 2, 3, 4, 6, 10]),
        ("players.file=../a.csv,1..2.csv", ["../a.csv", "1..2.csv"]),
    ],
)
def test_ranges(text, values):
    assert list(read_grid([text], "--vary").values()) == [values]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("1 ms..9 ms", "how many"),
        ("1 ms..9 MB:3", "one kind"),
        ("0..9:3:log", "above 0"),
        ("1..9:1", "2 or more"),
        ("1..9:3:lin", "2 or more"),
        ("1..1e12", "20,000"),
        ("1..1e999:3", "out of range"),
    ],
)
def test_a_bad_range(text, said, tmp_path):
    reply = cli("sweep", "wan", "--out", tmp_path / "out", "--vary", f"players.latency={text}")
    assert reply.status and said in reply.err and "players.latency" in reply.err


def test_each_sender_pays_its_own_price():
    cost = {"currency": "EUR", "per_gb": {"default": 1, "hub": 10}, "per_compute_hour": {"A": 3600, "St. B": 0}}
    scenario = small({"players.action_size": "1 MB", "cost.per_gb.St. B": 100}, cost=cost, **MAP)
    result = mpfl_sim.simulate(scenario)

    def by_hand(rounds):
        """Each player sends 1 MB once more than it gets 2 MB. Two compute for 1 ms a round."""
        return (rounds + 1) * (1 + 1 + 100) / 1000 + rounds * 3 * 2 * 10 / 1000 + rounds * 2 * 0.001

    assert result.money == approx(by_hand(6))
    assert sampled_cost(Model.of(scenario), 1000).money == approx(by_hand(1000))
    assert "Cost: 1.09 EUR." in result.describe()


def test_the_cheapest_site_is_found_though_it_is_the_farthest():
    links = [{"source": "A", "target": f"S{k}", "latency": f"{k + 1} ms", "bandwidth": "1 Gbit/s"} for k in range(6)]
    tables = {"network.links": links, "players.site": "A", "server.site": "S0", "algorithm.noise_std": 0}
    cost = {"currency": "USD", "per_gb": {"default": 5, "S5": 1}}
    tuned = mpfl_sim.tune(mpfl_sim.load("robots", tables | {"cost": cost}), minimise="money", sites=True)
    assert tuned.best["settings"]["server.site"] == "S5"
    assert tuned.describe()[1].endswith(" USD.")


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"scale.bandwidth": 0}, "scale.bandwidth"),
        ({"scale.latency": -1}, "scale.latency"),
        ({"players.uplink[3]": "1 Mbit/s"}, r"players.uplink\[3\]: there is no player 3"),
        ({"players.uplink[-1]": "1 Mbit/s"}, r"players.uplink\[-1\]: this is not a player"),
        ({"players.uplink[1]": 5}, r"players.uplink\[1\]: .* no unit"),
        ({"players.exceptions": {"uplnk": {"1": "1 Mbit/s"}}}, 'mean "uplink"'),
        ({"players.latency": {"distribution": "empirical", "values": []}}, "players.latency.values: this should list"),
        ({"players.latency": {"distribution": "empirical", "values": ["1 ms", 2]}}, r"values\[1\]: .* no unit"),
        ({"cost.per_gb": {"A": 1}}, 'cost.per_gb: there is no price for "St. B", "Hub"'),
        ({"cost.per_gb": {"default": 1, "Hubb": 1}}, 'cost.per_gb.Hubb: .*"Hub"'),
        ({"cost.per_gb": {"default": -1}}, "cost.per_gb.default: -1 is not a price"),
        ({"cost.currency": 5}, "cost.currency"),
    ],
)
def test_bad_inputs_name_their_key(changes, said):
    with pytest.raises(InputError, match=said):
        small(changes, **MAP)

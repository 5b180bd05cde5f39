"""Both solvers of max-min sharing, against a plain one that starts afresh at every change."""

from math import inf
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import examples
from pytest import approx

import mpfl_sim
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.hub import Hub
from mpfl_sim.network.mesh import Mesh
from mpfl_sim.network.message import Flow


def fair_rates(routes, limits, capacities):
    rates, room, unfixed = {}, list(capacities), set(routes)
    while unfixed:
        users = [sum(link in routes[flow] for flow in unfixed) for link in range(len(room))]
        ceilings = {f: min(limits[f], *(room[link] / users[link] for link in routes[f])) for f in unfixed}
        flow = min(unfixed, key=ceilings.get)
        rates[flow] = ceilings[flow]
        unfixed.remove(flow)
        for link in routes[flow]:
            room[link] = max(room[link] - rates[flow], 0) if room[link] < inf else inf
    return rates


def plain_finishes(flows, capacities, changes):
    """`flows` are (start, size, route, limit), and `changes` are (time, link, capacity)."""
    capacities, left, finishes, now = list(capacities), {}, {}, 0.0
    agenda = sorted([(flow[0], -1, number) for number, flow in enumerate(flows)] + changes, key=lambda item: item[0])
    while agenda or left:
        rates = fair_rates({f: flows[f][2] for f in left}, {f: flows[f][3] for f in left}, capacities)
        wait, first = min(((left[f] / rates[f], f) for f in left if rates[f]), default=(inf, None))
        step = min(wait, agenda[0][0] - now if agenda else inf)
        if step == inf:
            break
        left = {f: max(size - rates[f] * step, 0) if step else size for f, size in left.items()}
        now += step
        if step == wait:
            finishes[first] = now
            del left[first]
        else:
            now, link, value = agenda.pop(0)
            if link < 0:
                left[value] = flows[value][1]
            else:
                capacities[link] = value
    return finishes


def solver_finishes(make, flows, capacities, changes):
    clock, capacities, finishes = Clock(), list(capacities), {}
    numbers = {Flow(size, route, limit): number for number, (_, size, route, limit) in enumerate(flows)}
    solver = make(clock, capacities, lambda flow: finishes.__setitem__(numbers[flow], clock.now))

    def change(item):
        capacities[item[1]] = item[2]
        solver.capacity_changed(item[1])

    for flow, number in numbers.items():
        clock.call_at(flows[number][0], solver.add, flow)
    for item in changes:
        clock.call_at(item[0], change, item)
    clock.run()
    return finishes


def hub(clock, capacities, done):
    return Hub(clock, SimpleNamespace(capacities=capacities, traces={}, layout=SimpleNamespace(traces={})), 0, done)


def random_case(seed, star, ties):
    """With `ties`, values come from short lists, so that many flows are alike and end together."""
    rng = np.random.default_rng(seed)

    def draw(low, high, unlimited=0.0):
        value = float(rng.choice([low, high / 2, high]) if ties else np.exp(rng.uniform(np.log(low), np.log(high))))
        return inf if rng.random() < unlimited else value

    count = int(rng.integers(1, 25))
    links = count + 1 if star else int(rng.integers(1, 12))
    capacities = [draw(2, 100, 0.15) for _ in range(links)]
    flows = []
    for _ in range(count):
        route = [int(rng.integers(count)) + 1, 0] if star else rng.permutation(links)[: rng.integers(1, 5)].tolist()
        flows.append((draw(0.5, 8), draw(1, 200), tuple(route), draw(1, 20, 0.8)))
    changes = []
    for _ in range(rng.integers(4)):  # an outage, then a new rate
        start, link = float(rng.uniform(0, 10)), int(rng.integers(links))
        changes += [(start, link, 0.0), (start + float(rng.uniform(0, 3)), link, draw(2, 100))]
    return flows, capacities, changes


@pytest.mark.parametrize(("make", "star"), [(hub, True), (Mesh, True), (Mesh, False)])
@examples(150)
@given(seed=st.integers(0, 2**32), ties=st.booleans())
def test_flows_end_when_a_plain_solver_says(make, star, seed, ties):
    case = random_case(seed, star, ties)
    assert solver_finishes(make, *case) == approx(plain_finishes(*case), rel=1e-8)


@pytest.mark.parametrize("make", [hub, Mesh])
def test_what_a_slow_flow_leaves_goes_to_the_others(make):
    # Rates are 1, 4.5 and 4.5 until t = 2. The last then has 9 left at a rate of 9, and the first ends at 5 / 1.
    flows = [(0, 5, (1, 0), inf), (0, 9, (2, 0), inf), (0, 18, (3, 0), inf)]
    assert solver_finishes(make, flows, [10, 1, 100, 100], []) == approx({0: 5, 1: 2, 2: 3})


@pytest.mark.parametrize("make", [hub, Mesh])
@pytest.mark.parametrize("start", [0.0, 1e4])
def test_a_thousand_tiny_messages_never_overfill_a_link(make, start):
    rng, capacity = np.random.default_rng(0), 1.25e8
    flows = [(start + rng.uniform(0, 1e-5), int(rng.integers(1, 9)), (k + 1, 0), inf) for k in range(1000)]
    finishes = solver_finishes(make, flows, [capacity, *rng.uniform(1e5, 1e9, 1000)], [])
    starts, sizes = np.array([flow[:2] for flow in flows]).T
    ends = np.array([finishes[number] for number in range(1000)])
    slack = 2e-13 * ends.max()  # what counts as one instant
    for since in starts[::20]:
        inside = np.flatnonzero(starts >= since)[np.argsort(ends[starts >= since])]
        assert (np.cumsum(sizes[inside]) <= capacity * (ends[inside] - since + slack) * (1 + 1e-9)).all()


def test_a_thousand_players_fill_the_server_link_exactly():
    # 1,000 x 8 B go up, 1,000 x 7,992 B come down and 1,000 x 8 B go up again, all at 1 GB/s.
    result = mpfl_sim.simulate(
        {
            "game": {"kind": "cournot", "players": 1000},
            "server": {"uplink": "1 GB/s", "downlink": "1 GB/s"},
            "players": {"step_time": 0},
            "stop": {"rounds": 1},
        }
    )
    assert list(result.history["time_s"]) == approx([8e-6, 8e-6 + 7.992e-3 + 8e-6], rel=1e-12)


@examples(60)
@given(st.integers(0, 2**32), st.sampled_from(["star", "routed", "peers"]), st.sampled_from(["ideal", "tcp"]))
def test_messages_that_skip_the_solver_end_when_it_would_say(tmp_path_factory, seed, shape, transport):
    rng, trace = np.random.default_rng(seed), tmp_path_factory.mktemp("trace") / "trace.csv"
    trace.write_text("".join(f"{k * 0.0137},{rng.choice([0, 1, 3, 20]) if k else 2}\n" for k in range(30)))
    rates = ["5 Mbit/s", "10 Mbit/s", "unlimited", {"trace": str(trace), "unit": "Mbit/s", "offset": "random"}]
    players = {key: [rates[k] for k in rng.integers(4, size=4)] for key in ("uplink", "downlink")}
    players |= {"latency": [f"{ms} ms" for ms in rng.uniform(1, 90, 4)], "action_size": "7013 B"}
    scenario = {
        "game": {"kind": "cournot", "players": 4},
        "server": dict.fromkeys(("uplink", "downlink"), f"{rng.uniform(8, 60)} Mbit/s"),
        "players": players,
        "network": {"transport": transport, "window": "3 kB" if transport == "tcp" and seed % 2 else None},
        "trials": 1,
        "stop": {"rounds": 6},
    }
    if shape == "routed":
        scenario["network"]["links"] = [{"source": "A", "target": "B", "latency": "2 ms", "bandwidth": "25 Mbit/s"}]
        scenario["server"]["site"], players["site"] = "A", ["A", "B", "B", "B"]
    if shape == "peers":
        scenario |= {"server": None, "peers": {"graph": "path"}}
    # An event, however late, sends every message to the solver.
    late = {"events": [{"kind": "offline", "player": 0, "at": "9 d"}]}
    quick, solved = (list(mpfl_sim.simulate(scenario | more).history["time_s"]) for more in ({}, late))
    assert quick == approx(solved, rel=1e-8)

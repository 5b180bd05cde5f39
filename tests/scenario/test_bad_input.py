"""What people mistype. Each ends with status 2 and one line that names the file and the key."""

import copy
import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kit import cli, examples, npz

import mpfl_sim

LINK = 'network.links = [{source = "A", target = "B", latency = "1 ms", bandwidth = "1 Gbps"}]\n'

# The scenario, and the parts of its message, with " … " between them.
CASES = {
    "# nothing": "the file has no keys",
    "[algorithm]\nlocal_step = 4": 'algorithm.local_step: unknown key. Did you mean "local_steps"',
    "[algorithm]\ntau = 4": 'algorithm.tau: … "local_steps"',
    "[algorithm]\nlr = 0.1": 'algorithm.lr: … "step_size"',
    "[algoritm]": 'algoritm: … "algorithm"',
    "[Game]": 'Game: … "game"',
    "epsilon = 1e-4": "epsilon: … under [stop]",
    "[stop]\ntrials = 4": "stop.trials: … at the top",
    '[network]\nlatency = "1 ms"': "network.latency: … under [players]",
    'sync.deadline = "1 s"': 'sync.deadline: … kind = "deadline"',
    'game = {kind = "robots", players = 3}': 'game.players: … kind = "cournot"',
    'game.kind = "nplayer"': 'game.kind: … "n-player"',
    'game = "robots"': "game: … kind =",
    "players = 5": "players: 5 should be a table",
    "[[players]]": "players: … should be a table",
    '[events]\nkind = "offline"': "events: … [[events]]",
    "output.every = 10000000000000000000": "output.every: ",
    "players.latency = 40": 'players.latency: 40 has no unit. Write "40 ms"',
    'players.uplink = "20"': 'players.uplink: … "20 Mbit/s" or "20 MB/s"',
    'players.uplink = "20 ms"': "players.uplink: … not a clear unit",
    'players.uplink = "0 Mbit/s"': "players.uplink: a rate of 0",
    'players.latency = "-4 ms"': "players.latency: … negative",
    "players.latency = nan": "players.latency: nan is not a time",
    'players.latency = "1,5 ms"': "players.latency: … decimal point",
    'players.latency = ["1 ms", "2 ms"]': "players.latency: the list has 2 values for 5 players",
    "players.latency = []": "players.latency: the list has 0 values",
    'players.latency = ["1 ms", 2, "3 ms", "4 ms", "5 ms"]': "players.latency[1]: 2 has no unit",
    'players.latency = {distribution = "gauss"}': 'players.latency.distribution: … "normal"',
    'players.latency = {distribution = "normal", mean = "1 ms"}': "players.latency.std: this key is missing",
    'players.latency = {distribution = "uniform", low = "2 s", high = "1 s"}': "players.latency.low: … Swap",
    'players.uplink = {trace = "none.up"}': "players.uplink.trace: there is no file",
    'players.profile = "fiber"': 'players.profile: … "fibre"',
    "players.loss = 2": 'players.loss: … "1%"',
    'players.loss = "1%"': 'players.loss: … transport = "tcp"',
    'players.site = "Paris"': "players.site: a site needs a map",
    'players.file = "~$players.csv"': "players.file: there is no file",
    'players.file = "."': "players.file: there is no file",
    f'players.file = "{"x" * 300}"': "players.file: ",
    'network.transport = "udp"': "network.transport: … 'ideal', 'tcp' or 'packet'",
    'players.uplink_queue = "64 kB"': "players.uplink_queue: … plain whole number",
    "players.downlink_queue = [1, 2]": "players.downlink_queue: … one value for all",
    "server.uplink_queue = 0": "server.uplink_queue: … from 1",
    "server.downlink_queue = 2.5": "server.downlink_queue: … whole number",
    'network.restart_after_idle = "no"': "network.restart_after_idle: … true or false",
    LINK + 'players.site = "A"': "server.site: this key is missing",
    LINK + 'players.site = "Z"\nserver.site = "A"': 'players.site: "Z" is not a site',
    "stop.epsilon = nan": "stop.epsilon: … finite",
    "stop.epsilon = 0": "stop.epsilon: … greater than 0",
    'stop.epsilon = "1e-4"': "stop.epsilon: … without quotes",
    "stop.rounds = 2.5": "stop.rounds: 2.5",
    "stop.rounds = 50,000": 'line 1 … "stop.rounds = 50,000"',
    "stop.time = 60": "stop.time: 60 has no unit",
    "trials = 0": "trials: 0",
    "trials = true": "trials: True",
    "trials = 1000000": "trials: … 10000",
    "seed = -1": "seed: -1",
    "algorithm.noise_std = -1": "algorithm.noise_std: -1",
    "algorithm.batch = 101": "algorithm.batch: a batch of 101 is larger than the game's 100",
    "algorithm.batch = 0": 'algorithm.batch: … "full"',
    "algorithm.step_size = -0.1": "algorithm.step_size: -0.1",
    "algorithm.step_size = inf": "algorithm.step_size: inf",
    'algorithm.step_size = "0.01"': "algorithm.step_size: … without quotes",
    'algorithm.step_size = "theroy"': 'algorithm.step_size … "theory"',
    'algorithm.step_size = "horizon"': "algorithm.step_size: … Set stop.rounds",
    'algorithm.step_size = "tuned"': "algorithm.step_size: … Set stop.epsilon",
    "algorithm.local_steps = 0": "algorithm.local_steps: 0",
    'algorithm.local_steps = "20"': "algorithm.local_steps: … without quotes",
    "algorithm.local_steps = [1, 2]": "algorithm.local_steps: the list has 2",
    "algorithm.local_steps = 1e12": "algorithm.local_steps: … limit",
    'algorithm.kind = "fedavg"\ngame.dim = [1, 2]': "algorithm.kind: … equal dimensions",
    'algorithm.kind = "fedavg"\n[peers]': "algorithm.kind: fedavg needs a server",
    'sync = {kind = "quorum", count = 6}': "sync.count: 6 is more than the 5",
    'sync.kind = "quorum"': "sync.count: this key is missing",
    'peers.graph = "rign"': 'peers.graph: … "ring"',
    'peers.graph = {kind = "edges", edges = [[0, 1], [2, 3], [3, 4]]}': "peers.graph: … players 0, 1; players 2, 3, 4",
    'events = [{kind = "offline", player = 5, at = "1 s"}]': "events[0].player: there is no player 5",
    'events = [{kind = "offline", player = 0, at = "2 s", until = "1 s"}]': "events[0].until: ",
    "game = {players = 3, dim = [1, 2]}": "game.dim: the list has 2",
    "game.dim = 100000": "game.players: … the limit is 1 GiB",
    "game.samples = 1e300": "game.players: … the limit is 1 GiB",
    "game = {players = 5000, dim = 1, samples = 1}": "game.players: … limited to 2,000",
    'game = {kind = "cournot", coupling = 1.7e308}': "game.coupling: … equal to 1e100.",
    'network.transport = "packet"\nplayers.latency = "1e9 s"': "network.transport: a latency is over 1 d",
    'game = {kind = "cournot", players = 1e9}': "game.players: … 100000",
    'game = {kind = "graph", players = 9000, graph = {kind = "erdos-renyi", probability = 0.5}}': "game.graph: … limit",
    'game.kind = "file"': "game.file: this key is missing",
    'game = {kind = "file", file = "none.npz"}': "game.file: there is no file",
    'game = {kind = "file", file = "mine.toml"}': "game.file: … not a .npz archive",
    "players.latency = 40 ms": "line 1 … in quotes",
    "name = “mine”": "straight quotes",
    "trials: 8": "key = value",
    "peers.wait = False": "lower case",
    'players.file = "C:\\data\\players.csv"': "forward slashes",
    "seed = 1\nseed = 2": "line 2 … each key once",
}


def refusal(tmp_path, text):
    path = tmp_path / "mine.toml"
    path.write_bytes(text if isinstance(text, bytes) else text.encode() + b"\n")
    status, out, err = cli("run", path, "--json")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith("mine.toml: ")
    return err


@pytest.mark.parametrize("text", CASES, ids=lambda text: text[-50:])
def test_a_mistake_is_named(tmp_path, text):
    message = refusal(tmp_path, text)
    for part in CASES[text].split(" … "):
        assert part.removeprefix("… ") in message


def test_another_encoding_is_named(tmp_path):
    assert "Save it as UTF-8" in refusal(tmp_path, "seed = 1".encode("utf-16-le"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"offsets": None}, "offsets: this array is missing"),
        ({"dims": [1, 2]}, "matrices: its shape is (1, 2, 2)"),
        ({"dims": [0.5, 1.5]}, "dims: "),
        ({"matrices": np.eye(2)}, "make it (1, 2, 2)"),
        ({"matrices": np.ones((1, 2, 2))}, "singular"),
        ({"offsets": [[0, np.nan]]}, "offsets: it holds NaN"),
        ({"x0": [1, 2, 3]}, "x0: its shape"),
        ({"X0": [1, 2]}, 'Did you mean "x0"'),
        ({"offsets": np.array([{}], object)}, "not a .npz archive of numeric arrays"),
    ],
)
def test_a_malformed_game_file(tmp_path, changes, message):
    arrays = {"dims": [1, 1], "matrices": np.eye(2)[None], "offsets": [[1, 1]]} | changes
    (tmp_path / "game.npz").write_bytes(npz(**{name: a for name, a in arrays.items() if a is not None}).data)
    found = refusal(tmp_path, 'game = {kind = "file", file = "game.npz"}')
    assert found.startswith("mine.toml: game.file: game.npz: ") and message in found


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run"], "SCENARIO"),
        (["run", "wna"], '"wan"'),
        (["run", "wan.toml"], '"wan"'),
        (["run", "missing.toml"], "missing.toml: there is no such file"),
        (["run", "~nobody/x.toml"], "no such file"),
        (["rnu", "wan"], "run"),
        (["run", "wan", "--jsno"], "--jsno"),
        (["run", "wan", "--set", "seed"], "KEY=VALUE"),
        (["run", "wan", "--set", "local_steps=4"], "under [algorithm]"),
        (["run", "wan", "--set", "stop.epsilom="], '"epsilon"'),
        (["run", "wan", "--set", "players.latency[9]=1 ms"], "5 items"),
        (["run", "wan", "--set", "server.uplink[0]=1 Mbps"], "not a list"),
        (["run", "wan", "--variant", "none"], "no variant"),
        (["examples", "wna"], '"wan"'),
    ],
)
def test_a_mistake_on_the_command_line(arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out) == (2, "") and message in err


RICH = tomllib.loads(
    LINK
    + """
    name = "all"
    seed = 1
    trials = 2
    game = {kind = "graph", players = 2, dim = [1, 2], samples = 3, coupling = 1, mu = 0.1, graph = {kind = "ring"}}
    algorithm = {local_steps = {kind = "ramp", start = 1, end = 2, over = 2}, step_size = 0.01, batch = 2}
    sync = {kind = "quorum", count = 1}
    compression = {kind = "top-k", fraction = 0.5}
    server = {site = "A", uplink = "1 Gbps", sends = "joint"}
    players = {site = ["A", "B"], profile = "4g", loss = 0, latency = {distribution = "exponential", mean = "1 ms"}}
    events = [{kind = "link-change", source = "A", target = "B", at = "1 s", latency = "2 ms"}]
    stop = {epsilon = 0.1, rounds = 2}
    cost = {per_gb = 1}
    output = {every = 1}
    """
)
ODD = [-1, 0, 1, 1.5, 1e300, 10**30, float("nan"), True, "", "x", "1 ms", "1 MB", "unlimited", [], [[]], [1], {}, None]


def places(node, path=()):
    for key, item in node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ():
        yield (*path, key)
        yield from places(item, (*path, key))


@examples(300)
@given(st.sampled_from(list(places(RICH))), st.sampled_from(ODD))
def test_any_value_anywhere_loads_or_is_refused_by_key(path, value):
    node = document = copy.deepcopy(RICH)
    for key in path[:-1]:
        node = node[key]
    node[path[-1]] = value
    try:
        mpfl_sim.load(document)
    except mpfl_sim.InputError as error:
        assert error.key.split(".")[0].split("[")[0] in RICH


@pytest.mark.parametrize(
    "rule", ["algorithm.step_size=theory", "algorithm.step_size=horizon", "algorithm.kind=pearl-prox"]
)
@pytest.mark.parametrize("constant", ["game.mu=1e-320", "game.mu=1e308", "game.ell=5e-324", "game.l_max=1e308"])
def test_a_constant_that_overflows_the_step_is_named(rule, constant):
    reply = cli(
        "run",
        "robots",
        "--set",
        "stop.rounds=2",
        "--set",
        "algorithm.step_size=theory",
        "--set",
        rule,
        "--set",
        constant,
    )
    assert reply.status == 2 and f"overflows, as {constant.partition('=')[0]} is" in reply.err


@pytest.mark.parametrize(
    "assignment", ["network.km_per_ms=1e-300", "cost.per_gb=1e308", 'algorithm.step_size={kind="grid", values=[1e308]}']
)
def test_other_values_that_overflow_are_named(assignment):
    reply = cli("run", "robots", "--set", assignment)
    assert reply.status == 2 and assignment.partition("=")[0] in reply.err


def test_an_astronomical_time_is_still_an_answer():
    slow = {"players": {"action_size": "1e18 B", "uplink": "1e-15 bit/s"}, "stop": {"rounds": 1}}
    assert repr(mpfl_sim.simulate({"game": {"kind": "robots"}} | slow)).startswith("Ran 185,185,")  # 16e33 s in days

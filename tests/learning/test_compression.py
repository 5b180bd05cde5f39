import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_game import LinearGame
from pytest import approx

import mpfl_sim
from mpfl_sim.learning.compression import Compressor

# For 10 coordinates: 4 or 2 bytes each; 3 values with their indices; a scale and 10 x 4 bits.
BYTES = {"float32": 40, "float16": 20, "top-k": 36, "rand-k": 36, "quantize": 13}
KEYS = {"top-k": {"fraction": 0.25}, "rand-k": {"fraction": 0.25}, "quantize": {"bits": 4}}


def table(kind):
    return {"kind": kind, **KEYS.get(kind, {})}


def test_every_kind_is_tested():
    assert {*BYTES, "none"} == set(Compressor.kinds)


@pytest.mark.parametrize("kind", BYTES)
@pytest.mark.parametrize("peers", [None, {"protocol": "relay"}, {"protocol": "gossip"}])
def test_each_compressor_reaches_the_exact_equilibrium(kind, peers):
    game = {"kind": "n-player", "players": 3, "coupling": 0.3}
    scenario = {"game": game, "algorithm": {"step_size": 0.15}, "compression": table(kind), "peers": peers}
    assert mpfl_sim.simulate(scenario | {"trials": 2, "stop": {"epsilon": 1e-10}}).outcome == "reached"


@pytest.mark.parametrize("kind", BYTES)
@pytest.mark.parametrize("scale", [1, 1000])
def test_indices_and_scales_count_in_both_directions(kind, scale):
    # Round 0 goes whole, and so does the first reply.
    players = {"action_size": "80 kB"} if scale > 1 else {}
    result = mpfl_sim.simulate({"compression": table(kind), "players": players, "stop": {"rounds": 7}})
    assert result.bytes_up == approx(scale * 5 * (80 + 7 * BYTES[kind]))
    assert result.bytes_down == approx(scale * 5 * 4 * (80 + 6 * BYTES[kind]))


def test_top_k_equals_a_plain_loop():
    game = LinearGame(3, dim=4)
    own, held, expected = game.x0.copy(), game.x0.copy(), [1.0]
    for _ in range(15):
        seen = held.copy()
        for player, block in enumerate(game.blocks):
            view = seen.copy()
            view[block] = own[block]
            own[block] = game.improved(player, view, 2, 0.1)
            largest = block.start + np.abs(own[block] - held[block]).argmax()
            held[largest] = own[largest]
        expected.append(game.error(held))
    scenario = {
        "algorithm": {"local_steps": 2, "step_size": 0.1},
        "compression": table("top-k"),
        "stop": {"rounds": 15},
    }
    assert list(mpfl_sim.simulate(mpfl_sim.load(scenario, game=game)).history["error"]) == approx(expected)


@pytest.mark.parametrize("kind", BYTES)
@given(seed=st.integers(0, 2**32), dim=st.integers(1, 300))
def test_each_compressor_is_contractive(kind, seed, dim):
    rng = np.random.default_rng(seed)
    copies = np.tile(rng.standard_normal(dim), (50, 1))
    kept = Compressor.choose(table(kind)).keep(copies, lambda: rng.random(copies.shape))
    assert ((kept - copies) ** 2).sum() < (copies**2).sum()


@pytest.mark.parametrize(
    ("dim", "size", "code", "said"),
    [
        (
            10,
            "100 MB",
            "coarse-compression",
            "15% of its whole size. A model as large as action_size would shrink to 0.15%",
        ),
        (1, None, "no-compression", "150%"),
    ],
)
def test_a_ratio_that_the_small_game_distorts_is_warned_of(dim, size, code, said):
    tables = {"game": {"kind": "cournot", "dim": dim}, "algorithm": {"step_size": 1e-3}, "stop": {"rounds": 1}}
    tables |= {"players": {"action_size": size}, "compression": {"kind": "top-k", "fraction": 0.001}}
    result = mpfl_sim.simulate(tables)
    assert result.warning_codes == [code] and said in result.warnings[0]

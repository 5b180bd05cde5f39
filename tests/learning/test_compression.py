import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from linear_game import LinearGame
from pytest import approx

import mpfl_sim
from mpfl_sim.learning.compression import Compressor, Encoder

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
@pytest.mark.parametrize("whole", [80, 80_000])
def test_indices_and_scales_count_in_both_directions(kind, whole):
    # Round 0 goes whole, and so does the first reply. 80 kB stand for 20,000 values of 4 bytes.
    large = {"float32": 80_000, "float16": 40_000, "top-k": 5000 * 8, "rand-k": 5000 * 8, "quantize": 4 + 10_000}
    players, size = ({"action_size": "80 kB"}, large[kind]) if whole > 80 else ({}, BYTES[kind])
    result = mpfl_sim.simulate({"compression": table(kind), "players": players, "stop": {"rounds": 7}})
    assert (result.bytes_up, result.bytes_down) == approx((5 * (whole + 7 * size), 5 * 4 * (whole + 6 * size)))
    assert ("no-compression" in result.warning_codes) == (size == whole)


@pytest.mark.parametrize("regions", [[], [{"players": [0, 1], "rounds": 2}]])
def test_a_sum_is_compressed_too_and_still_leads_to_the_equilibrium(regions):
    scenario = {
        "game": {"kind": "personalized", "players": 4, "dim": 4},
        "algorithm": {"step_size": 0.2},
        "server": {"sends": "needed"},
        "players": {"action_size": "8 kB"},
        "compression": {"kind": "top-k", "fraction": 0.3, "value_bits": 64},
        "regions": regions,
        "stop": {"epsilon": 1e-12},
    }
    result = mpfl_sim.simulate(scenario)
    assert result.outcome == "reached"
    assert result.players["bytes_down"][3] == 8000 + (result.rounds - 1) * 300 * 12


def test_a_stand_in_keeps_its_fraction_on_average():
    encoder = Encoder(Compressor.choose({"kind": "top-k", "fraction": 0.013}), [10], np.zeros(1, np.uint64), 0.0)
    assert np.mean([encoder.compress(np.ones((1, 10))).sum() for _ in range(1000)]) == approx(0.13, abs=0.002)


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

"""Compiled arithmetic for a block of trials: above all, a player's τ local steps on a quadratic cost in one call."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from mpfl_sim.base.compiled import compiled

# Rows are combined this many numbers at a time. Every table has that many to spare at its end.
LANES = 16
LINE = 8  # numbers in a cache line

_U = np.uint64


@compiled
def _next_bits(states: np.ndarray, trial: int) -> np.uint64:
    """SplitMix64 (Steele, Lea and Flood, 2014). A NumPy generator costs microseconds to pass in."""
    states[trial] += _U(0x9E3779B97F4A7C15)
    bits = states[trial]
    bits = (bits ^ (bits >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> _U(27))) * _U(0x94D049BB133111EB)
    return bits ^ (bits >> _U(31))


@compiled
def _uniform(states: np.ndarray, trial: int) -> float:
    return np.int64(_next_bits(states, trial) >> _U(11)) * 2.0**-53


@compiled
def _normal(states: np.ndarray, trial: int) -> float:
    while True:  # Marsaglia's polar method
        u, v = 2 * _uniform(states, trial) - 1, 2 * _uniform(states, trial) - 1
        radius = u * u + v * v
        if 0 < radius < 1:
            return u * np.sqrt(-2 * np.log(radius) / radius)


@compiled
def uniforms(states: np.ndarray, size: int) -> np.ndarray:
    values = np.empty((len(states), size))
    for trial in range(len(states)):
        for place in range(size):
            values[trial, place] = _uniform(states, trial)
    return values


@compiled
def normals(states: np.ndarray, size: int) -> np.ndarray:
    values = np.empty((len(states), size))
    for trial in range(len(states)):
        for place in range(size):
            values[trial, place] = _normal(states, trial)
    return values


@compiled
def squared_distances(rows: np.ndarray, point: np.ndarray) -> np.ndarray:
    totals = np.empty(len(rows))
    for row in range(len(rows)):
        total = 0.0
        for place in range(len(point)):
            total += (rows[row, place] - point[place]) ** 2
        totals[row] = total
    return totals


@intrinsic
def _combine(_: Any, out: Any, to: Any, table: Any, at: Any, stride: Any, rows: Any, weights: Any, count: Any) -> Any:
    """`out[to : to + LANES] = Σₖ weights[k] * table[at + stride * rows[k] :][:LANES]`, for k < count.

    Written as vector instructions, since numba leaves loops as short as these scalar.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, to, table, at, stride, rows, weights, count = (
            context.make_array(kind)(context, builder, value).data if isinstance(kind, types.Array) else value
            for kind, value in zip(signature.args, values, strict=True)
        )
        vector, zero = ir.VectorType(ir.DoubleType(), LANES), ir.Constant(ir.IntType(32), 0)
        nothing, first_lane = ir.Constant(vector, None), ir.Constant(ir.VectorType(zero.type, LANES), None)

        def lanes(array: Any, place: Any) -> Any:
            return builder.bitcast(builder.gep(array, [place]), vector.as_pointer())

        total = cgutils.alloca_once_value(builder, nothing)
        with cgutils.for_range(builder, count) as loop:
            row, weight = (builder.load(builder.gep(array, [loop.index])) for array in (rows, weights))
            spread = builder.shuffle_vector(builder.insert_element(nothing, weight, zero), nothing, first_lane)
            part = builder.load(lanes(table, builder.add(at, builder.mul(stride, row))), align=8)
            builder.store(builder.fadd(builder.load(total), builder.fmul(spread, part)), total)
        builder.store(builder.load(total), lanes(out, to), align=8)

    return types.void(out, types.intp, table, types.intp, types.intp, rows, weights, types.intp), emit


@compiled
def local_steps(
    table: np.ndarray,
    states: np.ndarray,
    action: np.ndarray,
    view: np.ndarray,
    steps: int,
    step_size: float,
    batch: int,
    noise_std: float,
    prox_weight: float,
) -> None:
    """Move `action` by `steps` steps, in place, as a returned array is slow to box. `pack` describes `table`."""
    (trials, dim), seen = action.shape, view.shape[1]
    samples, matrices, width = int(table[0]), int(table[1]), int(table[2])
    size, live_at, folded = int(table[3]), int(table[4]), dim + seen - width
    frozen_at = live_at + matrices * size
    pushed = -(-matrices * dim // LANES) * LANES if folded else 0

    inputs, shares = np.empty(dim + seen), np.full(batch, 1 / batch)
    counting, order, swapped = np.arange(dim + seen), np.arange(samples), np.empty(batch, np.int64)
    # The scratch space holds three parts of the gradient, the batch's mean matrix, and each trial's pushes.
    part = -(-dim // LANES) * LANES
    mean_at, pushes_at = 3 * part, 3 * part + (size // LANES + 3) * LANES
    work = np.zeros(pushes_at + trials * pushed + 2 * LANES)
    work = work[-(np.int64(work.ctypes.data) // work.itemsize) % LINE :]  # from the start of a cache line

    for place in range(0, pushed, LANES):
        for trial in range(trials):
            to = pushes_at + trial * pushed + place
            _combine(work, to, table, frozen_at + place * folded, LANES, counting, view[trial], folded)

    for trial in range(trials):
        for r in range(dim):
            inputs[r] = action[trial, r]
        for j in range(seen):
            inputs[dim + j] = view[trial, j]
        push_at = pushes_at + trial * pushed
        for _ in range(steps):
            # The first `batch` places of a Fisher-Yates shuffle, undone below.
            for k in range(batch if samples > 1 else 0):
                swapped[k] = other = _U(k + int(_uniform(states, trial) * (samples - k)))
                order[k], order[other] = order[other], order[k]
            for place in range(0, size if matrices > 1 else 0, LANES):
                _combine(work, mean_at + place, table, live_at + place, size, order, shares, batch)
            for place in range(0, dim, LANES):
                _combine(work, place, table, LANES + place, dim, order, shares, batch)
                if folded:
                    _combine(work, part + place, work, push_at + place, dim * (matrices > 1), order, shares, batch)
                if matrices > 1:
                    _combine(work, 2 * part + place, work, mean_at + place, dim, counting, inputs, width)
                else:
                    _combine(work, 2 * part + place, table, live_at + place, dim, counting, inputs, width)
            for k in range(batch if samples > 1 else 0):
                order[k], order[_U(swapped[k])] = k, swapped[k]

            for r in range(dim):
                gradient = work[r] + work[_U(part + r)] + work[_U(2 * part + r)]
                if prox_weight:
                    gradient += prox_weight * (inputs[r] - action[trial, r])
                if noise_std:
                    gradient += noise_std * _normal(states, trial)
                inputs[r] -= step_size * gradient
        for r in range(dim):
            action[trial, r] = inputs[r]


@compiled
def minibatch(state: np.ndarray, samples: int, batch: int) -> np.ndarray:
    """The one that `local_steps` would draw next from the first of these streams."""
    order = np.arange(samples)
    for k in range(batch):
        other = k + int(_uniform(state, 0) * (samples - k))
        order[k], order[other] = order[other], order[k]
    return order[:batch].copy()


@compiled
def gradient(
    out: np.ndarray,
    own: np.ndarray,
    cross: np.ndarray,
    offset: np.ndarray,
    samples: np.ndarray,
    action: np.ndarray,
    view: np.ndarray,
) -> bool:
    """Write a cost's mean gradient on these samples into `out`. False if there is no such sample."""
    out[:] = 0.0
    for sample in samples:
        if not 0 <= sample < len(offset):
            return False
        matrix = sample if len(own) > 1 else 0
        for r in range(len(action)):
            total = offset[sample, r]
            for c in range(len(action)):
                total += own[matrix, r, c] * action[c]
            for c in range(len(view)):
                total += cross[matrix, r, c] * view[c]
            out[r] += total / len(samples)
    return True

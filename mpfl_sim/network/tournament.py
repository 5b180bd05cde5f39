"""The least of many changing values. In `tree`, node k holds the least of 2k and 2k + 1, and the leaves come last."""

import numpy as np

from mpfl_sim.base.compiled import compiled


@compiled
def enter(tree: np.ndarray, leaf: int, value: float) -> None:
    node = len(tree) // 2 + leaf
    tree[node] = value
    while node > 1:
        node //= 2
        least = min(tree[2 * node], tree[2 * node + 1])
        if tree[node] == least:
            break
        tree[node] = least


@compiled
def winner(tree: np.ndarray) -> int:
    """The leaf whose value is `tree[1]`."""
    node = 1
    while node < len(tree) // 2:
        node = 2 * node + (tree[2 * node] != tree[node])
    return node - len(tree) // 2

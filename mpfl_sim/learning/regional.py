"""The values behind the versions where there are regional servers."""

from collections.abc import Mapping, Sequence

import numpy as np

from mpfl_sim.learning.state import Published, Training


class _Local:
    """A regional server's: the publication that it was sent, with its own players' latest actions in it."""

    def __init__(self, joint: np.ndarray) -> None:
        self.joint = joint
        self.total: np.ndarray | None = None  # of a summed game's actions
        self.fresh: dict[int, np.ndarray] = {}  # not yet in it


class InRegions(Published):
    """`regions` has the players of each regional server, by its node."""

    def __init__(self, training: Training, trials: range, regions: Mapping[int, Sequence[int]]) -> None:
        super().__init__(training, trials)
        self._regions = regions
        self._homes = {player: node for node, players in regions.items() for player in players}
        self._locals: dict[int, _Local] = {}

    def sent(self, node: int, peer: int) -> None:
        if node == self.game.players and peer in self._regions:
            self._locals[peer] = _Local(self.joint_action.handed_out.copy())
            for player in self._regions[peer]:
                super().sent(node, player)
        elif node not in self._regions:
            super().sent(node, peer)
        elif peer != self.game.players and not self._views[peer]:  # else it passes the server's view on
            self._views[peer].append(self._view(self._locals[node], peer))

    def _view(self, local: _Local, player: int) -> np.ndarray:
        game = self.game
        if local.fresh:
            for other, action in local.fresh.items():
                local.joint[:, game.blocks[other]] = action
            local.fresh, local.total = {}, game.total(local.joint) if game.summed else None
        if local.total is None:
            return game.view(player, local.joint)
        return local.total - local.joint[:, game.blocks[player]]

    def updated(self, player: int, steps: int) -> None:
        super().updated(player, steps)
        if player in self._homes:
            self._locals[self._homes[player]].fresh[player] = self.uncounted[player][-1]

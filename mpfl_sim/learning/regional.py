"""The values behind the versions where there are regional servers."""

from collections.abc import Mapping, Sequence

import numpy as np

from mpfl_sim.learning.state import Published, Training


class _Local:
    """A regional server's: the publication that it was sent, with its own players' latest actions in it."""

    def __init__(self, joint: np.ndarray) -> None:
        self.joint = joint
        self.total: np.ndarray | None = None  # of a summed game's actions
        self.loss: np.ndarray | float = 0.0  # by which compression changed the outside players' sum
        self.fresh: dict[int, np.ndarray] = {}  # not yet in it


class InRegions(Published):
    """`regions` has the players of each regional server, by its node."""

    def __init__(self, training: Training, trials: range, sums: bool, regions: Mapping[int, Sequence[int]]) -> None:
        super().__init__(training, trials, sums, len(regions))
        self._regions = regions
        self._homes = {player: node for node, players in regions.items() for player in players}
        self._locals: dict[int, _Local] = {}
        self._passed_on: dict[int, np.ndarray] = {}  # each player's first view of a global round

    def sent(self, node: int, peer: int) -> None:
        game = self.game
        if node == game.players and peer in self._regions:
            local, players = _Local(self.joint_action.handed_out.copy()), self._regions[peer]
            self._locals[peer] = local
            self._passed_on |= {player: self.joint_action.view(player) for player in players}
            if self._lossy:
                outside = game.total(local.joint) - sum(local.joint[:, game.blocks[player]] for player in players)
                local.loss = self.download(peer, outside) - outside
        elif node not in self._regions:
            super().sent(node, peer)
        elif peer != game.players:
            local = self._locals[node]
            view = self._passed_on.pop(peer) if peer in self._passed_on else self._view(local, peer)
            self._hand(peer, view + local.loss if self._lossy else view)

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

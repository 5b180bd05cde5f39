"""The joint action that a server holds, and its error."""

import numpy as np

from mpfl_sim.games.base import Game
from mpfl_sim.games.measures import Measure


class JointAction:
    """Forming a joint action costs in proportion to the actions that changed, not to all of them."""

    def __init__(self, game: Game, trials: int, measure: Measure) -> None:
        from mpfl_sim.learning.kernel import squared_distances

        self.game, self._measure, self._distances = game, measure, squared_distances
        self.joint = np.tile(game.start, (trials, 1))
        self._blocks = [self.joint[:, block] for block in game.blocks]
        self._refresh()

    def _refresh(self) -> None:
        if self._measure.distance:
            self._squared = self._exact = self._distances(self.joint, self.game.equilibrium)
        else:
            self._squared = self._measure.of(self.joint)
        self._total = self.game.total(self.joint) if self.game.summed else None
        self._patches = 0

    def post(self, actions: dict[int, np.ndarray]) -> None:
        game, blocks = self.game, self._blocks
        self._patches += len(actions)
        if not self._measure.distance or self._patches >= game.players or self.joint.size <= 4096 * len(actions):
            for player, action in actions.items():
                blocks[player][...] = action
            self._refresh()
            return
        for player, action in actions.items():
            target, old = game.equilibrium[game.blocks[player]], blocks[player].copy()
            self._squared = self._squared + self._distances(action, target) - self._distances(old, target)
            if self._total is not None:
                self._total = self._total + (action - old)
            blocks[player][...] = action
        if (self._squared < 1e-4 * self._exact).any():  # the running sum has lost digits
            self._refresh()

    def squared_errors(self) -> list[float]:
        """The measure in each trial, before it is scaled."""
        return self._squared.tolist()

    @property
    def handed_out(self) -> np.ndarray:
        """The joint action of which the views are."""
        return self.joint

    def view(self, player: int) -> np.ndarray:
        if self._total is None:
            return self.game.view(player, self.joint)
        return self._total - self._blocks[player]

"""The joint action that a server holds, and its error."""

import numpy as np

from mpfl_sim.games.base import Game


class JointAction:
    """Forming a joint action costs in proportion to the actions that changed, not to all of them."""

    def __init__(self, game: Game, trials: int, residual: bool = False) -> None:
        from mpfl_sim.learning.kernel import squared_distances

        self.game, self._measure = game, squared_distances
        self._residual = residual
        self.joint = np.tile(game.start, (trials, 1))
        self._blocks = [self.joint[:, block] for block in game.blocks]
        self._refresh()

    def _refresh(self) -> None:
        if self._residual:
            self._squared = (self.game.residuals(self.joint) ** 2).sum(axis=1)
        else:
            self._squared = self._exact = self._measure(self.joint, self.game.equilibrium)
        self._total = self.game.total(self.joint) if self.game.summed else None
        self._patches = 0

    def post(self, actions: dict[int, np.ndarray]) -> None:
        game, blocks = self.game, self._blocks
        self._patches += len(actions)
        if self._residual or self._patches >= game.players or self.joint.size <= 4096 * len(actions):
            for player, action in actions.items():
                blocks[player][...] = action
            self._refresh()
            return
        for player, action in actions.items():
            target, old = game.equilibrium[game.blocks[player]], blocks[player].copy()
            self._squared = self._squared + self._measure(action, target) - self._measure(old, target)
            if self._total is not None:
                self._total = self._total + (action - old)
            blocks[player][...] = action
        if (self._squared < 1e-4 * self._exact).any():  # the running sum has lost digits
            self._refresh()

    def squared_errors(self) -> list[float]:
        """‖x − x*‖² in each trial, or the squared residual."""
        return self._squared.tolist()

    @property
    def handed_out(self) -> np.ndarray:
        """The joint action of which the views are."""
        return self.joint

    def view(self, player: int) -> np.ndarray:
        if self._total is None:
            return self.game.view(player, self.joint)
        return self._total - self._blocks[player]

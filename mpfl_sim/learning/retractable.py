"""The values behind the versions where a player's work may be lost. It then stands where it stood before."""

from collections.abc import Callable

from mpfl_sim.learning.method import MethodLearner
from mpfl_sim.learning.state import Published, Training


class Retractable(Published):
    """An update is worked out when it is counted. A user's method must be as it begins, and so is undone."""

    def __init__(self, training: Training, trials: range, sums: bool) -> None:
        super().__init__(training, trials, sums)
        self._steps: dict[int, int] = {}
        self._undo: dict[int, Callable[[], None]] = {}

    def updated(self, player: int, steps: int) -> None:
        if not isinstance(learner := self.learners[player], MethodLearner):
            self._steps[player] = steps
            return
        action, version, restore = self.actions[player], self.versions[player], learner.checkpoint()

        def undo() -> None:
            self.actions[player], self.versions[player] = action, version
            restore()

        self._undo[player] = undo
        self.improve(player, self._views[player].pop(0), steps)

    def counted(self, player: int) -> None:
        if not self._undo.pop(player, None):
            self.improve(player, self._views[player].pop(0), self._steps.pop(player))
        self._fresh[player] = self.shared(player)

    def abandoned(self, player: int) -> None:
        self._views[player].clear()
        if undo := self._undo.pop(player, None):
            undo()

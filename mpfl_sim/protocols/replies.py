"""How many bytes the server's reply to each player weighs."""

from collections.abc import Sequence

import numpy as np

from mpfl_sim.protocols.protocol import Setup


class Replies:
    """Under compression the server passes on the differences that it received.

    A player that missed several from one sender gets them all, or the whole action if that is smaller.
    So each receiver holds exactly the server's copy.
    """

    def __init__(self, setup: Setup, lockstep: bool, served: Sequence[int] = ()) -> None:
        """Those `served` already hold a copy, so nothing need go to them whole."""
        players, shrinks = len(setup.action_sizes), setup.shrinks
        self._setup, self._sends, self._lockstep = setup, setup.sends, lockstep
        self._shrinks = None if shrinks is None else np.array(shrinks)
        self.sizes, self.compressed = [0.0] * players, shrinks is not None
        self._total = 0.0
        self._largest: list[float] = []
        self._shrunk: tuple[np.ndarray, float] | None = None
        self._seen: list[np.ndarray | bool | None] = [None] * len(setup.layout.nodes)
        for player in served:
            self._seen[player] = True
        self.versions = np.zeros(players, np.int32)

    def note(self, player: int, size: float) -> None:
        """A new action enters the joint action. `size` is what it weighs whole."""
        if self.compressed:
            self.versions[player] += 1
        if size != self.sizes[player]:
            self._total += size - self.sizes[player]
            self.sizes[player] = size
            self._largest, self._shrunk = [], None

    def adopt(self, sizes: list[float], versions: np.ndarray) -> None:
        """Take over another server's joint action."""
        self.sizes, self._total, self.versions = sizes, sum(sizes), versions
        self._largest, self._shrunk = [], None

    def size(self, player: int) -> float:
        if self._sends == "others" and not self.compressed:
            return self._total - self.sizes[player] if self._total > self.sizes[player] else 0.0
        whole = self._part(player, self.sizes, self._total)
        if self._sends == "model" or (self._sends == "needed" and self._setup.summed):
            return min(self._one_vector(player), self._differences(player, whole))
        return self._differences(player, whole)

    def _part(self, player: int, sizes: "list[float] | np.ndarray", total: float) -> float:
        if self._sends == "needed" and not self._setup.summed:
            return sum(sizes[other] for other in self._setup.needs(player))
        return total if self._sends in ("joint", "model") else max(total - sizes[player], 0.0)

    def _one_vector(self, player: int) -> float:
        """A sum or a mean weighs as much as the largest action in it."""
        self._largest = self._largest or [*sorted(self.sizes, reverse=True)[:2], 0.0]
        return self._largest[self._sends == "needed" and self.sizes[player] == self._largest[0]]

    def _differences(self, player: int, whole: float) -> float:
        if self._shrinks is None:
            return whole
        seen, self._seen[player] = self._seen[player], self._lockstep or self.versions.copy()
        if seen is None:
            return whole
        if self._shrunk is None:
            sizes = np.array(self.sizes) * self._shrinks
            self._shrunk = sizes, sizes.sum()
        sizes, total = self._shrunk
        if not self._lockstep:
            sizes = np.maximum(sizes, np.minimum((self.versions - seen) * sizes, self.sizes))
            total = sizes.sum()
        return float(self._part(player, sizes, total))


class RegionReplies(Replies):
    """A receiver may also be a regional server, which gets the outside actions once for all its players."""

    def __init__(self, setup: Setup, lockstep: bool) -> None:
        super().__init__(setup, lockstep)
        self._wanted: dict[int, np.ndarray] = {}
        for region in setup.regions:
            wanted = set(range(len(self.sizes)))
            if setup.sends == "needed" and not setup.summed:
                wanted = {other for player in region.players for other in setup.needs(player)}
            self._wanted[region.node] = np.array(
                sorted(wanted - set(() if setup.sends == "joint" else region.players)), int
            )

    def size(self, player: int) -> float:
        if player not in self._wanted:
            return super().size(player)
        sizes = np.take(self.sizes, self._wanted[player])
        size = self._differences(player, float(sizes.sum()))
        return min(float(sizes.max(initial=0)), size) if self._sends == "needed" and self._setup.summed else size

    def _part(self, player: int, sizes: "list[float] | np.ndarray", total: float) -> float:
        if player in self._wanted:
            return float(np.take(sizes, self._wanted[player]).sum())
        return super()._part(player, sizes, total)

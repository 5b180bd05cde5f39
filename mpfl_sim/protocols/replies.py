"""How many bytes a server's reply to each player weighs."""

from collections.abc import Callable, Sequence
from heapq import nlargest

import numpy as np

from mpfl_sim.protocols.protocol import Setup


class Replies:
    """Under compression the server passes on the differences that it received.

    A player that missed several from one sender gets them all, or the whole action if that is smaller.
    So each receiver holds exactly the server's copy. A receiver may also be a regional server, which gets the
    outside actions once for all its players.
    """

    def __init__(self, setup: Setup, lockstep: bool, served: Sequence[int] = ()) -> None:
        """Those `served` already hold a copy, so nothing need go to them whole."""
        self._setup, self._sends, self._lockstep, self._compressed = setup, setup.sends, lockstep, setup.compressed
        self._seen: dict[int, np.ndarray | int] = dict.fromkeys(served, True)
        self._regions, self._outside = {region.node: region for region in setup.regions}, dict[int, np.ndarray]()
        self._largest: list[float]
        self._shrunk: np.ndarray | None
        self.adopt(setup.action_sizes.values.tolist(), np.zeros(len(setup.action_sizes), np.int32))

    def note(self, player: int, size: float) -> None:
        """A new action enters the joint action. `size` is what it weighs whole."""
        if self._compressed:
            self.versions[player] += 1
        if size != self.sizes[player]:
            self._total += size - self.sizes[player]
            self.sizes[player], self._largest = size, []
            if self._compressed and self._shrunk is not None:
                self._shrunk[player] = self._compressed(size)

    def adopt(self, sizes: list[float], versions: np.ndarray) -> None:
        """Take over another server's joint action."""
        self.sizes, self._total, self.versions = sizes, sum(sizes), versions
        self._largest, self._shrunk = [], None

    def forget(self, node: int) -> None:
        """Its last reply never arrived."""
        self._seen.pop(node, None)

    def size(self, node: int, publication: int) -> float:
        if self._sends == "others" and not self._compressed and node not in self._regions:
            return self._total - self.sizes[node] if self._total > self.sizes[node] else 0.0
        if not self._compressed:
            return self._part(node, self.sizes, self._total)
        seen, self._seen[node] = self._seen.get(node), self._lockstep or self.versions.copy()
        if seen is None:
            return self._part(node, self.sizes, self._total)
        if self._shrunk is None:
            self._shrunk = np.array(list(map(self._compressed, self.sizes)))
        sizes = self._shrunk
        if not self._lockstep:
            sizes = np.maximum(sizes, np.minimum((self.versions - seen) * sizes, self.sizes))
        return float(self._part(node, sizes, sizes.sum()))

    def _part(self, node: int, sizes: "list[float] | np.ndarray", total: float) -> float:
        if node in self._regions:
            return float(np.take(sizes, self._wanted(node)).sum())
        if self._sends == "needed":
            return sum(sizes[other] for other in self._setup.needs(node))
        return total if self._sends == "joint" else max(total - sizes[node], 0.0)

    def _wanted(self, node: int) -> np.ndarray:
        """The players whose actions a region is sent."""
        if node not in self._outside:
            setup, own, wanted = self._setup, self._regions[node].players, set(range(len(self.sizes)))
            if self._sends == "needed" and not setup.summed:
                wanted = {other for player in own for other in setup.needs(player)}
            self._outside[node] = np.array(sorted(wanted - set(() if self._sends in ("joint", "model") else own)), int)
        return self._outside[node]


class Formed(Replies):
    """The server forms one vector, a sum or a shared model, which weighs as much as the largest action in it.

    It is compressed for a receiver that holds the last publication. `went_whole` is told of any other.
    """

    def __init__(self, setup: Setup, went_whole: Callable[[int], None]) -> None:
        super().__init__(setup, False)
        self._went_whole = went_whole

    def size(self, node: int, publication: int) -> float:
        if node in self._regions:
            whole = float(np.take(self.sizes, self._wanted(node)).max(initial=0))
        else:
            self._largest = self._largest or [*nlargest(2, self.sizes), 0.0]
            whole = self._largest[self._sends == "needed" and self.sizes[node] == self._largest[0]]
        if not self._compressed:
            return whole
        holds, self._seen[node] = self.holds(node, publication), publication
        if holds:
            return self._compressed(whole)
        self._went_whole(node)
        return whole

    def holds(self, node: int, publication: int) -> bool:
        """Whether it holds the one before."""
        return bool(self._seen.get(node, -2) >= publication - 1)

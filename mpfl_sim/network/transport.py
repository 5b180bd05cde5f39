"""What a transport must offer: how a message's bytes get along its route."""

from collections.abc import Callable

from mpfl_sim.base.timeline import Recorder
from mpfl_sim.network.clock import Clock
from mpfl_sim.network.conditions import Conditions
from mpfl_sim.network.message import Message

Deliver = Callable[[Message], None]


class Transport:
    """Any node may have several messages under way, on one channel too.

    It calls `deliver` as a message's last byte arrives, having added to the message's `wire`.
    One whose route `conditions.blocks` goes to `give_back`, and the network sends it again when there is a way.
    """

    def __init__(
        self, clock: Clock, conditions: Conditions, recorder: Recorder, deliver: Deliver, give_back: Deliver
    ) -> None:
        self.clock, self.conditions, self.layout = clock, conditions, conditions.layout
        self.recorder, self.deliver, self.give_back = recorder, deliver, give_back

    def carry(self, message: Message, latency: float) -> None:
        """`latency` is that of the whole route, one way, as drawn for this message."""
        raise NotImplementedError

    def conditions_changed(self) -> None:
        """An event has changed routes, latencies or who is gone. The blocked messages are recalled next."""

    def recall(self, message: Message) -> bool:
        """Stop carrying a message whose route is now blocked. False if it will be given back later."""
        raise NotImplementedError

    def abandon(self, message: Message) -> None:
        """Stop carrying it for good, and reset its connection. It may still be handed back, and is then ignored."""
        raise NotImplementedError

    def capacity_changed(self, link: int) -> None:
        """`conditions.capacities` has the new one."""
        raise NotImplementedError

    @property
    def work_s(self) -> float:
        """What its packets have cost so far, in seconds of one core. It is counted, and never timed."""
        return 0.0

    def glance(self) -> int:
        """Where `state` is costly: a number that is quick to find, and is the same whenever that is."""
        return 0

    def state(self) -> tuple[float, ...] | None:
        """What it remembers beyond who is sending since when, relative to now. None forbids replaying a period."""
        return None

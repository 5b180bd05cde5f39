"""What every process is built on: a node can send, receive and compute."""

from collections.abc import Callable
from math import inf
from typing import Any

from simpy import Event
from simpy.events import ProcessGenerator

from mpfl_sim.base.timeline import BEGAN, LEFT, RETURNED, UPDATED
from mpfl_sim.network.clock import Signal, Timer
from mpfl_sim.network.layout import Setting
from mpfl_sim.network.message import Channel, Message
from mpfl_sim.network.network import Network


class Node:
    """It waits for one thing at a time. Arrivals collect in a list, where none can be lost to a race with a timeout."""

    def __init__(self, network: Network, index: int) -> None:
        self.network, self.clock, self.record, self.index = network, network.clock, network.recorder.record, index
        self.channels: dict[int, Channel] = {}
        self.inbox: list[Message] = []
        self._signal = Signal(self.clock)
        self._wanted, self._least = inf, 1  # the messages that it waits for, and those once its patience ends
        self._patience = Timer(self.clock, self._lose_patience)
        self._work = Timer(self.clock, self._computed)
        self._absences, self._work_left = 0, inf
        self._process = self.clock.process(self.play())

    def play(self) -> ProcessGenerator:
        raise NotImplementedError

    def connect(self, other: "Node") -> None:
        self.channels[other.index] = self.network.channel(self.index, other.index, other.accept)

    def send(self, target: int, size: float, content: Any) -> Message:
        return self.network.send(self.channels[target], size, content)

    def accept(self, message: Message) -> None:
        self.inbox.append(message)
        if len(self.inbox) >= self._wanted:
            self.wake()

    def receive(self, count: int = 1, patience: float = inf, least: int = 1) -> Event:
        """All that is in, once `count` messages are. After `patience` seconds, `least` are enough."""
        if len(self.inbox) >= count:
            self.clock.call_at(self.clock.now, self._signal.fire, self.take())
            return self._signal
        self._wanted = count
        if patience < inf:
            self._least = min(least, count)
            self._patience.set(self.clock.now + patience)
        return self._signal

    def take(self) -> list[Message]:
        messages, self.inbox = self.inbox, []
        return messages

    def wake(self) -> None:
        """End the wait for messages."""
        self._wanted = self._patience.due = inf
        messages, self.inbox = self.inbox, []
        self._signal.fire(messages)

    def _lose_patience(self) -> None:
        self._wanted = self._least
        if len(self.inbox) >= self._least:
            self.wake()

    def compute(self, seconds: float) -> Event:
        """Work for so long, not counting time offline."""
        if self._absences:
            self._work_left = seconds
        else:
            self._work.set(self.clock.now + seconds)
        return self._signal

    def _computed(self) -> None:
        self._signal.fire()

    def break_off(self) -> None:
        """End the computation under way, if there is one. Its process is resumed with True."""
        if self._wanted == inf:
            self._work.set(inf)
            self._work_left = inf
            self._signal.fire(True)

    def yield_turn(self, place: float = 0.0) -> Event:
        """Let all else at this instant happen first, so that no decision depends on the order of ties."""
        return self.clock.end_of_instant((place, self.index))

    @property
    def busy(self) -> bool:
        """Whether it will go on without another message."""
        impatient = len(self.inbox) >= self._least and self._patience.due < inf
        return self._process.is_alive and (self._wanted == inf or impatient)

    def state(self) -> tuple[float, ...]:
        now = self.clock.now
        return self._wanted, len(self.inbox), self._patience.due - now, self._work.due - now

    def leave(self) -> None:
        self.record(LEFT, self.index)
        self._absences += 1
        if self._absences == 1:
            self._work_left = self._work.due - self.clock.now
            self._work.set(inf)
            self.network.conditions.set_online(self.index, False)

    def come_back(self) -> None:
        self.record(RETURNED, self.index)
        self._absences -= 1
        if not self._absences:
            self._work.set(self.clock.now + self._work_left)
            self.network.conditions.set_online(self.index, True)


class Player(Node):
    """Its `version` counts its updates. `step_count` gives τ from its number, that count and its step time."""

    def __init__(
        self,
        network: Network,
        index: int,
        step_time: Setting,
        overhead: Setting,
        step_count: Callable[[int, int, float], int],
    ) -> None:
        super().__init__(network, index)
        self._step_time, self._step_count = step_time, step_count
        self._overhead, self._stepping = overhead, False
        # From its number, its version and τ: the step times that an update takes, where that is not τ.
        self.work: Callable[[int, int, int], float] | None = None
        self.version = self._steps = 0
        self._began = self._gradients = self.duration = self.overhead = 0.0  # of its latest update

    def improve(self, age: int = 0) -> Event:
        """Take this round's local steps, and then wait out its overhead."""
        step_time = self._step_time.next()
        self._steps = self._step_count(self.index, self.version, step_time)
        self.record(BEGAN, self.index, 0, age)
        self._gradients = work = self.work(self.index, self.version, self._steps) if self.work else self._steps
        self._began, self.duration = self.clock.now, work * step_time
        self._stepping, self.overhead = True, self._overhead.next()
        return self.compute(self.duration)

    def _computed(self) -> None:
        if self._stepping:
            self._stepping = False
            self.record(UPDATED, self.index, 0, self._steps, self._began, 0.0, self._gradients)
            if self.overhead:
                self.compute(self.overhead)
                return
        self.version += 1
        self._signal.fire()

    def state(self) -> tuple[float, ...]:
        return *super().state(), self._stepping

"""Plays a star's links between two TUN devices. It sleeps until a packet comes or is due."""

import os
import random
import select
import time
from collections import deque
from heapq import heappop, heappush
from itertools import count
from math import inf

from testbed.hosts import FRAMING_BYTES

FIRST_PORT = 5000  # each player has a port, at its own end or at the server's. The other end's is higher


class Link:
    """A rate, and a drop-tail queue that does not count the packet on the wire. A host's own interface has none."""

    def __init__(self, node, direction):
        self.rate, self.limit = node[f"{direction}_bps"] / 8, node[f"{direction}_queue_packets"] or inf
        self.departures = deque()
        self.dropped = 0

    def departure(self, packet, now):
        """When the packet will have left, or None if it is dropped."""
        departures = self.departures
        while departures and departures[0] <= now:
            departures.popleft()
        if len(departures) > self.limit:
            self.dropped += 1
            return None
        departures.append((departures[-1] if departures else now) + (len(packet) + FRAMING_BYTES) / self.rate)
        return departures[-1]


class Forwarder:
    def __init__(self, case, server_device, players_device):
        self.server_device, self.players_device = server_device, players_device
        up, down = Link(case["server"], "uplink"), Link(case["server"], "downlink")
        # A route is its links, each with the delay that follows it, and then the device to write to.
        self.to_server = [
            ((Link(player, "uplink"), player["latency_s"]), (down, 0.0), server_device) for player in case["players"]
        ]
        self.to_player = [
            ((up, 0.0), (Link(player, "downlink"), player["latency_s"]), players_device) for player in case["players"]
        ]
        self.loss, self.agenda, self.tickets = case["loss"], [], count()
        self.written, self.late_s, self.latest_s = 0, 0.0, 0.0

    def run(self, finished, deadline):
        """Forward until the descriptor `finished` can be read. Return whether that was before the deadline."""
        devices = [self.server_device, self.players_device, finished]
        while (now := time.monotonic()) < deadline:
            wake = self.agenda[0][0] if self.agenda else deadline
            ready = select.select(devices, [], [], max(wake - now, 0.0))[0]
            if finished in ready:
                return True
            for device in ready:
                self._read(device)
            while self.agenda and self.agenda[0][0] <= time.monotonic():
                due, _, packet, route = heappop(self.agenda)
                self._pass_on(packet, route, due)
        return False

    def _read(self, device):
        routes = self.to_player if device == self.server_device else self.to_server
        for _ in range(64):  # then see to what is due
            try:
                packet = os.read(device, 2048)
            except BlockingIOError:
                return
            if packet[0] == 0x45 and packet[9] == 6:  # TCP over IPv4
                player = int.from_bytes(min(packet[20:22], packet[22:24])) - FIRST_PORT
                self._pass_on(packet, routes[player], time.monotonic())

    def _pass_on(self, packet, route, due):
        """Times follow from `due` and not from the clock, so that lateness does not add up along a route."""
        if len(route) > 1:
            link, delay = route[0]
            if (left := link.departure(packet, due)) is not None:
                heappush(self.agenda, (left + delay, next(self.tickets), packet, route[1:]))
        elif random.random() >= self.loss:
            late = time.monotonic() - due
            self.written, self.late_s, self.latest_s = self.written + 1, self.late_s + late, max(self.latest_s, late)
            os.write(route[0], packet)

    def report(self):
        links = {link for route in self.to_server + self.to_player for link, _ in route[:2]}
        return {
            "dropped_packets": sum(link.dropped for link in links),
            "mean_late_s": self.late_s / max(self.written, 1),
            "latest_s": self.latest_s,
        }

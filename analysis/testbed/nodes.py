"""The server and the players of a barrier, as programs on real sockets."""

import selectors
import time
from contextlib import suppress


def _sleep_until(instant):
    time.sleep(max(instant - time.monotonic(), 0.0))


def play(connections, work, player, start):
    """Send our action, wait for the others', improve ours against them."""
    action, size = work.first_action(player), sum(work.sizes) - work.sizes[player]
    _sleep_until(start)
    with suppress(ConnectionError):
        while True:
            (others,) = _exchange([connections], [action], [size])
            done = time.monotonic() + work.compute_s[player]
            action = work.update(player, action, others)
            _sleep_until(done)


def serve(connections, work, start):
    """Collect every action, and send each player the others'. Return the rounds' times."""
    times, replies = [], [b""] * len(connections)
    while True:
        actions = _exchange(connections, replies, work.sizes)
        times.append(time.monotonic() - start)
        if work.is_over(len(times) - 1, actions):
            return times
        replies = [b"".join(actions[:player] + actions[player + 1 :]) for player in range(len(actions))]


def _split(message, count):
    """Views of so many equal parts."""
    view = memoryview(message)
    return [view[len(view) * part // count : len(view) * (part + 1) // count] for part in range(count)]


def _exchange(connections, messages, sizes):
    """Write a message to each other node, in their order, and read one of that size. Each has a list of streams."""
    answers, streams = [bytearray(size) for size in sizes], len(connections[0])
    sockets = [connection for own in connections for connection in own]
    unsent, unread = ([part for whole in each for part in _split(whole, streams)] for each in (messages, answers))
    with selectors.DefaultSelector() as selector:
        for place, connection in enumerate(sockets):
            connection.setblocking(False)
            selector.register(connection, selectors.EVENT_WRITE if unsent[place] else selectors.EVENT_READ, place)
        while selector.get_map():
            for place in sorted(key.data for key, _ in selector.select()):
                connection = sockets[place]
                if unsent[place]:
                    unsent[place] = unsent[place][connection.send(unsent[place]) :]
                    if not unsent[place]:
                        selector.modify(connection, selectors.EVENT_READ, place)
                    continue
                if not (received := connection.recv_into(unread[place])):
                    raise ConnectionError("the other end has gone")
                unread[place] = unread[place][received:]
                if not unread[place]:
                    selector.unregister(connection)
    return answers

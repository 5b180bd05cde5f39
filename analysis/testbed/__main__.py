"""Runs one case through the kernel. It reads the case as JSON, laid out as in tests/data/timing/linux.json.

It is a process of its own, without NumPy, since a process with threads cannot change namespaces.
"""

import json
import multiprocessing
import signal
import socket
import sys
import time

from testbed import hosts, nodes, pilot
from testbed.forwarder import FIRST_PORT, Forwarder
from testbed.work import Filler, Pearl

SERVER, PLAYERS = "198.18.0.1", "198.18.0.2"  # of the range kept for benchmarks (RFC 2544)
_LONGEST_S = 120
_SETTLING_S = 0.02  # from the last handshake to time 0


def _child(program, *arguments):
    signal.alarm(_LONGEST_S + 5)  # it ends with its parent, or by this if that is killed
    program(*arguments)


def _player(connections, work, player, starts):
    for connection in connections:
        connection.connect((SERVER, FIRST_PORT + player))
    nodes.play(connections, work, player, starts.get())


def _server(listeners, streams, work, starts, results):
    connections = [[listener.accept()[0] for _ in range(streams)] for listener in listeners]
    start = time.monotonic() + _SETTLING_S
    for own, listener in zip(connections, listeners, strict=True):
        priority = socket.SOL_SOCKET, socket.SO_PRIORITY  # which older kernels do not pass on
        for connection in own:
            connection.setsockopt(*priority, listener.getsockopt(*priority))
        starts.put(start)
    results.send(nodes.serve(connections, work, start))
    time.sleep(_LONGEST_S)  # until it is ended, so that no player sees a connection close


def measure(case):
    players = range(len(case["players"]))
    control, streams = case.get("congestion_control", "cubic"), case.get("streams", 1)
    settings = {"tcp_slow_start_after_idle": str(int(case["restart_after_idle"])), "tcp_wmem": "4096 16384 4194304"}
    hosts.become_administrator()
    server_device = hosts.enter_new_host(SERVER, PLAYERS, settings)
    (priority,) = hosts.add_interfaces([case["server"]])
    ports = [pilot.PORT] if "pilot" in case else [FIRST_PORT + player for player in players]
    listeners = [hosts.tcp_socket(priority, control) for _ in ports]
    for port, listener in zip(ports, listeners, strict=True):
        listener.bind((SERVER, port))
        listener.listen()
    players_device = hosts.enter_new_host(PLAYERS, SERVER, settings)
    priorities = hosts.add_interfaces(case["players"])
    connections = [[hosts.tcp_socket(priority, control) for _ in range(streams)] for priority in priorities]

    context = multiprocessing.get_context("fork")
    starts, (answers, results) = context.SimpleQueue(), context.Pipe(duplex=False)
    if "pilot" in case:
        programs = [(pilot.lead, (listeners[0], case, results))]
        for player, (connection,) in enumerate(connections):
            connection.bind((PLAYERS, FIRST_PORT + player))
            programs.append((pilot.play, (connection, SERVER, player, case["players"][player]["step_time_s"])))
    else:
        work = (Pearl if "game" in case else Filler)(case)
        programs = [(_server, (listeners, streams, work, starts, results))]
        programs += [(_player, (connections[player], work, player, starts)) for player in players]
    for program, arguments in programs:
        context.Process(target=_child, args=(program, *arguments), daemon=True).start()

    forwarder = Forwarder(case, server_device, players_device)
    if not forwarder.run(answers.fileno(), time.monotonic() + _LONGEST_S):
        raise hosts.Unavailable(f"the case did not end within {_LONGEST_S} s.")
    return {"remarks" if "pilot" in case else "sync_times_s": answers.recv(), **forwarder.report()}


if __name__ == "__main__":
    try:
        print(json.dumps(measure(json.load(sys.stdin))))
    except hosts.NoSuchControl as reason:
        print(json.dumps({"skipped": str(reason)}))
    except hosts.Unavailable as reason:
        sys.exit(str(reason))

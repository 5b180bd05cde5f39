"""The flags' defaults and help, which both command lines show."""

from __future__ import annotations

from typing import Any

DEFAULTS: dict[str, Any] = {
    "out": "pilot.csv",
    "host": "127.0.0.1",
    "port": 7464,
    "wait": "10 min",
    "time": "60 s",
    "budget": "200 MB",
    "name": "",
}
HELP = {
    "serve": "Wait for the players, time their links, and write the log.",
    "join": "Take part in a pilot, as one player.",
    "players": "How many players to wait for.",
    "out": "The log to write, which must not exist. By default {out}.",
    "host": "Where to listen. By default {host}, for this machine alone. 0.0.0.0 lets others in.",
    "port": "The port to listen on. By default {port}.",
    "token": "A secret that the players must know. By default a random one.",
    "wait": "How long to wait, before going on with those that came. By default {wait}.",
    "time": "The most that the measuring takes. By default {time}.",
    "budget": "The most that one player moves. By default {budget}.",
    "size": "The size of your real messages, which is then tried too.",
    "address": "The server, as HOST:PORT.",
    "join token": "The secret that the server printed.",
    "name": "This player's name in the log.",
    "step": "Your own local step, as FILE.py:NAME: a function of no arguments.",
}
HELP = {flag: text.format(**DEFAULTS) for flag, text in HELP.items()}

"""`serve` and `join` as a user types them, for mpfl-sim and for the script alike."""

from __future__ import annotations

import argparse
import os
import re
import secrets
import shlex
import socket
import sys
from contextlib import suppress
from pathlib import Path

from mpfl_sim.pilot.amounts import read_bytes, read_seconds, show_bytes
from mpfl_sim.pilot.flags import DEFAULTS, HELP
from mpfl_sim.pilot.log import Log
from mpfl_sim.pilot.player import Step, connect, join
from mpfl_sim.pilot.server import Terms, listen, serve
from mpfl_sim.pilot.wire import PilotError

_MOST_PLAYERS = 1000


def _tell(text: str) -> None:
    """Progress. No measurement is lost for want of a place to say this."""
    with suppress(OSError):
        print(text, file=sys.stderr, flush=True)


def _word(text: str) -> str:
    """As one argument in this system's shell."""
    text = "".join(c if c.isprintable() else "?" for c in text)
    if os.name != "nt":
        return shlex.quote(text)
    return text if re.fullmatch(r"[\w.:\\/-]+", text) else f'"{text}"'


def _check_port(port: int, flag: str, least: int) -> None:
    if not least <= port <= 65535:
        raise PilotError(f"{flag}: {port} is not a port. Give {least} to 65535.")


def _invite(listener: socket.socket, token: str, program: str) -> None:
    host, port = listener.getsockname()[:2]
    named = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    flag = f"--token={_word(token)}" if token.startswith("-") else f"--token {_word(token)}"
    print("On each player's machine, run this. Add --name NAME to name it in the log:")
    print(f"  {program} join {_word(f'{named}:{port}')} {flag}", flush=True)
    if host.startswith("127.") or host == "::1":
        _tell("Only this machine can join. For others, pass --host 0.0.0.0.")


def run_serve(
    players: int,
    out: str,
    host: str,
    port: int,
    token: str | None,
    wait: str,
    time: str,
    budget: str,
    size: str | None,
    program: str = "mpfl-sim pilot",
) -> int:
    if not 1 <= players <= _MOST_PLAYERS:
        raise PilotError(f"--players: {players} is out of range. Give 1 to {_MOST_PLAYERS}.")
    if not host.strip():  # which to a socket means every interface
        raise PilotError("--host: it is empty. Give an address of this machine, or 0.0.0.0 for all of them.")
    if token == "":
        raise PilotError("--token: it is empty. Give a secret, or leave the flag out for a random one.")
    _check_port(port, "--port", 0)
    limits = read_seconds("--wait", wait), read_seconds("--time", time), read_bytes("--budget", budget)
    real_size = None if size is None else read_bytes("--size", size, 1)
    terms, status = Terms(players, token or secrets.token_hex(16), *limits, real_size), 0
    with listen(host.strip("[]") or host, port) as listener:
        log = Log(Path(out).expanduser())
        try:
            _invite(listener, terms.token, program)
            remarks = serve(listener, terms, log, _tell)
        except KeyboardInterrupt:
            remarks, status = ["The pilot was interrupted, and the log has the rounds so far."], 130
        finally:
            log.close()
    if not log.rows:
        if status:
            raise KeyboardInterrupt
        raise PilotError("No player finished a round, so there is no log. Raise --time, or check the players' errors.")
    names = {player.name for player, _ in log.rows}
    print(f"Logged {log.rows[-1][1].round} rounds of {len(names)} player{'' if len(names) == 1 else 's'}.")
    for remark in remarks:
        print(f"Warning: {remark}")
    print(f"With your scenario in mine.toml, run:\n  mpfl-sim calibrate mine.toml {_word(str(log.path))} --out fitted")
    return status


def run_join(address: str, token: str, name: str, budget: str, step: str | None) -> int:
    match = re.fullmatch(r"(?:\[([^\[\]]+)\]|([^:\[\]\s]+))(?::([0-9]{1,9}))?", address)
    if not match:
        raise PilotError(f"{address[:60]!r} is not an address. Write it as in server.example:7464 or [::1]:7464.")
    port, most = int(match[3] or DEFAULTS["port"]), read_bytes("--budget", budget)
    _check_port(port, "The address", 1)
    own = None if step is None else Step.load(step)
    rounds, moved = join(connect(match[1] or match[2], port), token, name, most, own, _tell)
    print(f"Played {rounds} rounds, and moved {show_bytes(moved)}. The server has the log.")
    return 0


def main() -> int:
    """The script's command line."""
    parser = argparse.ArgumentParser(description="Time a real network, for mpfl-sim calibrate.")
    commands = parser.add_subparsers(dest="command", required=True)
    serving, joining = (commands.add_parser(name, help=HELP[name]) for name in ("serve", "join"))
    serving.add_argument("--players", type=int, required=True, help=HELP["players"])
    joining.add_argument("address", help=HELP["address"])
    joining.add_argument("--token", required=True, help=HELP["join token"])
    for command, flags in ((serving, "out host port token wait time budget size"), (joining, "name budget step")):
        for flag in flags.split():
            kind = int if flag == "port" else str
            command.add_argument(f"--{flag}", type=kind, default=DEFAULTS.get(flag), help=HELP[flag])
    given = vars(parser.parse_args())
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):  # a name may have letters that the terminal lacks
            stream.reconfigure(errors="replace")
    try:
        if given.pop("command") == "join":
            return run_join(**given)
        return run_serve(**given, program=f"python3 {_word(Path(sys.argv[0]).name)}")
    except PilotError as error:
        _tell(str(error))
    except OSError as error:
        _tell(f"Cannot write {error.filename or 'the output'}: {error.strerror or error}. Make room, or redirect it.")
    except KeyboardInterrupt:
        _tell("Interrupted.")
        return 130
    return 2

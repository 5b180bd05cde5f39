"""What crosses the wire: the proofs of the token, a few bounded notes, and messages of filler."""

from __future__ import annotations

import hmac
import json
import math
import os
import socket
import struct
import time
import unicodedata
from contextlib import suppress
from typing import Any

ORDER = struct.Struct("!QQQ")  # begins a download: its size, the upload's, and the local steps. All 0 ends the pilot
REPORT = struct.Struct("!ddd")  # begins an upload: the player's clock at arrival and departure, and its compute time
PING_BYTES = ORDER.size
MOST_STEPS, LONGEST_S, HANDSHAKE_S = 1000, 86_400.0, 10.0
_GREETING = b"mpfl-sim pilot 1"
_NONCE_BYTES, _MOST_NOTE_BYTES, _MOST_LETTERS = 16, 2048, 60
_FILLER = memoryview(os.urandom(1 << 18))  # random, so that no tunnel can compress it


class PilotError(Exception):
    """Why the pilot cannot go on, and the remedy."""


class Link:
    """A connection on which every wait ends at `deadline`, by the monotonic clock. Any fault is an OSError."""

    def __init__(self, connection: socket.socket, seconds: float) -> None:
        self.socket = connection
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        self.deadline = time.monotonic() + seconds

    def tune(self) -> None:
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError, AttributeError):  # a NAT forgets a connection that idles while the others join
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            idle = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE")  # noqa: B009
            self.socket.setsockopt(socket.IPPROTO_TCP, idle, 60)

    @property
    def congestion_control(self) -> str:
        """Blank where the system does not say."""
        try:
            name = self.socket.getsockopt(socket.IPPROTO_TCP, getattr(socket, "TCP_CONGESTION"), 16)  # noqa: B009
        except (OSError, AttributeError):
            return ""
        return plain_name(name.split(b"\0")[0].decode("ascii", "replace"))

    def _timed(self) -> socket.socket:
        left = self.deadline - time.monotonic()
        if left <= 0:
            raise socket.timeout("timed out")
        self.socket.settimeout(left)
        return self.socket

    def send(self, head: bytes, size: int = 0) -> None:
        """With filler up to that size. The head shares its packet."""
        first = head + _FILLER[: max(size - len(head), 0)]
        self._timed().sendall(first)
        for sent in range(len(first), size, len(_FILLER)):
            self._timed().sendall(_FILLER[: size - sent])

    def _some(self, most: int) -> bytes:
        data = self._timed().recv(min(most, len(_FILLER)))
        if not data:
            raise ConnectionError("the connection was closed")
        return data

    def receive(self, size: int) -> bytes:
        data = b""
        while len(data) < size:
            data += self._some(size - len(data))
        return data

    def discard(self, size: int) -> None:
        while size > 0:
            size -= len(self._some(size))

    def send_note(self, **note: Any) -> None:
        text = json.dumps(note).encode()
        self.send(struct.pack("!I", len(text)) + text)

    def receive_note(self) -> dict[str, Any]:
        (size,) = struct.unpack("!I", self.receive(4))
        if size <= _MOST_NOTE_BYTES:
            with suppress(ValueError, RecursionError):
                note = json.loads(self.receive(size))
                if isinstance(note, dict):
                    return note
        raise ConnectionError("it sent what no pilot would")

    def close(self) -> None:
        """This also wakes a thread that waits on it."""
        with suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)
        self.socket.close()


def _proof(token: str, purpose: bytes, nonces: bytes) -> bytes:
    return hmac.digest(token.encode("utf-8", "backslashreplace"), _GREETING + purpose + nonces, "sha256")


def _expect(link: Link, wanted: bytes) -> None:
    if not hmac.compare_digest(link.receive(len(wanted)), wanted):
        raise ConnectionError("it does not know the token")


def prove_as_player(link: Link, token: str) -> None:
    """The knock earns an answer, but could be a replay. The last proof covers the server's nonce too."""
    ours = os.urandom(_NONCE_BYTES)
    link.send(_GREETING + ours + _proof(token, b"knock", ours))
    nonces = ours + link.receive(_NONCE_BYTES)
    _expect(link, _proof(token, b"server", nonces))
    link.send(_proof(token, b"player", nonces))


def prove_as_server(link: Link, token: str) -> None:
    _expect(link, _GREETING)
    theirs, ours = link.receive(_NONCE_BYTES), os.urandom(_NONCE_BYTES)
    _expect(link, _proof(token, b"knock", theirs))
    link.send(ours + _proof(token, b"server", theirs + ours))
    _expect(link, _proof(token, b"player", theirs + ours))


def plain_name(value: object) -> str:
    """Short, and harmless in a terminal, in a spreadsheet and to a reader that guesses a table's separator."""
    text = " ".join(unicodedata.normalize("NFKC", value).split()) if isinstance(value, str) else ""
    text = "".join(c if c.isprintable() and c not in ';|"' else "_" for c in text[:_MOST_LETTERS]).strip()
    return "'" + text if text.startswith(("=", "+", "-", "@")) else text


def bounded(value: object, most: float) -> float:
    """A peer's number, from 0 to `most`. Anything else counts as 0."""
    return min(value, most) if isinstance(value, (int, float)) and 0 < value < math.inf else 0.0


def explain(error: OSError) -> str:
    return "it timed out" if isinstance(error, socket.timeout) else (error.strerror or str(error)).rstrip(".")

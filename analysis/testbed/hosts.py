"""Network namespaces that hold one TUN device each. They have no names, so they vanish with the process."""

import ctypes
import fcntl
import os
import socket
import struct
from pathlib import Path

_NEW_USER, _NEW_NETWORK = 0x10000000, 0x40000000
_TUNSETIFF, _TUN_WITHOUT_HEADER = 0x400454CA, 0x1001
_SET_ADDRESS, _SET_PEER = 0x8916, 0x8918
# Of rtnetlink
_SET_LINK, _NEW_QDISC, _NEW_CLASS = 19, 36, 40
_REQUEST_WITH_ANSWER, _CREATE, _UP = 0x5, 0x400, 0x1
_QUEUE_LENGTH, _KIND, _OPTIONS, _HTB_CLASS, _HTB_QDISC = 13, 1, 2, 1, 2
_ROOT, _HTB = 0xFFFFFFFF, 1 << 16  # handles
_HTB_VERSION, _ETHERNET = 3, 1
_BURST_TICKS = 1_000_000 // 64  # 1 ms
FRAMING_BYTES = 2
_DEVICE_QUEUE_PACKETS = 10_240  # more than any burst, so that only the forwarder's queues drop
_DEVICE = b"tun0"


class Unavailable(Exception):
    """Why the testbed cannot run here."""


class NoSuchControl(Unavailable):
    """Cases of other congestion controls may still run."""


def _unshare(flags):
    if ctypes.CDLL(None, use_errno=True).unshare(flags):
        raise Unavailable(
            f"the kernel refused a new namespace ({os.strerror(ctypes.get_errno())}). "
            "Allow unprivileged user namespaces, or run as root outside a container."
        )


def become_administrator():
    """Of namespaces made from now on, and of nothing else. The process must not have started a thread."""
    if os.geteuid():
        _unshare(_NEW_USER)


def _attribute(kind, value):
    return struct.pack("HH", 4 + len(value), kind) + value


def _ask_kernel(kind, flags, body, failure):
    """By netlink, as the ioctls are kept for the host's own root, and `tc` would lose our rights as it started."""
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW) as kernel:
        kernel.send(struct.pack("IHH8x", 16 + len(body), kind, _REQUEST_WITH_ANSWER | flags) + body)
        (error,) = struct.unpack_from("16xi", kernel.recv(4096))
    if error:
        raise Unavailable(f"{failure} ({os.strerror(-error)}).")


def _bring_up():
    body = struct.pack("4xiII", socket.if_nametoindex(_DEVICE), _UP, _UP)
    body += _attribute(_QUEUE_LENGTH, struct.pack("I", _DEVICE_QUEUE_PACKETS))
    _ask_kernel(_SET_LINK, 0, body, "the TUN device cannot be brought up")


def _add_htb(kind, handle, parent, options):
    body = struct.pack("4xiII4x", socket.if_nametoindex(_DEVICE), handle, parent)
    body += _attribute(_KIND, b"htb\0") + _attribute(_OPTIONS, options)
    _ask_kernel(kind, _CREATE, body, "this kernel cannot shape a device with htb. Load the sch_htb module")


def add_interfaces(nodes):
    """Give each node whose uplink has no queue of its own an htb class at that rate, over a FIFO, on this device.

    Linux then holds its senders back. Return for each node the SO_PRIORITY that picks its class.
    """
    priorities = [0 if node["uplink_queue_packets"] else _HTB + 1 + number for number, node in enumerate(nodes)]
    if any(priorities):
        _add_htb(_NEW_QDISC, _HTB, _ROOT, _attribute(_HTB_QDISC, struct.pack("II12x", _HTB_VERSION, 10)))
    for node, priority in zip(nodes, priorities, strict=True):
        if priority:
            rate = struct.pack("xBH4xI", _ETHERNET, FRAMING_BYTES, round(node["uplink_bps"] / 8))
            options = rate + rate + struct.pack("III8x", _BURST_TICKS, _BURST_TICKS, 1500)
            _add_htb(_NEW_CLASS, priority, _HTB, _attribute(_HTB_CLASS, options))
    return priorities


def enter_new_host(address, peer, settings):
    """Move this process to a new namespace, and return its device. Sockets stay in the one where they were made."""
    _unshare(_NEW_NETWORK)
    try:
        device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
        fcntl.ioctl(device, _TUNSETIFF, struct.pack("16sH22x", _DEVICE, _TUN_WITHOUT_HEADER))
    except OSError as error:
        remedy = "Run as root, or make it writable" if isinstance(error, PermissionError) else "Load the tun module"
        raise Unavailable(f"/dev/net/tun cannot be used ({error.strerror}). {remedy}.") from None
    with socket.socket() as control:
        for request, value in ((_SET_ADDRESS, address), (_SET_PEER, peer)):
            fcntl.ioctl(control, request, struct.pack("16sH2x4s16x", _DEVICE, socket.AF_INET, socket.inet_aton(value)))
    _bring_up()
    for name, value in settings.items():
        try:
            Path("/proc/sys/net/ipv4", name).write_text(value)  # each namespace has its own
        except OSError as error:
            raise Unavailable(f"{name} cannot be set in a namespace ({error.strerror}).") from None
    return device


def tcp_socket(priority, control):
    made = socket.socket()
    made.setsockopt(socket.SOL_SOCKET, socket.SO_PRIORITY, priority)
    made.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    try:
        made.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, control.encode())
    except OSError:
        raise NoSuchControl(f"this kernel does not offer {control.upper()}. Load the tcp_{control} module.") from None
    return made

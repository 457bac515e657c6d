"""Ports on loopback."""

import random
import socket
from contextlib import suppress

HOST = "127.0.0.1"
_given: set[int] = set()


def free_port() -> int:
    """A port below the ephemeral range, so that no outgoing connection takes it while a server restarts."""
    while True:
        port = random.SystemRandom().randrange(12000, 30000)
        with socket.socket() as probe, suppress(OSError):
            probe.bind((HOST, port))
            if port not in _given:
                _given.add(port)
                return port

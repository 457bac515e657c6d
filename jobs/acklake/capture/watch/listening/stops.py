"""Lame duck and orderly stops, from the system account."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from nats.aio.msg import Msg

from acklake.capture.nats.addresses import Address
from acklake.capture.watch.listening.line import Line, Server
from acklake.capture.watch.listening.post import MOST_LINES, Post, Roll
from acklake.model.watching import Event, EventKind, WatchedSpan
from acklake.settings import Login

_KINDS: dict[str, EventKind] = {"LAMEDUCK": "lame_duck", "SHUTDOWN": "clean_stop"}


class Stops(Post):
    subjects = tuple(f"$SYS.SERVER.*.{token}" for token in _KINDS)
    permissions_file = "acklake-user.conf"

    def __init__(self, login: Login, addresses: Sequence[Address]) -> None:
        super().__init__(login, addresses, "orderly stops")

    def hear(self, line: Line, message: Msg) -> None:
        server = Server.model_validate_json(message.data)
        kind = _KINDS[message.subject.rpartition(".")[2]]
        # A server without a name goes by its id, which is not what the captures call it.
        if server.domain == self.domain and server.name in self.members and server.name != server.id:
            event = Event(kind=kind, at=datetime.now(UTC), source="system_account", server=server.name)
            self.keep(message.subject, event)

    async def check(self, line: Line) -> None:
        if line.account:
            self.refuse(line, "the login is not in the system account")
            return
        if self.domain is None and line.server:
            self.domain = line.server.domain
        if len(self.addresses) == 1:
            # A server's own clients do not hear it stop, so others that it advertises are needed.
            scheme = line.address.url.partition("://")[0]
            others = line.client.discovered_servers[:MOST_LINES]
            self.addresses += [replace(line.address, url=f"{scheme}://{other.netloc}") for other in others]

    def missed_nothing(self, before: Roll, now: Roll) -> bool:
        """Each server that has gone was in reach of a line through another, and that line still works."""
        present = {server for servers in now.values() for server in servers}
        gone = {server for servers in before.values() for server in servers} - present
        lasting = before.keys() & now.keys()
        in_reach = {server for line in lasting for server in before[line]}
        # Without a majority, it is likely we who are cut off.
        return bool(lasting) and gone <= in_reach and 2 * len(present) > len(self.members)

    def take_spans(self) -> list[WatchedSpan]:
        return [WatchedSpan(what="stops", from_at=start, to_at=end) for start, end in self.spans.take()]

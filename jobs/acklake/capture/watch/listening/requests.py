"""Requests that changed a stream, from the advisory that a server sends for each JetStream API call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

from nats.aio.msg import Msg
from pydantic import BaseModel, Json

from acklake.capture.nats.addresses import Address
from acklake.capture.watch.listening.line import Line, Server
from acklake.capture.watch.listening.post import Post, Roll
from acklake.model.watching import Event, EventKind, WatchedSpan
from acklake.settings import Probe

_KINDS: dict[str, EventKind] = {
    "$JS.API.STREAM.DELETE": "delete_requested",
    "$JS.API.STREAM.PURGE": "purge_requested",
    "$JS.API.STREAM.MSG.DELETE": "message_delete_requested",
    "$JS.API.STREAM.UPDATE": "update_requested",
}
# In a cluster, the API advisory of a restore names neither the request nor the stream.
RESTORE = "$JS.EVENT.ADVISORY.STREAM.RESTORE_CREATE."
# Only the meta leader answers it. Its advisory shows that advisories do arrive, and from which domain.
TRIAL = "$JS.API.INFO"
CALLS_BETWEEN_TRIALS = 5
_WORTH_PARSING = re.compile(f'"subject":"(?:{"|".join(map(re.escape, [*_KINDS, TRIAL]))})'.encode())
_SECRET = re.compile(r"eyJ[\w-]+\.[\w-]+\.|S[OAU][A-Z2-7]{56}|^\[REDACTED\]$")
LONGEST_NAME = 255


class Client(BaseModel):
    id: int | None = None
    server: str = ""
    user: str = ""
    name_tag: str = ""  # the name in its JWT, where `user` is a public key


class _Response(BaseModel):
    error: object = None


class _Advisory(BaseModel):
    id: str
    domain: str = ""
    client: Client = Client()


class _ApiAdvisory(_Advisory):
    server: str
    subject: str
    response: Json[_Response]


@dataclass
class _Trial:
    servers: set[Server]  # those in reach when it was made
    calls_to_wait: int = CALLS_BETWEEN_TRIALS
    has_passed: bool = False


class Requests(Post):
    subjects = ("$JS.EVENT.ADVISORY.API", f"{RESTORE}*")
    permissions_file = "acklake-probe.conf"

    def __init__(self, probe: Probe, addresses: Sequence[Address]) -> None:
        super().__init__(probe, addresses, f"requests in the account {probe.account}")
        self._configured = self._account = probe.account
        self._trials: WeakKeyDictionary[Line, _Trial] = WeakKeyDictionary()

    def hear(self, line: Line, message: Msg) -> None:
        if line not in self._trials:  # its account is not checked yet
            return
        if message.subject.startswith(RESTORE):
            stream = message.subject.removeprefix(RESTORE)
            self._keep_request("restore_requested", stream, _Advisory.model_validate_json(message.data))
        elif _WORTH_PARSING.search(message.data):
            advisory = _ApiAdvisory.model_validate_json(message.data)
            if advisory.response.error:
                return
            verb, _, stream = advisory.subject.rpartition(".")
            if advisory.subject == TRIAL:
                self._hear_trial(line, advisory)
            elif verb in _KINDS and advisory.server in self.members:
                self._keep_request(_KINDS[verb], stream, advisory)

    async def check(self, line: Line) -> None:
        if not line.account or self._configured not in (line.account.acc, line.account.name):
            self.refuse(line, "the servers do not say that the login is in that account")
            return
        self._account = line.account.name or line.account.acc
        trial = self._trials.get(line)
        if trial and not trial.has_passed:
            trial.calls_to_wait -= 1
        in_reach = set(filter(self.is_member, line.answered))
        if not trial or trial.calls_to_wait <= 0 or (trial.has_passed and trial.servers != in_reach):
            self._trials[line] = _Trial(in_reach)
            await line.ask(TRIAL, b"", "trial")

    def missed_nothing(self, before: Roll, now: Roll) -> bool:
        """Every server stayed in reach. Only a stream's leader announces: if it is away, late or never."""
        proven = [line for line in before.keys() & now.keys() if self._trials[line].has_passed]
        in_reach = {server.name for line in proven for server in before[line] & now[line]}
        return bool(in_reach) and in_reach >= self.members.keys()

    def take_spans(self) -> list[WatchedSpan]:
        return [
            WatchedSpan(what="requests", account=self._account, from_at=start, to_at=end)
            for start, end in self.spans.take()
        ]

    def _keep_request(self, kind: EventKind, stream: str, advisory: _Advisory) -> None:
        if advisory.domain == self.domain:
            event = Event(
                kind=kind,
                at=datetime.now(UTC),
                source="advisory",
                account=self._account,
                stream=stream[:LONGEST_NAME],
                user=user_name(advisory.client, self.versions.get(advisory.client.server, "")),
            )
            self.keep(advisory.id[:LONGEST_NAME], event)

    def _hear_trial(self, line: Line, advisory: _Advisory) -> None:
        if line.server and (advisory.client.server, advisory.client.id) == (line.server.name, line.client.client_id):
            self.domain = advisory.domain if self.domain is None else self.domain
            self._trials[line].has_passed = advisory.domain == self.domain


def user_name(client: Client, version: str) -> str | None:
    """`version` is that of the client's server. Older ones give a login's token as its user, and do not mark it."""
    number = tuple(map(int, re.findall(r"\d+", version)[:3]))
    hides_tokens = (2, 10, 29) <= number < (2, 11) or number >= (2, 11, 2)
    name = client.name_tag or (client.user if hides_tokens else "")
    return name[:LONGEST_NAME] if name and not _SECRET.search(name) else None

"""One connection that listens, and that calls the roll of the servers which can reach it."""

import asyncio
import json
from collections.abc import Callable, Sequence
from contextlib import suppress

from nats import errors
from nats.aio.msg import Msg
from pydantic import BaseModel, ValidationError

from acklake.capture.nats.addresses import Address
from acklake.capture.nats.connection import Connection
from acklake.settings import Login

# Every server answers it, in any account, with a few counters. It is no JetStream request, so it makes no advisory.
ROLL_CALL = "$SYS.REQ.ACCOUNT.PING.STATZ"
# The system account is told of the accounts that it names, here none. Any other is told of itself.
_OF_NO_ACCOUNT = json.dumps({"accounts": ["*"], "include_unused": True}).encode()
MOST_UNANSWERED_CALLS = 10
MOST_PENDING_BYTES = 8 << 20


class Server(BaseModel, frozen=True):
    name: str
    id: str  # new at each start
    ver: str = ""
    domain: str = ""
    jetstream: bool = False


class Account(BaseModel):
    acc: str
    name: str = ""


class _Accounts(BaseModel):
    account_statz: list[Account] | None = None


class _Answer(BaseModel):
    server: Server
    data: _Accounts


class Line(Connection):
    """Any error ends it, since a message may have been dropped."""

    def __init__(self, address: Address, login: Login) -> None:
        super().__init__(address, login, self.end)
        self.problem: str | None = None
        self.ended = asyncio.Event()
        self.answered: set[Server] = set()  # the last call
        self.server: Server | None = None  # the one at the address
        self.account: Account | None = None  # the login's, unless that is the system account
        self.inbox = ""
        self._calls = self._answered_call = 0

    @property
    def is_sound(self) -> bool:
        return self.problem is None and self.client.is_connected and self.server in self.answered

    async def listen(self, subjects: Sequence[str], hear: Callable[["Line", Msg], None]) -> bool:
        async def on_message(message: Msg) -> None:
            with suppress(ValidationError):  # anyone in the account may publish here
                hear(self, message)

        await self.open()
        if not self.server_id:
            self.end("no answer")
            return False
        self.problem, self.inbox = None, self.client.new_inbox()
        self.ended.clear()
        try:
            await self.client.subscribe(f"{self.inbox}.*", cb=self._on_answer)
            for subject in subjects:
                await self.client.subscribe(subject, cb=on_message, pending_bytes_limit=MOST_PENDING_BYTES)
            await self.client.flush(int(self.timeout_s) + 1)
        except (errors.Error, OSError):
            self.end("the server closed the connection")
        return self.problem is None

    async def call_the_roll(self) -> None:
        self._calls += 1
        self.answered = set()
        if self._calls - self._answered_call > MOST_UNANSWERED_CALLS:
            self.end("the server does not answer")
        await self.ask(ROLL_CALL, _OF_NO_ACCOUNT, str(self._calls))

    async def ask(self, subject: str, body: bytes, reply_token: str) -> None:
        try:
            await self.client.publish(subject, body, f"{self.inbox}.{reply_token}")
        except (errors.Error, OSError):
            self.end("the server closed the connection")

    def end(self, problem: str) -> None:
        self.problem = self.problem or problem
        self.ended.set()

    async def _on_answer(self, message: Msg) -> None:
        if message.subject != f"{self.inbox}.{self._calls}":
            return
        with suppress(ValidationError):
            answer = _Answer.model_validate_json(message.data)
            self.answered.add(answer.server)
            if answer.server.id == self.server_id:
                self.server, self._answered_call = answer.server, self._calls
                self.account = next(iter(answer.data.account_statz or []), None)

"""Connects a NATS client, and says in our own words why it could not."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from nats import errors
from nats.aio.client import Client

from acklake.capture.nats.addresses import Address, connection_problem
from acklake.capture.nats.login import client_options
from acklake.settings import Login

DEFAULT_TIMEOUT_S = 5.0
NOT_PERMITTED = "the login lacks a permission"
_REFUSED = "the login was refused; check its user and password, token, creds, nkey or context"
_CHECK_THE_PORT = "check the port, and whether it needs --tlsfirst"
_NOT_NATS = f"it did not greet as a NATS client port does; {_CHECK_THE_PORT}"


class Connection:
    """It is tried once, and never made again. `on_problem` hears of each error, also after connecting."""

    def __init__(self, address: Address, login: Login, on_problem: Callable[[str], None]) -> None:
        self.address = address
        self.timeout_s = login.timeout_s or DEFAULT_TIMEOUT_S
        self.client = Client()
        self.server_id: str | None = None  # of the server at the address, once connected
        self._options = client_options(address, login)
        self._on_problem = on_problem
        self.was_refused = False

    async def open(self) -> None:
        try:
            async with asyncio.timeout(self.timeout_s):
                await self.client.connect(
                    self.address.url,
                    name="acklake",
                    allow_reconnect=False,
                    # With these the client tries twice, at once. It cannot be told to try once.
                    max_reconnect_attempts=1,
                    reconnect_time_wait=0,
                    connect_timeout=int(self.timeout_s) + 1,
                    error_cb=self._on_error,
                    **self._options,
                )
            # nats-py has no public way to tell which server it reached.
            self.server_id = str(self.client._server_info["server_id"])
        except TimeoutError:
            self._on_problem(f"no greeting within {self.timeout_s:g} s; {_CHECK_THE_PORT}")
        except errors.NoServersError:
            pass  # the cause went to _on_error
        except (errors.Error, OSError) as error:
            await self._on_error(error)
        except (ValueError, KeyError, TypeError):
            self._on_problem(_NOT_NATS)

    async def close(self) -> None:
        with suppress(TimeoutError, errors.Error, OSError):
            await asyncio.wait_for(self.client.close(), 1)

    async def _on_error(self, error: Exception) -> None:
        # A server hangs up on a login that it refuses, and that error tells less.
        if not self.was_refused:
            problem = self._explain(error)
            self.was_refused = problem == _REFUSED
            self._on_problem(problem)

    def _explain(self, error: Exception) -> str:
        # Libraries and servers may quote the user's name or more, so their words are only matched.
        said = str(error).lower()
        if isinstance(error, errors.SecureConnWantedError):
            return "the server does not offer TLS; use nats:// without TLS settings, or enable TLS on it"
        if isinstance(error, OSError):
            return connection_problem(error)
        if "permissions violation" in said:
            return NOT_PERMITTED
        if "authorization" in said or "authentication" in said:
            return _REFUSED
        if "maximum" in said:
            return "the server or the account has reached its limit of connections; raise it"
        return connection_problem(error) if self.server_id else _NOT_NATS

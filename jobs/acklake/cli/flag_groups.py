"""Flags that several commands take, each group declared once."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from acklake.cli.options import duration
from acklake.errors import AcklakeError

if TYPE_CHECKING:
    from acklake.capture.histories.jepsen import RunOptions
    from acklake.settings import Cluster

Command = Callable[..., None]
Text = str | None
connection = functools.partial(typer.Option, rich_help_panel="Connection, as for the NATS CLI")
fault_test = functools.partial(typer.Option, rich_help_panel="Fault tests, where the run's log does not say")


def connection_flags(
    server: Annotated[Text, connection("--server", "-s", help="URLs, with commas between them.")] = None,
    context: Annotated[Text, connection(help="A NATS CLI context, by name or path.")] = None,
    no_context: Annotated[bool, connection("--no-context", help="Ignore the selected context.")] = False,
    user: Annotated[Text, connection(help="A user of the system account, or for basic authentication.")] = None,
    password: Annotated[Text, connection(help="NATS_PASSWORD keeps it off the command line.")] = None,
    token: Annotated[Text, connection(help="A token.")] = None,
    creds: Annotated[Text, connection(help="A credentials file.")] = None,
    nkey: Annotated[Text, connection(help="An nkey seed file.")] = None,
    jwt: Annotated[Text, connection(help="A user JWT.")] = None,
    seed: Annotated[Text, connection(help="Its seed.")] = None,
    tlscert: Annotated[Text, connection(help="A client certificate.")] = None,
    tlskey: Annotated[Text, connection(help="Its key.")] = None,
    tlsca: Annotated[Text, connection(help="The certificate authority to trust.")] = None,
    tlsfirst: Annotated[bool | None, connection("--tlsfirst", help="Shake hands before the greeting.")] = None,
    inbox_prefix: Annotated[Text, connection(help="In place of _INBOX.")] = None,
    timeout: Annotated[Text, connection(help="How long to wait for a server. Default: 5s.")] = None,
) -> "Cluster":
    from acklake.settings import Cluster

    flags = {"urls": [server] if server else [], "context": context, "no_context": no_context, "user": user}
    flags |= {"password": password, "token": token, "creds": creds, "nkey": nkey, "user_jwt": jwt, "user_seed": seed}
    flags |= {"cert": tlscert, "key": tlskey, "ca": tlsca, "tls_first": tlsfirst, "inbox_prefix": inbox_prefix}
    seconds = duration(timeout, "--timeout").total_seconds() if timeout else None
    if seconds == 0:
        raise AcklakeError("No server can answer within a --timeout of 0. Give one such as 5s.")
    return Cluster.model_validate({name: value for name, value in (flags | {"timeout_s": seconds}).items() if value})


def run_flags(
    nodes: Annotated[Text, fault_test(help="In the test's own order, with commas between them.")] = None,
    concurrency: Annotated[int | None, fault_test(min=1, help="Client threads.")] = None,
    nats_version: Annotated[Text, fault_test(help="The version under test.")] = None,
    sync_interval: Annotated[Text, fault_test(help="Such as 10s, or always.")] = None,
    lazyfs: Annotated[bool | None, fault_test(help="Whether kills dropped unsynced writes.")] = None,
) -> "RunOptions":
    from acklake.capture.histories.jepsen import RunOptions

    names = tuple(name.strip() for name in nodes.split(",") if name.strip()) if nodes else None
    return RunOptions(names, concurrency, nats_version, sync_interval, lazyfs)


def with_flags(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Give a command the flags of each group. It gets what the group returns, as the argument of that name."""
    flags = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def expanded(**given: Any) -> None:
            built = {name: group(**{flag: given.pop(flag) for flag in flags[name]}) for name, group in groups.items()}
            command(**given, **built)

        own = [item for item in inspect.signature(command).parameters.values() if item.name not in groups]
        parameters = own + [item for group in flags.values() for item in group.values()]
        expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        expanded.__annotations__ = {item.name: item.annotation for item in parameters}
        del expanded.__wrapped__
        return expanded

    return decorate

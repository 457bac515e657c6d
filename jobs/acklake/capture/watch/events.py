"""Listens for orderly stops with the system account, and for requests to change streams with the probes' logins."""

import asyncio
import logging

from acklake.capture.nats.addresses import parse_addresses
from acklake.capture.nats.login import with_context, with_nats_defaults
from acklake.capture.probes.account import client_addresses
from acklake.capture.probes.session import CannotRead
from acklake.capture.watch.listening.post import Post
from acklake.capture.watch.listening.requests import Requests
from acklake.capture.watch.listening.stops import Stops
from acklake.errors import AcklakeError
from acklake.model.watching import Event, WatchedSpan
from acklake.settings import Cluster

log = logging.getLogger(__name__)


class Listener:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._posts: list[Post] = []

    async def run(self) -> None:
        """Until it is cancelled, also where there is nothing to listen with."""
        self._posts = [*self._stops(), *self._requests()]
        async with asyncio.TaskGroup() as tasks:
            for post in self._posts:
                tasks.create_task(post.run())
            await asyncio.Event().wait()

    def drain(self) -> tuple[list[Event], list[WatchedSpan]]:
        """What is new since the last drain. Call it in the thread of `run`.

        A span ends two or three seconds before now, and the next drain's goes on from exactly there.
        """
        events = [event for post in self._posts for event in post.take_events()]
        spans = [span for post in self._posts for span in post.take_spans()]
        return sorted(events, key=lambda event: event.at), spans

    def _stops(self) -> list[Post]:
        try:
            given = [address for url in self._cluster.urls for address in parse_addresses(url)]
            if given and all(address.is_http for address in given):
                return []
            login = with_nats_defaults(self._cluster)
            addresses = given or [address for url in login.urls for address in parse_addresses(url, "nats")]
        except AcklakeError as error:
            log.warning("Not listening for orderly stops: %s", error)
            return []
        client_ports = [address for address in addresses if not address.is_http]
        return [Stops(login, client_ports)] if client_ports else []

    def _requests(self) -> list[Post]:
        posts: list[Post] = []
        for probe in self._cluster.probes:
            try:
                login = with_context(probe)
                posts.append(Requests(login, client_addresses(self._cluster, login)))
            except (AcklakeError, CannotRead) as error:
                log.warning("Not listening for requests in the account %s: %s", probe.account, error)
        return posts

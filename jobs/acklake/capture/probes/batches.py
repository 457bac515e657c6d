"""Whether a direct get may ask for a batch. On 2.12.0 and 2.12.1 one that meets a write deadlocks the replica."""

import re
from collections import Counter
from collections.abc import Sequence

from acklake.model.snapshot import ServerRecord
from acklake.text.quantities import release

FIRST_WITH_TRACES = release("2.11.0")
DEADLOCKING = (release("2.12.0"), release("2.12.1"))


class BatchGuard:
    """The asker cannot choose who answers, and replicas and mirrors move. So every server of the cluster counts."""

    def __init__(self, servers: Sequence[ServerRecord]) -> None:
        self.objection = next(filter(None, map(_objection_to, servers)), None) or _unseen_members(servers)
        self.has_heard = False  # until a server has answered, the login might lead to another cluster
        self._known_ids = {server.jsz.server_id for server in servers if server.jsz}

    def hear(self, name: str, server_id: str) -> None:
        """Note who answered a direct get. A server takes a new id whenever it starts."""
        self.has_heard = True
        if server_id not in self._known_ids and not self.objection:
            self.objection = (
                f"{name} answered, and it has just restarted or is not in the snapshot; "
                "check that the probe's urls lead to this cluster"
            )


def _objection_to(server: ServerRecord) -> str | None:
    if not server.jsz:
        return f"{server.server} is silent, so its version is not known; start it, or correct its URL"
    if not server.version:
        return f"the version of {server.server} is not known; let acklake read its /varz"
    if release(server.version) in DEADLOCKING:
        return f"{server.server} runs {server.version}, which a batch can deadlock; upgrade it to 2.12.2 or later"
    # A preview may lack the fix that the release of its number has.
    if release(server.version) < FIRST_WITH_TRACES or not re.fullmatch(r"v?[\d.]+", server.version):
        return f"batches are not known to be safe on {server.server}; upgrade it to a release from 2.12.2 on"
    return None


def _unseen_members(servers: Sequence[ServerRecord]) -> str | None:
    groups = [server.jsz.meta_cluster for server in servers if server.jsz and server.jsz.meta_cluster]
    followers = Counter(group.leader for group in groups)
    for group in groups:
        if followers[group.leader] < (group.cluster_size or 0):
            return (
                f"the snapshot shows {followers[group.leader]} of the cluster's {group.cluster_size} servers, so the "
                "others' versions are not known; add their URLs to the cluster's"
            )
    return None

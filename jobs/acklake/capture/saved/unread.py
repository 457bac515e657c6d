"""What a file that is no evidence seems to be, and what to give in its place."""

import logging
import re
from collections.abc import Sequence

from acklake.capture.jetstream import JSZ_QUERY
from acklake.capture.prometheus.series import NO_STREAM_SERIES
from acklake.lake.raw import Reject
from acklake.text.words import counted, plain

log = logging.getLogger(__name__)

MOST_LISTED = 20
BETTER = f"give the output of nats server request jsz --all, or each server's http://HOST:8222/{JSZ_QUERY}"
FOREIGN = (
    "it is no evidence that acklake reads; give a saved /jsz, the output of nats stream info, "
    "an archive from nats audit gather, a server's log, a ledger of acks or a Jepsen run"
)
_PICTURE = re.compile(rb"\x89PNG|\xff\xd8\xff|GIF8|RIFF....WEBP|%PDF", re.DOTALL)
_KINDS = {
    r"^(?:# HELP )?(?:gnatsd|nats|jetstream|nss)_\w+[ {]": f"metrics with no series of a stream; {NO_STREAM_SERIES}",
    r'"resultType"\s*:': "a reply of Prometheus' API; give the text that the exporter serves at /metrics",
    r"Information for Key-Value|Information for Object Store": "a bucket's status, which has no sequences; "
    "give nats stream info of its stream, which is KV_NAME or OBJ_NAME",
    r"Description\W+Created\W+Messages": f"nats stream ls, which has no sequences; {BETTER}",
    r"Account Information|JetStream Account": f"nats account info, which has only totals; {BETTER}",
    r'\A\s*\{\s*"status"\s*:': f"a /healthz, which is ok after a loss too; {BETTER}",
    r'"num_(?:connections|routes)"|"(?:pindex|applied)"': f"another monitoring page than /jsz; {BETTER}",
    r'"num_replicas"\s*:|"ack_policy"\s*:': f"a configuration without its state; {BETTER}",
    r"(?i)\blast_?seq(?:uence)?\W{0,2}[:=]": f"a stream's state as a client prints it; {BETTER}",
    r'"err_code"\s*:|nats: error:': f"an error in place of an answer; {BETTER}",
    r"^\s*jetstream\s*[:={]|^\s*server_name\s*[:=]": f"a server's configuration; {BETTER}",
    r"[│|].*\b(?:Server|Name|Stream|Consumer|Bucket)\b.*[│|]": f"a table with no figures of a replica; {BETTER}",
}


def why_unread(start: bytes, text: str) -> str:
    if _PICTURE.match(start):
        return f"it is a picture or a PDF, and no evidence that acklake reads; paste the text, or {BETTER}"
    if not start.strip():
        return "it is empty; check the command that was to write it"
    head = "\n".join(line[:300] for line in text.split("\n", 2000)[:2000])
    kind = next((kind for sign, kind in _KINDS.items() if re.search(sign, head, re.MULTILINE)), None)
    return f"it is no evidence that acklake reads, and seems to be {kind}" if kind else FOREIGN


def say_passed_over(passed_over: Sequence[Reject]) -> None:
    """Beside evidence, these leave the verdict alone. Those with one reason share a line."""
    by_reason: dict[str, list[str]] = {}
    for each in passed_over:
        by_reason.setdefault(each.reason, []).append(each.source + (f", line {each.line}" if each.line else ""))
    for reason, sources in by_reason.items():
        names = list(dict.fromkeys(sources))
        more = f" and {counted(len(names) - MOST_LISTED, 'other')}" if len(names) > MOST_LISTED else ""
        log.warning("Passed over %s%s: %s", plain("; ".join(names[:MOST_LISTED])), more, plain(reason))

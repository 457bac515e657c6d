"""What a line of nats-server, 2.9 to 2.15, says. Only names, numbers and this file's own words come out of it."""

import re
from typing import NamedTuple

from acklake.model.logs import META_GROUP, LoggedKind


class Subject(NamedTuple):
    """Lines that are alike in this are repeats."""

    kind: LoggedKind
    account: str | None = None
    stream: str | None = None
    consumer: str | None = None
    raft_group: str | None = None
    detail: str | None = None


class Message(NamedTuple):
    subject: Subject
    messages: int | None = None
    seq: int | None = None
    last_seq: int | None = None


_NAME = r"[^\s'\"]{1,256}"
_FIELDS = {
    "stream": rf"'(?P<account>[^']{{1,256}}?) > (?P<stream>{_NAME})'",
    "consumer": rf"'(?P<account>[^']{{1,256}}?) > (?P<stream>{_NAME}) > (?P<consumer>{_NAME})'",
    "quoted": rf"\"(?P<stream>{_NAME})\"",
    "folder": rf"\"[^\"]*[/\\](?P<stream>{_NAME}?)[/\\]+meta\.(?:inf|sum)\"",
    "messages": r"(?P<messages>\d[\d,]{0,22})",
    "seq": r"(?P<seq>\d{1,20})",
    "last_seq": r"(?P<last_seq>\d{1,20})",
}
_OWNER = re.compile(rf"(?:Filestore \[(?P<store>{_NAME})\]|RAFT \[[^\]]{{0,300}} - (?P<group>{_NAME})\]) ")
_RAFT_GROUP = re.compile(rf"{META_GROUP}|[SC]-R\d+[FM]-\w+")
_DAMAGE = ("malformed or corrupt message", "message block data missing", "checksum mismatch", "snapshot corrupt")
# An error can quote anything, so it is kept only if it is one of these.
_CAUSES = (
    *_DAMAGE,
    *("input/output error", "no space left on device", "disk quota exceeded", "read-only file system"),
    *("permission denied", "too many open files", "no such file or directory", "insufficient storage resources"),
    *("insufficient memory resources", "last sequence mismatch", "first sequence mismatch", "catchup stalled"),
    *("no leader", "too many retries", "corrupt state file", "message authentication failed"),
)
# A stream that is being stopped, or that refuses a message as it was set up to.
_NO_FAULT = r"(?!.*(?:is closed|stream closed|maximum |too? large|wrong last|duplicate))"
_CORRUPT_READ = f"(?=.*(?:{'|'.join(_DAMAGE)}))"

# The start of a line, after the name of its store or Raft group; its kind; and its detail, where no cause is given.
_LINES: tuple[tuple[str, LoggedKind, str | None], ...] = (
    (r"Restored {messages} messages for stream {stream}", "restored", None),
    (r"Stream state outdated, ", "index_rebuilt", None),
    (r"Temporary storage directory used", "temporary_storage", None),
    (r"Stream state detected prior state, could not locate msg block", "block_missing", None),
    (r"indexCacheBuf corrupt (?:record )?state", "corruption", "a corrupt record"),
    (r"loadBlock error", "corruption", "a block that cannot be loaded"),
    (r"Received an error looking up message .*?consumer {consumer}" + _CORRUPT_READ, "corruption", None),
    (r"Error loading message for catchup {stream}" + _CORRUPT_READ, "corruption", None),
    (
        r"Stream state (?:encountered internal inconsistency|checksum did not|too short|corrupt subject|bad |magic)",
        "corruption",
        "a corrupt index",
    ),
    (r"(?:Snapshot|Commit file) corrupt, ", "corruption", "a corrupt snapshot"),
    (r"(?:Corrupt|Misaligned) WAL|Could not load \d+ from WAL|Wrong index, ae is", "corruption", "a corrupt log"),
    (r"Got an error loading \d+ index: .* will reset", "corruption", "a corrupt log"),
    (r"JetStream cluster could not decode consumer snapshot for {consumer}", "corruption", "a corrupt snapshot"),
    (r"Error recreating stream {quoted}", "recovery_failed", None),
    (r"Stream metafile {folder}: checksums do not match", "recovery_failed", "its settings fail their checksum"),
    (
        r"(?:Missing stream (?:metafile for|checksum file)|Error unmarshalling stream metafile) {folder}",
        "recovery_failed",
        "its settings cannot be read",
    ),
    (r"Error decrypting our stream metafile", "recovery_failed", "its settings cannot be decrypted"),
    (r"Can't start JetStream", "recovery_failed", "JetStream did not start"),
    (r"(?:Resetting stream cluster state for|Detected bad stream state, resetting) {stream}", "reset", None),
    (r"Detected stream cluster node skew {stream}", "reset", None),
    (r"Resetting WAL state|Draining and replaying snapshot|Detected another leader .* and reset", "raft_reset", None),
    (r"Detected orphaned stream {stream}, will cleanup", "orphan_cleanup", None),
    (r"Detected orphaned (?:durable )?consumer {consumer}, will cleanup", "consumer_cleanup", None),
    (
        r"Detected consumer {consumer} ack floor {seq} is ahead of stream's last sequence {last_seq}",
        "consumer_ahead",
        None,
    ),
    (
        r"JetStream consumer {consumer} (?:ACK|delivered) sequence {seq} past last stream sequence of {last_seq}",
        "consumer_ahead",
        None,
    ),
    (
        r"Catchup for stream {stream} .*?requested sequence {seq} was larger th[ae]n current state"
        r"(?:.*? LastSeq:{last_seq})?",
        "follower_ahead",
        None,
    ),
    (r"(?:Critical write error|Error storing entry to WAL)" + _NO_FAULT, "write_failed", None),
    (r"JetStream (?:stream {stream}|cluster meta group) critical write error" + _NO_FAULT, "write_failed", None),
    (r"JetStream consumer {consumer} critical write error" + _NO_FAULT, "write_failed", None),
    (r"JetStream failed to store a msg on stream {stream}" + _NO_FAULT, "write_failed", None),
    (r"JetStream out of .{{0,30}}, will be DISABLED", "write_failed", "out of space, so JetStream was disabled"),
    (r"File ?system permission denied .*disabling JetStream", "write_failed", None),
    (r"JetStream cluster stream {stream} has NO quorum", "quorum_lost", None),
    (r"JetStream cluster consumer {consumer} has NO quorum", "quorum_lost", None),
    (r"Catchup for stream {stream} (?:stalled|errored|was aborted)", "catchup_failed", None),
    (r"Error applying (?:stream )?entries to {stream}" + _NO_FAULT, "catchup_failed", None),
    (r"Will not reset stream(?: {stream})?, server resources exceeded", "catchup_failed", "resources exceeded"),
    (r"Could not find a starting entry for catchup request", "catchup_failed", None),
    (r"Quorum paused, falling behind|Leader falling behind", "catchup_failed", "falling behind"),
)
_PATTERNS = [(re.compile(pattern.format(**_FIELDS)), kind, detail) for pattern, kind, detail in _LINES]
# Most warnings are none of these, and one search rules them out.
_ANY = re.compile("|".join(re.sub(r"\(\?P<\w+>", "(?:", pattern.pattern) for pattern, *_ in _PATTERNS))
_LARGEST = 2**61  # as in model.snapshot


def read_message(text: str) -> Message | None:
    owner = _OWNER.match(text)
    text = text[owner.end() :] if owner else text
    if not _ANY.match(text):
        return None
    found, kind, detail = next(
        (match, kind, detail) for pattern, kind, detail in _PATTERNS if (match := pattern.match(text))
    )
    fields = found.groupdict()
    stream, group = fields.get("stream"), owner["group"] if owner else None
    if owner and owner["store"]:
        stream, group = (None, owner["store"]) if _RAFT_GROUP.fullmatch(owner["store"]) else (owner["store"], None)
    cause = next((cause for cause in _CAUSES if cause in text[found.end() :]), None)
    subject = Subject(kind, fields.get("account"), stream, fields.get("consumer"), group, cause or detail)
    numbers = (fields.get(name) for name in Message._fields[1:])
    return Message(subject, *(min(int(each.replace(",", "")), _LARGEST) if each else None for each in numbers))

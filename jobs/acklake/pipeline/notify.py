"""Step 5: alerts and metrics. None of it starts a JVM."""

import hashlib
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from acklake.alerts.alert import Alert, alert_of
from acklake.alerts.changes import Change, untold_changes
from acklake.alerts.deliveries import Deliveries
from acklake.alerts.metrics import metrics_text
from acklake.alerts.sending import MAIL, send
from acklake.errors import AcklakeError
from acklake.lake.head import read_head
from acklake.lake.lease import leased
from acklake.lake.reader import Reader
from acklake.lake.state import get_state, put_state
from acklake.lake.storage.base import Storage
from acklake.lake.storage.location import open_storage
from acklake.report.mail import connected
from acklake.settings import Settings
from acklake.status.problems import read_problems
from acklake.status.verdict import read_verdict

log = logging.getLogger(__name__)

REPEAT_FAILURE_AFTER = timedelta(hours=4)


@dataclass
class Outcome:
    """Counts of changes, per channel."""

    delivered: int = 0
    undelivered: int = 0
    errors: set[str] = field(default_factory=set)


def after_run(settings: Settings) -> Outcome:
    """Send what has changed, then write the metrics. A failed delivery is logged and stays owed; it does not raise."""
    storage = open_storage(settings)
    outcome = Outcome()
    # A run that has judged nothing is no good run: the rule on this metric must not go quiet for a wrong --lake.
    if read_head(storage).versions:
        outcome = send_alerts(settings)
        put_state(storage, "pipeline", "last_run", {"at": datetime.now(UTC), "undelivered": outcome.undelivered})
    if settings.metrics.file:
        _replace_file(settings.metrics.file, metrics(settings))
    return outcome


def send_alerts(settings: Settings) -> Outcome:
    outcome = Outcome()
    if not _channels(settings):
        return outcome
    # A lease of their own, so that a slow mail server never holds up the next run.
    turn = open_storage(settings.model_copy(update={"lake": f"{settings.lake.rstrip('/')}/state/alerting"}))
    with leased(turn, settings.lease_wait_s) as lease:
        storage = open_storage(settings)
        deliveries = Deliveries(storage)
        for channels, changes in _untold(settings, Reader.of_lake(storage), deliveries):
            lease.confirm()
            alert, reached = alert_of(changes, settings.report.dashboard_url), set()
            for part, errors in send(settings, channels, alert, partial(deliveries.delivery_id, channels[0])):
                for channel in channels:
                    deliveries.record(channel, part, errors.get(channel))
                outcome.undelivered += len(part) * len(errors)
                outcome.delivered += len(part) * (len(channels) - len(errors))
                outcome.errors.update(errors.values())
                reached |= {channel.removeprefix(MAIL) for channel in channels if channel not in errors}
            if reached:
                log.info("Alert sent to %s", ", ".join(sorted(reached)))
    for error in sorted(outcome.errors):
        log.warning("An alert was not delivered, and the next run tries again. %s", error)
    return outcome


def pipeline_failed(settings: Settings, what: str) -> None:
    """Tell every channel that the pipeline is broken. The same `what` is told again only after some hours.

    It never raises, and it sends even when the lake, which remembers what was told, is what broke.
    """
    alert = Alert("unknown", "the pipeline failed", remark=f"{what.rstrip('.')}. New damage may go unnoticed.")
    name, now = f"failed-{hashlib.sha256(what.encode()).hexdigest()[:12]}", datetime.now(UTC)
    told: dict[str, str] = {}
    with suppress(AcklakeError):
        told = get_state(open_storage(settings), "pipeline", name) or {}
    lately = {channel for channel, at in told.items() if now - datetime.fromisoformat(at) < REPEAT_FAILURE_AFTER}
    due = [channel for channel in _channels(settings) if channel not in lately]
    by_mail = [channel for channel in due if channel.startswith(MAIL)]
    for channels in filter(None, [by_mail, *([channel] for channel in due if channel not in by_mail)]):
        ((_, errors),) = send(settings, channels, alert)
        told |= {channel: now.isoformat() for channel in channels if channel not in errors}
        for error in set(errors.values()):
            log.warning("The failure could not be reported. %s", error)
    if due:
        with suppress(AcklakeError):
            put_state(open_storage(settings), "pipeline", name, told)


def check_mail(settings: Settings) -> str | None:
    """Connect and log in, without sending. Says what worked, or None if no mail is configured."""
    mail = settings.mail
    if not mail.host:
        return None
    with connected(mail) as server:
        server.noop()
    security = {"none": "without encryption", "starttls": "with STARTTLS", "tls": "with TLS"}[mail.security]
    return f"{mail.host}:{mail.port} answers {security}" + (f" and accepts {mail.user}" if mail.user else "")


def metrics(settings: Settings) -> str:
    storage = open_storage(settings)
    return metrics_text(Reader.of_lake(storage), settings, *_last_run(storage))


def _last_run(storage: Storage) -> tuple[datetime | None, int | None]:
    last = get_state(storage, "pipeline", "last_run")
    return (datetime.fromisoformat(last["at"]), last["undelivered"]) if last else (None, None)


def _channels(settings: Settings) -> list[str]:
    hooks = [name for name, hook in (("webhook", settings.webhook), ("slack", settings.slack)) if hook.url]
    return [MAIL + recipient for recipient in settings.mail.recipients] + hooks


def _untold(settings: Settings, reader: Reader, deliveries: Deliveries) -> list[tuple[list[str], list[Change]]]:
    """The messages to send. Recipients who have the same to hear share one mail."""
    problems = read_problems(reader, settings, read_verdict(reader, settings))
    channels: dict[object, list[str]] = defaultdict(list)
    messages = {}
    for channel in _channels(settings):
        changes = untold_changes(problems, deliveries.threads(channel), settings.alerts)
        content: object = channel
        if channel.startswith(MAIL):
            recipient = channel.removeprefix(MAIL)
            changes = [change for change in changes if settings.mail.hears_of(recipient, change.problem.cluster)]
            content = tuple((change.thread, change.kind, change.note) for change in changes)
        if changes:
            channels[content].append(channel)
            messages[content] = changes
    return [(channels[content], changes) for content, changes in messages.items()]


def _replace_file(path: Path, text: str) -> None:
    """In one step, so that a scrape never reads half of it."""
    draft = path.with_name(f".{path.name}.{datetime.now(UTC):%H%M%S%f}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        with suppress(OSError):
            draft.unlink()
        raise AcklakeError(f"Cannot write the metrics to {path}: {error.strerror}. Correct metrics.file.") from None

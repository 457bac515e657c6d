"""Step 5: alerts and metrics. None of it starts a JVM."""

import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from acklake.alerts.alert import RUNS, TEST, Alert, alert_of
from acklake.alerts.changes import UNCHANGED, Change, changes_for, for_a_pager
from acklake.alerts.channels import Channel, channels_of
from acklake.alerts.deliveries import Deliveries
from acklake.alerts.failures import Failure
from acklake.alerts.metrics import metrics_text
from acklake.alerts.sending import send, send_notice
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
PIPELINE_FAILED = "the pipeline failed"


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
        _end_failure_of_runs(settings)
    if settings.metrics.file:
        _replace_file(settings.metrics.file, metrics(settings))
    return outcome


def send_alerts(settings: Settings) -> Outcome:
    outcome = Outcome()
    if not channels_of(settings):
        return outcome
    # A lease of their own, so that a slow mail server never holds up the next run.
    turn = open_storage(settings.model_copy(update={"lake": f"{settings.lake.rstrip('/')}/state/alerting"}))
    with leased(turn, settings.lease_wait_s) as lease:
        storage = open_storage(settings)
        deliveries = Deliveries(storage)
        for channels, changes in _messages(settings, Reader.of_lake(storage), deliveries):
            lease.confirm()
            alert, reached = alert_of(changes, settings.report.dashboard_url), set()
            for part, errors in send(settings, channels, alert, partial(deliveries.delivery_id, channels[0].name)):
                news = [change for change in part if change.kind != UNCHANGED]
                for channel in channels:
                    deliveries.record(channel.name, news, errors.get(channel.name))
                outcome.undelivered += len(part) * len(errors)
                outcome.delivered += len(news) * (len(channels) - len(errors))
                outcome.errors.update(errors.values())
                reached |= {channel.label for channel in channels if news and channel.name not in errors}
            if reached:
                log.info("Alert sent to %s", ", ".join(sorted(reached)))
    for error in sorted(outcome.errors):
        log.warning("An alert was not delivered, and the next run tries again. %s", error)
    return outcome


def pipeline_failed(settings: Settings, what: str, *, is_a_run: bool = False) -> None:
    """Tell every channel that a task is broken. The same failure is told again only after some hours.

    It never raises, and it sends even when the lake is what broke. A run's failure ends with the next good run.
    """
    failure, now = Failure(settings, RUNS if is_a_run else what), datetime.now(UTC)
    remark = f"{what.rstrip('.')}. New damage may go unnoticed."
    alert = Alert("unknown", PIPELINE_FAILED, remark=remark, key=RUNS if is_a_run else failure.key)
    told = failure.told()
    lately = {channel for channel, at in told.items() if now - at < REPEAT_FAILURE_AFTER}
    due = [each for each in channels_of(settings) if each.name not in lately or each.kind == "alertmanager"]
    errors = send_notice(settings, due, alert)
    for error in set(errors.values()):
        log.warning("The failure could not be reported. %s", error)
    if reached := {channel.name: now for channel in due if channel.name not in errors}:
        failure.remember(told | reached)


def _end_failure_of_runs(settings: Settings) -> None:
    """A pager keeps an alert open until it is told otherwise. If that fails, the next run tries again."""
    failure = Failure(settings, RUNS)
    if told := failure.told():
        pagers = [channel for channel in channels_of(settings) if channel.is_pager and channel.name in told]
        if not send_notice(settings, pagers, Alert("ok", PIPELINE_FAILED, remark="A run has ended well.", key=RUNS)):
            failure.forget()


def send_test(settings: Settings, channel: Channel) -> str:
    remark = "`acklake doctor --send-test` sent this. Nothing is wrong."
    if errors := send_notice(settings, [channel], Alert(TEST, "a test of this channel", remark=remark, key="test")):
        raise AcklakeError(errors[channel.name])
    endings = {"alertmanager": ", which ends by itself", "pagerduty": ", which you resolve there"}
    return f"took a test alert{endings.get(channel.kind, '')}"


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


def _messages(settings: Settings, reader: Reader, deliveries: Deliveries) -> list[tuple[list[Channel], list[Change]]]:
    """Recipients who have the same to hear share one mail."""
    problems = read_problems(reader, settings, read_verdict(reader, settings))
    channels: dict[object, list[Channel]] = defaultdict(list)
    messages = {}
    # An incident whose suite has crashed has no level, and that is no reason to end its page.
    has_crashed = any(problem.has_crashed for problem in problems.values())
    for channel in channels_of(settings):
        changes = changes_for(problems, deliveries.threads(channel.name), channel.wants)
        if channel.is_pager and not has_crashed:
            changes = list(map(for_a_pager, changes))
        # Alertmanager forgets what it is not told again.
        changes = [change for change in changes if change.kind != UNCHANGED or channel.kind == "alertmanager"]
        if changes:
            content = tuple((each.thread, each.kind, each.note) for each in changes), channel.hook and channel.name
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

"""Hands an alert to its channels, in as many messages as the receiver needs."""

import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from acklake.alerts.alert import Alert, alert_json, alert_letter, alert_of, alert_slack, json_fits
from acklake.alerts.changes import Change
from acklake.alerts.channels import Channel
from acklake.alerts.pages import alertmanager_alerts, change_page, notice_page, pagerduty_event
from acklake.alerts.webhook import PATIENCE_S, TooLarge, post
from acklake.errors import AcklakeError
from acklake.report.mail import send_mail
from acklake.settings import Settings
from acklake.settings.notify import PagerDuty
from acklake.settings.references import secret

MOST_IN_A_PART = {"pagerduty": 1, "alertmanager": 64}
# The changes of one message, and the error of each channel that it missed.
Sent = tuple[Sequence[Change], dict[str, str]]


def send(
    settings: Settings, channels: Sequence[Channel], alert: Alert, delivery_id: Callable[[Change], str] = str
) -> Iterator[Sent]:
    """To one webhook or to some recipients. Each change is in exactly one of the results."""
    if channels[0].hook:
        yield from _in_parts(channels[0], alert, delivery_id)
        return
    try:
        refused = send_mail(settings.mail, [channel.label for channel in channels], alert_letter(alert))
    except AcklakeError as error:
        refused = {channel.label: str(error) for channel in channels}
    yield alert.changes, {channel.name: refused[channel.label] for channel in channels if channel.label in refused}


def send_notice(settings: Settings, channels: Sequence[Channel], alert: Alert) -> dict[str, str]:
    """An alert that tells no change. Returns the error of each channel that it missed."""
    by_mail = [channel for channel in channels if not channel.hook]
    groups = filter(None, [by_mail, *([channel] for channel in channels if channel.hook)])
    return {name: why for group in groups for _, errors in send(settings, group, alert) for name, why in errors.items()}


def _in_parts(channel: Channel, alert: Alert, delivery_id: Callable[[Change], str]) -> Iterator[Sent]:
    """An alert is halved until it fits. After a failure, the rest stays owed."""
    waiting, patient_until = [alert], time.monotonic() + PATIENCE_S
    while waiting:
        part = waiting.pop(0)
        half = len(part.changes) // 2 if channel.kind != "slack" else 0  # Slack's form counts what it leaves out
        try:
            if len(part.changes) > MOST_IN_A_PART.get(channel.kind, len(part.changes)):
                raise TooLarge
            _post(channel, part, delivery_id, patient_until)
        except AcklakeError as error:
            if not (half and isinstance(error, TooLarge)):
                yield [change for each in (part, *waiting) for change in each.changes], {channel.name: str(error)}
                return
            waiting[:0] = [alert_of(each, alert.dashboard_url) for each in (part.changes[:half], part.changes[half:])]
        else:
            yield part.changes, {}


def _post(channel: Channel, alert: Alert, delivery_id: Callable[[Change], str], patient_until: float) -> None:
    assert channel.hook
    deliver = partial(post, channel.name, channel.hook, patient_until=patient_until)
    if channel.kind == "slack":
        deliver(alert_slack(alert))
    elif channel.kind == "webhook":
        body = alert_json(alert, list(map(delivery_id, alert.changes)))
        if len(alert.changes) > 1 and not json_fits(body):
            raise TooLarge
        deliver(body)
    else:
        pages = [(change_page(alert, each), each.told) for each in alert.changes] or [(notice_page(alert), None)]
        if isinstance(channel.hook, PagerDuty):
            routing_key = secret(f"{channel.name}.routing_key", channel.hook.routing_key) or ""
            deliver(pagerduty_event(pages[0][0], routing_key.strip()))
        else:
            deliver([each for page, told in pages for each in alertmanager_alerts(page, told)], path="/api/v2/alerts")

"""Hands an alert to its channels, in as many messages as the receiver needs."""

import time
from collections.abc import Callable, Iterator, Sequence

from acklake.alerts.alert import Alert, alert_json, alert_letter, alert_of, alert_slack, json_fits
from acklake.alerts.changes import Change
from acklake.alerts.webhook import PATIENCE_S, TooLarge, post
from acklake.errors import AcklakeError
from acklake.report.mail import send_mail
from acklake.settings import Settings

MAIL = "mail:"
# The changes of one message, and the error of each channel that it missed.
Sent = tuple[Sequence[Change], dict[str, str]]


def send(
    settings: Settings, channels: Sequence[str], alert: Alert, delivery_id: Callable[[Change], str] = str
) -> Iterator[Sent]:
    """To one webhook or to some recipients. Each change is in exactly one of the results."""
    patient_until = time.monotonic() + PATIENCE_S
    if channels[0] == "webhook":
        yield from _in_parts(settings, alert, delivery_id, patient_until)
        return
    errors = {}
    try:
        if channels[0] == "slack":
            post("slack", settings.slack, alert_slack(alert), patient_until)
        else:
            refused = send_mail(settings.mail, [name.removeprefix(MAIL) for name in channels], alert_letter(alert))
            errors = {MAIL + recipient: error for recipient, error in refused.items()}
    except AcklakeError as error:
        errors = dict.fromkeys(channels, str(error))
    yield alert.changes, errors


def _in_parts(
    settings: Settings, alert: Alert, delivery_id: Callable[[Change], str], patient_until: float
) -> Iterator[Sent]:
    """JSON lists every change, so an alert is halved until it fits. After a failure, the rest stays owed."""
    waiting = [alert]
    while waiting:
        part = waiting.pop(0)
        body, half = alert_json(part, list(map(delivery_id, part.changes))), len(part.changes) // 2
        try:
            if half and not json_fits(body):
                raise TooLarge
            post("webhook", settings.webhook, body, patient_until)
        except AcklakeError as error:
            if not (half and isinstance(error, TooLarge)):
                yield [change for each in (part, *waiting) for change in each.changes], {"webhook": str(error)}
                return
            waiting[:0] = [alert_of(each, alert.dashboard_url) for each in (part.changes[:half], part.changes[half:])]
        else:
            yield part.changes, {}

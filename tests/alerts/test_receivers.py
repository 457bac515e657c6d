"""Webhooks' receivers limit how much they take, and how often."""

import json
import re
from email.utils import format_datetime
from pathlib import Path

import pytest

from acklake.alerts import webhook
from acklake.pipeline import notify
from acklake.settings import Settings
from tests.support.command import sql
from tests.support.made_up import MadeUpLake, ago

PADDINGS = pytest.mark.parametrize("padding", ["", "x" * 5000, "😀<&" * 2000], ids=["short", "long", "emoji"])


def lake_of(count, padding=""):
    lake = MadeUpLake()
    lake.capture()
    for number in range(count):
        lake.incident(stream=f"{padding}S{number:03}")
    return lake.validate().write(Path("lake"))


def told(hook):
    return [change["delivery_id"] for body in hook.bodies for change in body["changes"]]


def size(body):
    return len(json.dumps(body, ensure_ascii=False, separators=(",", ":")).encode())


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr(webhook.time, "sleep", waits.append)
    return waits


@PADDINGS
def test_json_comes_in_parts_that_hold_every_change_once(hook, padding):
    settings = Settings(lake=lake_of(150, padding), webhook={"url": hook.url})
    assert notify.send_alerts(settings).delivered == 150
    assert len(told(hook)) == len(set(told(hook))) == 150
    assert max(map(size, hook.bodies)) <= 64_000


def test_a_receiver_with_a_lower_limit_gets_smaller_parts(hook):
    hook.most_bytes = 3000
    assert notify.send_alerts(Settings(lake=lake_of(20), webhook={"url": hook.url})).undelivered == 0
    assert len(told(hook)) == len(set(told(hook))) == 20


def test_only_the_parts_that_arrived_count_as_delivered(hook):
    settings = Settings(lake=lake_of(40, "x" * 5000), webhook={"url": hook.url})
    hook.answers = [(200, None), (502, None)]

    outcome = notify.send_alerts(settings)

    assert (outcome.delivered, outcome.undelivered, len(told(hook))) == (20, 20, 20)
    delivered = sql("lake", "SELECT delivery_id FROM deliveries WHERE delivered_at IS NOT NULL")
    assert {row["delivery_id"] for row in delivered} == set(told(hook))
    assert notify.send_alerts(settings).delivered == 20
    assert len(told(hook)) == len(set(told(hook))) == 40


@PADDINGS
def test_slack_gets_what_it_takes_and_a_count_of_the_rest(hook, padding):
    settings = Settings(lake=lake_of(30, padding), slack={"url": hook.url})
    notify.send_alerts(settings)
    notify.pipeline_failed(settings, f"It broke: {padding}")

    for body in hook.bodies:
        texts = [(block["type"], block["text"]["text"]) for block in body["blocks"] if "text" in block]
        assert all(len(text.encode("utf-16-le")) / 2 <= (150 if kind == "header" else 3000) for kind, text in texts)
        assert (len(body["blocks"]) <= 50, size(body["blocks"]) < 13_000, len(body["text"]) < 4000) == (True,) * 3
    alert = json.dumps(hook.bodies[0])
    assert 0 < alert.count("(opened, critical)") == 30 - int(re.search(r"And (\d+) more", alert)[1])


@pytest.mark.parametrize(
    ("answers", "waited", "is_delivered"),
    [
        pytest.param([(429, "7")], [7], True, id="seconds"),
        pytest.param([(503, format_datetime(ago(hours=1), usegmt=True))], [0], True, id="a date"),
        pytest.param([(429, None), (429, "soon")], [1, 1], True, id="no time is given"),
        pytest.param([(429, "3600")], [], False, id="too long to wait"),
        pytest.param([(429, "2")] * 3, [2, 2], False, id="it never lets up"),
        pytest.param([(500, None)], [], False, id="it is down"),
    ],
)
@pytest.mark.parametrize("channel", ["webhook", "slack"])
def test_a_busy_receiver_is_waited_for_and_its_url_is_not_blamed(hook, waits, channel, answers, waited, is_delivered):
    settings, hook.answers = Settings(lake=lake_of(1), **{channel: {"url": hook.url}}), list(answers)

    outcome = notify.send_alerts(settings)

    assert (waits, outcome.delivered, outcome.undelivered) == (waited, is_delivered, not is_delivered)
    assert ".url" not in "".join(outcome.errors)
    assert (notify.send_alerts(settings).delivered, len(hook.bodies)) == (not is_delivered, 1)


@pytest.mark.parametrize(
    ("status", "reply", "words"),
    [
        (404, b"no_service", "HTTP 404 (no_service). Check slack.url"),
        (403, b"/hook-secret", "HTTP 403: it refused the login"),
        (400, b"invalid_blocks", "HTTP 400 (invalid_blocks): it refused the message"),
    ],
)
def test_a_refusal_is_given_its_own_cause(hook, status, reply, words):
    hook.status, hook.reply = status, reply
    (error,) = notify.send_alerts(Settings(lake=lake_of(1), slack={"url": hook.url})).errors
    assert words in error

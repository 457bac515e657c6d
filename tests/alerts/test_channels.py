"""Mail through a real SMTP server, and the two forms of webhook."""

import json
from pathlib import Path

import pytest

from acklake.errors import AcklakeError
from acklake.pipeline import notify
from acklake.report.mail import Letter, send_mail
from acklake.settings import Settings, load_settings
from tests.support.command import sql
from tests.support.made_up import HOSTILE, MadeUpLake, crowded, hostile
from tests.support.mailpit import Mailpit
from tests.support.processes import free_port


def two_clusters(folder):
    lake = MadeUpLake()
    for cluster in ("prod-eu", "edge"):
        lake.capture(cluster)
        lake.incident(cluster=cluster)
    return lake.validate().write(folder)


def test_recipients_hear_of_their_clusters_and_a_refused_one_stays_owed(mailpit, tmp_path):
    by_cluster = {"prod-*": ["Europe <eu@example.com>", "gone@example.org"], "lab": ["lab@example.com"]}
    settings = Settings(lake=two_clusters(tmp_path / "lake"), mail=mailpit.settings(clusters=by_cluster))

    for _ in range(2):
        assert notify.after_run(settings).undelivered == 1

    texts = {mail["To"].addresses[0].username: mail.get_body(["plain"]).get_content() for mail in mailpit.messages()}
    assert len(mailpit.messages()) == 2
    assert {name: ("prod-eu" in text, "edge" in text) for name, text in texts.items()} == {
        "sre": (True, True),
        "eu": (True, False),
    }
    (owed,) = sql(settings.lake, "SELECT channel, error FROM deliveries WHERE delivered_at IS NULL")
    assert owed["channel"] == "mail:gone@example.org"
    assert "refused" in owed["error"]


def test_a_dead_mail_server_holds_up_no_other_channel(mailpit, hook, tmp_path):
    others = {"lake": two_clusters(tmp_path / "lake"), "webhook": {"url": hook.url, "token": "token-secret"}}
    assert notify.after_run(Settings(mail=mailpit.settings(port=free_port()), **others)).undelivered == 2
    assert notify.after_run(Settings(mail=mailpit.settings(), **others)).delivered == 2
    assert (len(mailpit.messages()), hook.logins) == (1, ["Bearer token-secret"])
    assert "-secret" not in "".join(file.read_text() for file in Path("lake").glob("state/**/*.json"))


@pytest.mark.servers
@pytest.mark.parametrize("security", ["none", "tls"])
def test_the_other_kinds_of_security(security, tmp_path):
    with Mailpit(tmp_path, security) as server:
        settings = Settings(mail=server.settings())
        assert f"127.0.0.1:{server.smtp_port} answers" in notify.check_mail(settings)
        notify.pipeline_failed(settings, "A task failed")
        assert server.subjects() == ["[acklake] UNKNOWN: the pipeline failed"]
        if security == "none":
            with pytest.raises(AcklakeError, match="STARTTLS extension not supported"):
                notify.check_mail(Settings(mail=server.settings(security="starttls")))


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        ({"password": "wrong-secret"}, "it refused the login"),
        ({"ca": None}, "its certificate is not trusted"),
        ({"ca": "missing.pem"}, "Correct mail.ca"),
        ({"security": "tls"}, "it does not speak TLS there"),
        ({"port": free_port()}, "Check mail.host, mail.port"),
    ],
)
def test_a_mistake_is_one_line_with_its_fix(mailpit, mistake, advice):
    with pytest.raises(AcklakeError, match=advice) as refusal:
        notify.check_mail(Settings(mail=mailpit.settings(**mistake)))
    assert "secret" not in str(refusal.value)
    assert "\n" not in str(refusal.value)


def test_without_mail_there_is_nothing_to_check():
    assert notify.check_mail(Settings()) is None


@pytest.mark.parametrize(
    ("toml", "advice"),
    [
        ('mail.host = "smtp.example.com"', "needs both a host and recipients"),
        ('mail = {host = "h", to = ["a@b.c\\nBcc: d@e.f"]}', "write an address as"),
        ('mail = {host = "h", to = "a@b.c", user = "u", password = "x-secret", security = "none"}', "in the clear"),
        ('slack.url = "hooks.example.com/x-secret"', "starts with https://"),
    ],
)
def test_bad_settings_are_refused_without_their_secrets(toml, advice):
    Path("acklake.toml").write_text(toml)
    with pytest.raises(AcklakeError, match=advice) as refusal:
        load_settings()
    assert "x-secret" not in str(refusal.value)


def test_only_sending_needs_the_password():
    Path("acklake.toml").write_text('mail = {host = "127.0.0.1", to = "a@b.c", user = "u"}')
    settings = load_settings()
    with pytest.raises(AcklakeError, match="needs both user and password"):
        notify.check_mail(settings)


def test_mail_can_be_set_by_variables_alone(monkeypatch):
    for name, value in {"HOST": "smtp.example.com", "SECURITY": "tls", "TO": "a@example.com, b@example.com"}.items():
        monkeypatch.setenv(f"ACKLAKE_MAIL_{name}", value)
    mail = load_settings().mail
    assert (mail.port, mail.recipients) == (465, ["a@example.com", "b@example.com"])


@pytest.mark.parametrize("name", ["a\r\nBcc: x@example.com", "=?utf-8?q?a=0D=0ABcc:_x@example.com?=", "é\u2028" * 500])
def test_a_name_cannot_add_a_header(mailpit, name):
    send_mail(Settings(mail=mailpit.settings()).mail, ["sre@example.com"], Letter(f"In {name}", "text", "<p>"))
    (mail,) = mailpit.messages()
    assert mail["Bcc"] is None
    assert mail["Subject"].splitlines() == [mail["Subject"][:200]]


@pytest.mark.parametrize("length", [60, 72, 150])
def test_a_subject_arrives_as_it_was_written(mailpit, length):
    subject = ("word " * 40)[: length - 1] + "."
    send_mail(Settings(mail=mailpit.settings()).mail, ["sre@example.com"], Letter(subject, "text", "<p>"))
    assert mailpit.subjects() == [subject]


def test_names_stay_text_in_mail_and_in_slack(mailpit, hook, tmp_path):
    lake = hostile().write(tmp_path / "lake")
    notify.after_run(Settings(lake=lake, mail=mailpit.settings(), slack={"url": hook.url}))

    (mail,), (slack,) = mailpit.messages(), hook.bodies
    assert HOSTILE in mail.get_body(["plain"]).get_content()
    assert "<img" not in mail.get_body(["html"]).get_content()
    assert "<" not in slack["text"]
    assert json.dumps(HOSTILE)[1:-1] in json.dumps(slack["blocks"])
    assert "mrkdwn" not in json.dumps(slack["blocks"])


def test_three_hundred_incidents_are_within_each_channels_limits(mailpit, hook, tmp_path):
    channels = {"mail": mailpit.settings(), "slack": {"url": hook.url}, "webhook": {"url": hook.url}}
    report = {"dashboard_url": "https://acklake.example.com/"}
    notify.after_run(Settings(lake=crowded().write(tmp_path / "lake"), report=report, **channels))

    (mail,), (*plain, slack) = mailpit.messages(), hook.bodies
    assert mail["Subject"].endswith("(also 299 opened)")
    assert len(mail.as_bytes()) < 100_000
    assert len(slack["blocks"]) <= 50
    assert len({change["delivery_id"] for body in plain for change in body["changes"]}) == 300
    first = plain[0]["changes"][0]
    assert first["url"] == f"https://acklake.example.com/incident?id={first['incident_id']}"

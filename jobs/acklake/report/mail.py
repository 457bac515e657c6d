"""Builds a mail and hands it to an SMTP server."""

import smtplib
import ssl
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from email import policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid, parseaddr

from acklake.errors import AcklakeError
from acklake.settings.notify import Mail
from acklake.status.labels import one_line

LONGEST_SUBJECT = 200


@dataclass(frozen=True)
class Letter:
    subject: str
    text: str
    html: str
    images: Mapping[str, bytes] = field(default_factory=dict)  # PNGs, by the name that follows `cid:`


def send_mail(mail: Mail, recipients: Sequence[str], letter: Letter) -> dict[str, str]:
    """Returns why the server refused some recipients. Raises if it took the mail for none."""
    addresses = {_bare(recipient): recipient for recipient in recipients}
    with connected(mail) as server:
        refused = server.send_message(compose(mail, recipients, letter), _bare(mail.sender), list(addresses))
    return {
        addresses[address]: f"{mail.host} refused {address} ({_reply(*reply)}). Correct the recipient."
        for address, reply in refused.items()
    }


def compose(mail: Mail, recipients: Sequence[str], letter: Letter) -> EmailMessage:
    message = EmailMessage(policy.SMTP.clone(cte_type="7bit"))
    # The mail library would decode "=?...?=" in a stream's name, line breaks and all.
    message["Subject"] = one_line(letter.subject, LONGEST_SUBJECT).replace("=?", "= ?")
    message["From"] = mail.sender
    message["To"] = ", ".join(recipients)
    message["Date"] = formatdate(usegmt=True)
    message["Message-ID"] = make_msgid(domain=_bare(mail.sender).partition("@")[2])
    message["Auto-Submitted"] = "auto-generated"
    message.set_content(letter.text)
    message.add_alternative(letter.html, subtype="html", cte="quoted-printable")
    *_, page = message.iter_parts()
    for name, png in letter.images.items():
        page.add_related(png, "image", "png", cid=f"<{name}>", filename=f"{name}.png", disposition="inline")
    if letter.subject.isascii():  # folded, it can reach some readers with a space in front
        message.policy = message.policy.clone(max_line_length=998)
    return message


@contextmanager
def connected(mail: Mail) -> Iterator[smtplib.SMTP]:
    """Secured and logged in. A failure, also inside the block, becomes one line with its fix."""
    # Not checked with the settings, so that commands which send nothing need no password.
    if bool(mail.user) != bool(mail.password):
        raise AcklakeError("Cannot send mail: a login needs both user and password. Set mail.user and mail.password.")
    try:
        with closing(_open(mail)) as server:
            if mail.security == "starttls":
                server.starttls(context=_trust(mail))
            if mail.user and mail.password:
                server.login(mail.user, mail.password.get_secret_value())
            yield server
            with suppress(OSError):  # the mail has been accepted
                server.quit()
    except (OSError, UnicodeError) as error:
        raise AcklakeError(f"Cannot send mail through {mail.host}:{mail.port}: {_cause_and_fix(error)}") from None


def _open(mail: Mail) -> smtplib.SMTP:
    if mail.security == "tls":
        return smtplib.SMTP_SSL(mail.host or "", mail.port, timeout=mail.timeout_s, context=_trust(mail))
    return smtplib.SMTP(mail.host or "", mail.port, timeout=mail.timeout_s)


def _trust(mail: Mail) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=mail.ca)
    except OSError:
        raise AcklakeError(f"Cannot read certificates from {mail.ca}. Correct mail.ca.") from None


def _cause_and_fix(error: Exception) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return f"it refused the login ({error.smtp_code}). Correct mail.user and mail.password."
        case smtplib.SMTPNotSupportedError():
            return f"{str(error).rstrip('.')}. Correct mail.security, mail.port or the login."
        case smtplib.SMTPRecipientsRefused():
            return f"it refused every recipient ({_reply(*next(iter(error.recipients.values())))}). Correct mail.to."
        case smtplib.SMTPResponseException():
            reply = _reply(error.smtp_code, error.smtp_error)
            return f"it answered {reply}. Check mail.sender, mail.security and the login."
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}). Name its authority in mail.ca."
        case ssl.SSLError():
            return "it does not speak TLS there. Correct mail.security or mail.port."
        case UnicodeError():
            return "the host or the login is not ASCII. Correct mail.host, mail.user or mail.password."
    cause = getattr(error, "strerror", None) or str(error)
    return f"{one_line(cause, 200).rstrip('.')}. Check mail.host, mail.port and mail.security."


def _reply(code: int, text: bytes | str) -> str:
    return f"{code} {one_line(text.decode(errors='replace') if isinstance(text, bytes) else text, 200)}"


def _bare(address: str) -> str:
    return parseaddr(address[address.rfind("<") :] if "<" in address else address)[1]

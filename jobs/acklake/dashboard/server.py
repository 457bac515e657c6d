"""Starts Streamlit in this process, on one lake."""

import logging
import socket
from pathlib import Path

from streamlit.web import bootstrap

from acklake.errors import AcklakeError
from acklake.lake.head import read_head
from acklake.lake.storage.location import open_storage
from acklake.settings import Settings

log = logging.getLogger(__name__)

OPTIONS = {
    "browser_gatherUsageStats": False,
    "global_developmentMode": False,
    "server_headless": True,
    "server_fileWatcherType": "none",
    "logger_hideWelcomeMessage": True,  # to print it, Streamlit can ask the internet for this host's address
    "logger_level": "warning",
    "runner_magicEnabled": False,
    "client_toolbarMode": "minimal",
    "client_showErrorLinks": False,
    "theme_base": "light",
    "theme_primaryColor": "#1f5fbf",
    "theme_backgroundColor": "#ffffff",
    "theme_secondaryBackgroundColor": "#f3f5f8",
    "theme_textColor": "#18212f",
    "theme_borderColor": "#dfe4eb",
}
_served: list[tuple[Settings, int, str]] = []


def served() -> tuple[Settings, int, str]:
    """A `Page`'s arguments. Streamlit runs the pages in this process, so no secret leaves it."""
    return _served[-1]


def serve(settings: Settings, host: str, port: int, memory_mb: int, lake_flags: str) -> None:
    storage = open_storage(settings)
    read_head(storage)  # a lake that cannot be reached is better said here than on every page
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise AcklakeError(f"Cannot listen on {host}:{port}: {cause}. Choose another --port or --host.") from None
    if host not in ("127.0.0.1", "localhost", "::1"):
        log.warning("The dashboard has no login. Whoever reaches %s can read the whole lake.", host)
    _served.append((settings, memory_mb, lake_flags))
    options = OPTIONS | {"server_address": host, "server_port": port}
    bootstrap.load_config_options(options)
    address = f"[{host}]" if ":" in host else host
    print(f"The dashboard of {storage.location} is at http://{address}:{port}. Ctrl-C stops it.", flush=True)
    bootstrap.run(str(Path(__file__).with_name("app.py")), False, [], options)

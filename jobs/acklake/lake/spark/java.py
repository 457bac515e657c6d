"""Finds a Java that Spark can use."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from acklake.errors import AcklakeError

OLDEST_JAVA = 17
INSTALL = "Install Java 17 or 21 (apt install openjdk-17-jre-headless, brew install openjdk@17), or set JAVA_HOME."


def find_java() -> str:
    """The `java` that Spark will start. Refuses one that is missing or too old."""
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if java is None:
        where = f"in JAVA_HOME ({home})" if home else "on PATH"
        raise AcklakeError(f"Spark needs Java, and there is none {where}. {INSTALL}")
    banner = subprocess.run([java, "-version"], capture_output=True, text=True, check=False).stderr
    found = re.search(r'version "(?:1\.)?(\d+)', banner)
    if not found or int(found[1]) < OLDEST_JAVA:
        state = f"is Java {found[1]}" if found else "does not run"
        raise AcklakeError(f"Spark needs Java {OLDEST_JAVA} or later, and {java} {state}. {INSTALL}")
    return java

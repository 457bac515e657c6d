"""What an exported archive says."""

import gzip
import re
import zipfile


def text_of(archive):
    with zipfile.ZipFile(archive) as files:
        contents = {name: files.read(name) for name in files.namelist() if not name.endswith(".png")}
    return "\n".join(
        f"{name}\n{(gzip.decompress(content) if name.endswith('.gz') else content).decode()}"
        for name, content in contents.items()
    )


def names_in(archive, names):
    text = text_of(archive)
    return {name for name in names if re.search(rf"(?<![a-zA-Z0-9]){re.escape(name)}(?![a-zA-Z0-9])", text)}

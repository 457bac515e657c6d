import gzip
import io
import shutil
import stat
import tarfile
import zipfile
from pathlib import Path

import pytest

from acklake.errors import FormatError
from acklake.text import archives


def zip_of(members):
    with zipfile.ZipFile("packed", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return Path("packed")


def tar_of(members, mode="w:gz"):
    with tarfile.open("packed", mode) as archive:
        for name, content in members.items():
            entry = name if isinstance(name, tarfile.TarInfo) else tarfile.TarInfo(name)
            entry.size = len(content)
            archive.addfile(entry, io.BytesIO(content))
    return Path("packed")


def unpacked(archive):
    out = Path("deep/out")
    archives.extract(archive, out)
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in out.rglob("*") if not path.is_dir()}


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_each_kind_is_recognised_by_content(kind):
    Path("in/a b,c=d").mkdir(parents=True)
    Path("in/a b,c=d/file").write_bytes(b"content")
    archive = Path(shutil.make_archive("packed", kind, "in")).rename("no-suffix")
    assert archives.is_archive(archive)
    assert unpacked(archive) == {"a b,c=d/file": b"content"}


@pytest.mark.parametrize("content", [b"", b"{}", bytes(2048), gzip.compress(b"{:type :ok}\n" * 99), b"\x1f\x8b\x08"])
def test_other_files_are_no_archives(content):
    Path("file").write_bytes(content)
    assert not archives.is_archive(Path("file"))


@pytest.mark.parametrize("pack", [zip_of, tar_of])
def test_nothing_lands_outside(pack, tmp_path):
    with pytest.raises(FormatError, match="outside its folder"):
        unpacked(pack({"a/../../escaped": b"x"}))
    assert list(unpacked(pack({f"{tmp_path}/escaped": b"x"})).values()) == [b"x"]
    assert not Path("deep/escaped").exists()
    assert not Path("escaped").exists()


def test_links_are_left_out():
    tar_link = tarfile.TarInfo("up")
    tar_link.type, tar_link.linkname = tarfile.SYMTYPE, ".."
    assert unpacked(tar_of({tar_link: b"", "up/file": b"x"})) == {"up/file": b"x"}
    zip_link = zipfile.ZipInfo("latest")
    zip_link.external_attr = (stat.S_IFLNK | 0o777) << 16
    assert unpacked(zip_of({zip_link: b".."})) == {"up/file": b"x"}
    assert not Path("deep/file").exists()


@pytest.mark.parametrize("pack", [zip_of, tar_of])
def test_limits(pack, monkeypatch):
    monkeypatch.setattr(archives, "ALWAYS_ALLOWED_BYTES", 1 << 20)
    monkeypatch.setattr(archives, "MAX_MEMBERS", 3)
    with pytest.raises(FormatError, match="expands to more than"):
        unpacked(pack({"zeros": bytes(8 << 20)}))
    assert not Path("deep/out/zeros").exists()
    with pytest.raises(FormatError, match="more than 3 files"):
        unpacked(pack({str(number): b"" for number in range(4)}))


@pytest.mark.parametrize(
    ("pack", "kept_bytes"),
    [(zip_of, 100), (tar_of, -40), pytest.param(lambda members: tar_of(members, "w"), 1024, id="between members")],
)
def test_a_cut_off_archive_says_so(pack, kept_bytes):
    archive = pack({"a": bytes(range(256)), "b": bytes(range(256))})
    archive.write_bytes(archive.read_bytes()[:kept_bytes])
    with pytest.raises(FormatError, match="cut off"):
        unpacked(archive)

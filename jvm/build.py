"""Builds the jar that acklake ships, from the Java beside this file: `python -m jvm.build`.

The compiler is pinned and runs on any Java, and the archive holds no date, so every machine gets the same bytes.
"""

import io
import os
import subprocess
import tempfile
import zipfile
from pathlib import Path

import pyspark

from acklake.lake.spark.jars import cached_jar, lake_jars
from acklake.lake.spark.java import find_java
from acklake.lake.spark.s3_access import JAR_NAME
from acklake.settings import load_settings

SOURCE = Path(__file__).parent
JAR = SOURCE.parent / "jobs" / "acklake" / "lake" / "spark" / JAR_NAME
COMPILER = ("org.eclipse.jdt:ecj:3.43.0", "c786468c65e906498e7e36ece4e0d04c6d3dd34c9a61b34a3a5b512801911a82")


def build() -> bytes:
    settings = load_settings()
    compiler = cached_jar(settings.cache / "compiler", *COMPILER)
    spark = Path(pyspark.__file__).with_name("jars")
    libraries = [*lake_jars(settings, s3=True), *spark.glob("hadoop-client-*.jar"), *spark.glob("spark-core_*.jar")]
    command = [find_java(), "-XX:TieredStopAtLevel=1", "-jar", str(compiler), "-17", "-proc:none", "-encoding", "UTF-8"]
    command += ["-cp", os.pathsep.join(map(str, libraries)), *map(str, sorted(SOURCE.rglob("*.java")))]
    content = io.BytesIO()
    with tempfile.TemporaryDirectory() as classes, zipfile.ZipFile(content, "w") as jar:
        subprocess.run([*command, "-d", classes], check=True)
        for file in sorted(Path(classes).rglob("*.class")):
            jar.writestr(zipfile.ZipInfo(file.relative_to(classes).as_posix()), file.read_bytes())
    return content.getvalue()


if __name__ == "__main__":
    JAR.write_bytes(build())

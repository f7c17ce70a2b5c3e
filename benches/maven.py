"""Java libraries from Maven Central, for the benchmarks."""

import zipfile
from pathlib import Path

from peers import run


def jar(coordinates: str, work: Path, classifier: str = "", packaging: str = "jar") -> Path:
    """The jar or the POM of `group:artifact:version`, fetched unless `work` has it."""
    _, artifact, version = coordinates.split(":")
    path = work / f"{'-'.join(filter(None, [artifact, version, classifier]))}.{packaging}"
    if not path.exists():
        wanted = f"{coordinates}:{packaging}:{classifier}".rstrip(":")
        run("mvn", "-q", "-B", "dependency:copy", f"-Dartifact={wanted}", f"-DoutputDirectory={work}")
    return path


def project(coordinates: str, work: Path, with_tests: bool = True) -> Path:
    """A folder with the library's sources in Maven's layout."""
    root = work / "-".join(coordinates.split(":")[1:])
    parts = [("sources", "src/main/java"), ("test-sources", "src/test/java")]
    for classifier, folder in parts[: 1 + with_tests]:
        if not (root / folder).exists():
            with zipfile.ZipFile(jar(coordinates, work, classifier)) as archive:
                archive.extractall(root / folder)
    return root

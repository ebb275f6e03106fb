import re
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.helpers import FIRE_MODEL, ROOT


def test_the_wheel_holds_every_file_and_runs_outside_the_checkout(tmp_path):
    pytest.importorskip("setuptools", "77")
    source, site = tmp_path / "source", tmp_path / "site"
    junk = shutil.ignore_patterns("__pycache__", "passes")  # The link, which a checkout on Windows lacks too.
    for folder in ("onnxfix", "passes"):
        shutil.copytree(ROOT / folder, source / folder, ignore=junk)
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = f"from setuptools import build_meta; build_meta.build_wheel({str(tmp_path)!r})"
    expected = {
        re.sub("^passes/", "onnxfix/passes/", path.relative_to(source).as_posix())
        for path in source.glob("*/**/*")
        if path.is_file()
    }

    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected
        wheel.extractall(site)
    script = f"import onnxfix; print(onnxfix.__file__, onnxfix.repair({str(FIRE_MODEL)!r}).report.verification.verdict)"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=site, text=True)
    assert printed.split() == [str(site / "onnxfix" / "__init__.py"), "same"]

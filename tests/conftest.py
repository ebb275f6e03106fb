import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["ONNXFIX_DEBUG"] = "1"  # A rewrite that crashes fails the test, rather than being skipped.

_SEEDED = {"derandomize": True, "database": None, "deadline": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=15, **_SEEDED)
settings.register_profile("long", max_examples=400, **_SEEDED)
settings.load_profile("long" if os.environ.get("ONNXFIX_LONG_TESTS") else "quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real logs and calibration caches that may lie beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the real logs and caches in ../shared")
    return folder

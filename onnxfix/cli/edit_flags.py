"""The flags of `repair` that edit a model's interface."""

from __future__ import annotations

import argparse
from typing import Any


def add_edit_flags(parser: argparse.ArgumentParser) -> None:
    pass


def edit_options(args: argparse.Namespace) -> dict[str, Any]:
    return {}

"""From what users know (a build number, a JetPack, a container tag) to TensorRT releases."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from onnxfix.errors import UsageError
from onnxfix.targets.versions import BY_NAME, DEFAULT_TARGETS, RELEASES, RTX, Target
from onnxfix.text import quoted, suggestion


@dataclass(frozen=True)
class Platform:
    """The releases `first` to `last` of a product, and the TensorRT in them."""

    product: str
    first: str
    last: str
    tensorrt: tuple[str, ...]  # two where Jetson and x86 differ
    confirmed: bool = True

    @property
    def name(self) -> str:
        return f"{self.product}-{self.first}"


def _platforms(product: str, table: str) -> list[Platform]:
    """Rows read `FIRST[..LAST] TENSORRT[/TENSORRT][?]`; a question mark means unconfirmed."""
    rows = []
    for row in table.split(","):
        releases, tensorrt = row.split()
        first, _, last = releases.partition("..")
        rows.append(Platform(product, first, last or first, tuple(tensorrt.rstrip("?").split("/")), "?" not in row))
    return rows


PLATFORMS: tuple[Platform, ...] = (
    *_platforms(
        "jetpack",
        """4.3 6.0, 4.4..4.5.x 7.1, 4.6 8.0, 4.6.1..4.6.x 8.2, 5.0..5.0.x 8.4, 5.1..5.1.x 8.5, 6.0 8.6,
        6.1..6.2.x 10.3, 7.0 10.13?, 7.1 10.13, 7.2..7.2.x 10.16""",
    ),
    *_platforms(
        "l4t",
        """32.3..32.3.x 6.0?, 32.4..32.5.x 7.1, 32.6..32.6.x 8.0, 32.7..32.7.x 8.2, 34.1..35.1.x 8.4,
        35.2..35.6.x 8.5, 36.2..36.3.x 8.6, 36.4..36.4.x 10.3, 38.0..38.x 10.13?, 39.2..39.2.x 10.16""",
    ),
    *_platforms(
        "deepstream",
        """4.0.2 6.0?, 5.0..5.0.x 7.0/7.1?, 5.1 7.1/7.2, 6.0 8.0, 6.0.1 8.0/8.2, 6.1 8.2/8.4, 6.1.1 8.4,
        6.2..6.3 8.5, 6.4..7.0 8.6, 7.1 10.3, 8.0 10.9/10.13?, 9.0 10.13?, 9.1 10.16""",
    ),
    *_platforms(
        "ngc",
        """19.10..19.12 6.0, 20.01..20.03 7.0, 20.06..20.09 7.1, 20.10..21.06 7.2, 21.07..21.11 8.0,
        21.12..22.06 8.2, 22.07..22.08 8.4, 22.09..23.03 8.5, 23.04..24.04 8.6, 24.05 10.0, 24.06 10.1, 24.07 10.2,
        24.08 10.3, 24.09 10.4, 24.10 10.5?, 24.11 10.6?, 24.12 10.7?, 25.01..25.02 10.8?, 25.03..25.04 10.9?,
        25.05 10.10?, 25.06 10.11?, 25.08..25.10 10.13?""",
    ),
)

_PRODUCTS = {"jp": "jetpack", "ds": "deepstream", "container": "ngc"}
_PLATFORM = re.compile(r"(jetpack|jp|l4t|deepstream|ds|ngc|container)[-_ :]?r?(\d{1,2}(?:\.\d{1,3}){0,3})(?:-py3)?")
_IMAGE = re.compile(r"(?:(?:\S*/)?(?:tensorrt|pytorch|tritonserver):)?((?:19|2\d)\.\d\d)(?:-py3)?")
_RELEASE = re.compile(r"(?:tensorrt|trt)?[-_ ]?v?(\d{1,6}(?:\.\d{1,4}){0,3})(?:\.x)?")
_RTX = re.compile(r"(?:tensorrt[-_ ]?)?rtx(?:[-_ ]?1(?:\.\d+)*)?")


def resolve_targets(names: Sequence[str] | str = ()) -> tuple[Target, ...]:
    """The releases that these names stand for, oldest first; without names, every one from 7.0 on."""
    names = [names] if isinstance(names, str) else names
    parts = [part for name in names for part in str(name).split(",")]
    return tuple(sorted({target for part in parts for target in _resolve(part)})) or DEFAULT_TARGETS


def _resolve(name: str) -> Sequence[Target]:
    text = name.strip().lower()
    found: Sequence[Target] = ()
    if _RTX.fullmatch(text):
        found = [RTX]
    elif match := _PLATFORM.fullmatch(text):
        found = _on_platform(_PRODUCTS.get(match[1], match[1]), _number(match[2]))
    elif match := _IMAGE.fullmatch(text):
        found = _on_platform("ngc", _number(match[1]))
    elif match := _RELEASE.fullmatch(text):
        found = _releases(_number(match[1]))
    if not found:
        known = [*BY_NAME, *(platform.name for platform in PLATFORMS)]
        hint = "" if text[:1].isdigit() else f"{suggestion(text, known)} "
        raise UsageError(f"{quoted(name)} is no TensorRT version that onnxfix knows. {hint}See `onnxfix targets`.")
    return found


def _number(text: str) -> tuple[int, ...]:
    return tuple(999 if part == "x" else int(part) for part in text.split("."))


def _releases(number: tuple[int, ...]) -> Sequence[Target]:
    if len(number) == 1 and number[0] >= 1000:  # as trtexec prints it: v8401, v100300
        major, minor = divmod(number[0] // 100, 10 if number[0] < 10000 else 100)
        number = (major, minor, number[0] % 100)
    if number[0] == 9:
        raise UsageError(
            "TensorRT 9 was a limited release between 8.6 and 10.0, and onnxfix has no rules for it. "
            "Use `--target 8.6 --target 10.0`."
        )
    if len(number) == 1:
        return [target for target in (RELEASES[0], *DEFAULT_TARGETS) if target.number[:1] == number and target != RTX]
    patches = [target for target in RELEASES if target.number[:2] == number[:2]]
    if len(patches) > 1 and len(number) == 2:
        return [BY_NAME["{}.{}".format(*number)]]
    return [target for target in patches if target.number <= number][-1:] or patches[:1]


def _on_platform(product: str, number: tuple[int, ...]) -> Sequence[Target]:
    def padded(parts: tuple[int, ...]) -> tuple[int, ...]:
        return (*parts, 0, 0)[:3]

    rows = [platform for platform in PLATFORMS if platform.product == product]
    if len(number) == 1:
        rows = [row for row in rows if _number(row.first)[0] <= number[0] <= _number(row.last)[0]]
    else:
        rows = [row for row in rows if padded(_number(row.first)) <= padded(number) <= padded(_number(row.last))]
    return [BY_NAME[name] for row in rows for name in row.tensorrt]

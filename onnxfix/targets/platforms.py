"""From what users know (a build number, a JetPack, a container tag) to TensorRT releases."""

from __future__ import annotations

import difflib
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
        6.1..6.2.x 10.3, 7.0 10.13?, 7.1 10.13, 7.2..7.2.1 10.16, 7.2.2..7.2.x 10.16/11.4?""",
    ),
    *_platforms(
        "l4t",
        """32.3..32.3.x 6.0?, 32.4..32.5.x 7.1, 32.6..32.6.x 8.0, 32.7..32.7.x 8.2, 34.1..35.1.x 8.4,
        35.2..35.6.x 8.5, 36.2..36.3.x 8.6, 36.4..36.5.x 10.3, 38.0..38.x 10.13?, 39.2..39.2.x 10.16""",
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
        25.05 10.10?, 25.06..25.07 10.11?, 25.08..25.10 10.13?, 25.11..26.01 10.14?, 26.02 10.15?,
        26.03..26.04 10.16?""",
    ),
    *_platforms("igpu", "24.05 8.6/10.0?, 24.06 8.6/10.1?"),  # Other months are as for ngc.
    *_platforms(
        "triton",
        """2.0..2.3 7.1, 2.4..2.11 7.2, 2.12..2.16 8.0, 2.17..2.23 8.2, 2.24..2.25 8.4, 2.26..2.32 8.5, 2.33..2.45 8.6,
        2.46 10.0, 2.47 10.1, 2.48 10.2, 2.49 10.3, 2.50 10.4, 2.51 10.5?, 2.52 10.6?, 2.53 10.7?, 2.54..2.55 10.8?,
        2.56..2.57 10.9?, 2.58 10.10?, 2.59..2.59.x 10.11?, 2.60..2.62 10.13?, 2.63..2.65 10.14?, 2.66 10.15?,
        2.67..2.68 10.16?""",
    ),
    *_platforms("driveos", "6.0.4..6.0.5 8.4.2?, 6.0.6 8.5, 6.0.7..6.0.x 8.6, 7.0.3 10.10, 7.2.5..7.2.x 11.0?"),
)

_NUMBER = r"(\d{1,6}(?:\.\d{1,4}){0,3})"
_MONTH = r"((?:19|2\d)\.\d\d)"
_NAMED = rf"(?: version)?[-_ :=~]*[rv]?{_NUMBER}"
_TAIL = r"(?:[-+ ].*)?"  # a package's revision, the rest of a tag, or the rest of dpkg's line
_REGISTRY = r"(?:\S*/)?"
_NGC_IMAGE = rf"(?:{_REGISTRY}(?:tensorrt|pytorch|tensorflow|tritonserver):|(?:ngc|container|triton)[-_ :]?r?)?"
_L4T = r"(?:nvidia-)?l4t(?:-core)?[-_ :]*r?|jetson linux r?|\S+:(?:\S*-)?r|r"
_PACKAGE = r"(?:python3?-|nvidia-)?(?:tensorrt(?:[-_]cu\d\d)?(?:[-_][a-z]+)?|libnvinfer(?:[\w-]*(?=[ =_])|\.so\.)|trt)?"
_BUILD = r"(?:\.?(?:post|dev|a|b|rc)\d+)*(?:-\d+[+.]cuda.*|-cuda-.*|\.(?:linux|windows).*| ?[eg]a)?"
# How each product's version is written. The first that fits wins; `tensorrt` is the release's own number.
_SPELLINGS = [
    ("igpu", rf"(?:{_NGC_IMAGE}{_MONTH}(?:-tf2)?-py3-igpu(?:-sdk|-min)?|igpu-{_MONTH})"),
    ("ngc", rf"{_NGC_IMAGE}{_MONTH}(?:(?:-tf[12])?-py3(?:-sdk|-min)?)?"),
    ("ngc", rf"(?:ngc|container){_NAMED}(?:-py3)?"),
    ("jetpack", rf"(?:nvidia-)?(?:jetpack|jp){_NAMED}{_TAIL}|{_NUMBER}[-+]b\d+"),
    ("l4t", rf"(?:{_L4T})?(3\d(?:\.\d{{1,3}}){{0,2}}){_TAIL}"),
    ("deepstream", rf"{_REGISTRY}(?:deepstream(?:-l4t)?|ds){_NAMED}{_TAIL}"),
    ("driveos", rf"drive[-_ ]?os{_NAMED}{_TAIL}"),
    ("triton", rf"triton(?:server)?{_NAMED}"),
    ("tensorrt", rf"{_REGISTRY}l4t-tensorrt{_NAMED}{_TAIL}"),
    ("tensorrt", rf"{_PACKAGE}{_NAMED}(?:\.x|{_BUILD})"),
]
_RTX = re.compile(r"(?:tensorrt[-_ ]?)?rtx(?:[-_]cu\d+)?(?:[-_ =]*1(?:\.\d+)*)?")
_TEGRA_RELEASE = re.compile(r"(?:# ?)?R(\d\d) \(release\), REVISION: ([\d.]+).*", re.DOTALL)  # /etc/nv_tegra_release
# What dpkg, apt, pip, docker and logs put around a name and its version.
_WRAPPING = re.compile(
    r"^[hi]i +|^Version: *|^nv-tensorrt-(?:local-)?(?:tegra-)?repo-\w+-(?=\d+\.)|^[\['\"]|[\]'\"]$"
    r"|:a(?:md|rm)64\b|(?<=\w)/[\w,-]*(?:now|stable|unknown)(?= )|@sha256:\w+|-(?:cp3|py3-).*\.whl"
)
_LONGEST_NAME = 300


def resolve_targets(names: Sequence[str] | str = ()) -> tuple[Target, ...]:
    """The releases that these names stand for, oldest first; without names, every one from 7.0 on."""
    names = [names] if isinstance(names, str) else names
    texts = (_WRAPPING.sub("", _TEGRA_RELEASE.sub(r"l4t-\1.\2", str(name))) for name in names)
    parts = [part for text in texts for part in text.split(",")]
    return tuple(sorted({target for part in parts for target in _resolve(part)})) or DEFAULT_TARGETS


def _resolve(name: str) -> Sequence[Target]:
    text = name.strip().lower()
    found: Sequence[Target] = [RTX] if _RTX.fullmatch(text) else []
    for product, pattern in _SPELLINGS if len(text) <= _LONGEST_NAME else ():
        if not found and (match := re.fullmatch(pattern, text)):
            number = _number(match[match.lastindex or 0])
            found = _releases(number) if product == "tensorrt" else _on_platform(product, number)
            found = found or (_on_platform("ngc", number) if product == "igpu" else [])
            break
    if not found:
        raise UsageError(
            f"{quoted(name)} is no TensorRT version that onnxfix knows. {_hint(text)} See `onnxfix targets`."
        )
    return found


def _hint(text: str) -> str:
    if re.fullmatch(r"\d(?:\.\d){1,2}", text) and _on_platform("jetpack", _number(text)):
        return f"For that JetPack, write jetpack-{text}."
    known = [*BY_NAME, *(platform.name for platform in PLATFORMS)]
    if not text[:1].isdigit() and difflib.get_close_matches(text, known, cutoff=0.5):
        return suggestion(text, known)
    return "`dpkg -l | grep nvinfer` or `pip list` shows yours."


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

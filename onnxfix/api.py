"""The library: `repair`, `check` and `compare`. None of them prints, or changes its arguments."""

from __future__ import annotations

import functools
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar, cast, overload

import onnx

from onnxfix import io
from onnxfix.analysis import Facts
from onnxfix.io import graphsurgeon
from onnxfix.io.decode import DATA_FILES
from onnxfix.io.source import ModelLike, Source
from onnxfix.options import Options
from onnxfix.options.keywords import FilePath, Names, RepairOptions, Sample, SizeOptions
from onnxfix.options.ranges import SizeRanges
from onnxfix.report.findings import CheckReport
from onnxfix.report.repair import Report
from onnxfix.report.verification import Verification
from onnxfix.targets import check_model
from onnxfix.targets.check import require_valid_ranges

if TYPE_CHECKING:
    from onnx_graphsurgeon import Graph
    from typing_extensions import Unpack

    from onnxfix.manager.job import FollowCache
    from onnxfix.report.inspection import Inspection

Progress = Callable[[str], None]
_Model = TypeVar("_Model", covariant=True)


class Result(Generic[_Model]):
    """A repaired model and the report on it."""

    def __init__(
        self, report: Report, load: Callable[[], onnx.ModelProto], as_graph: bool, cache: bytes | None
    ) -> None:
        self.report = report
        self.cache = cache  # With `calib`: the calibration cache that matches `model`.
        self._load, self._as_graph = load, as_graph

    @functools.cached_property
    def model(self) -> _Model:
        """A ModelProto, or a graphsurgeon Graph if one was given."""
        return cast(_Model, graphsurgeon.graph_from_proto(self._load()) if self._as_graph else self._load())

    @property
    def ok(self) -> bool:
        """No error remains for the target. Otherwise `model` is the best effort, and the report says what is left."""
        return self.report.ok

    @property
    def applied(self) -> list[str]:
        """The names of the rewrites that were made."""
        return [change.name for change in self.report.changes]

    @property
    def declined(self) -> dict[str, str]:
        """For the errors that remain: the rewrites that were tried, and why each did not apply."""
        return {declined.name: declined.reason for declined in self.report.declined}

    def save(self, path: FilePath) -> None:
        """Write `model` atomically, with external data beside it if it is over 2 GB."""
        io.write_model(Source(cast(ModelLike, self.model)).read(), path)


@overload
def repair(
    model: FilePath | onnx.ModelProto,
    output: FilePath | None = None,
    *,
    report: FilePath | Sequence[FilePath] | None = None,
    progress: Progress | None = None,
    **options: Unpack[RepairOptions],
) -> Result[onnx.ModelProto]: ...
@overload
def repair(
    model: Graph,
    output: FilePath | None = None,
    *,
    report: FilePath | Sequence[FilePath] | None = None,
    progress: Progress | None = None,
    **options: Unpack[RepairOptions],
) -> Result[Graph]: ...
def repair(
    model: ModelLike,
    output: FilePath | None = None,
    *,
    report: FilePath | Sequence[FilePath] | None = None,
    progress: Progress | None = None,
    **options: Unpack[RepairOptions],
) -> Result[object]:
    """Repair a path, a ModelProto or a graphsurgeon Graph, and write it to `output` if that is given.

    The options are the flags of `onnxfix repair`, such as `target="8.2"`, `opset=13` and `verify=False`.
    Raises `MismatchError` if the result computes something else, and another `OnnxfixError` for unusable input.
    """
    reports = [] if report is None else [report] if isinstance(report, str | os.PathLike) else list(report)
    return repair_source(Source(model), Options.from_keywords(options), output, reports, progress)


def repair_source(
    source: Source, options: Options, output: FilePath | None, reports: Sequence[FilePath], progress: Progress | None
) -> Result[object]:
    """`repair`, for the commands."""
    from onnxfix.manager.job import RepairJob  # `check` of a sound model has no use for the passes.

    job = RepairJob(source, options, output, reports, progress or (lambda message: None), _cache_follower(options))
    done = job.run()
    if output is not None:
        written = Path(output).absolute()
        return Result(done.report, lambda: io.to_proto(io.read_model(written)), source.is_graph, done.cache)
    proto = io.to_proto(done.model)  # Now, while the file that holds the weights is sure to be there.
    return Result(done.report, lambda: proto, source.is_graph, done.cache)


def _cache_follower(options: Options) -> FollowCache | None:
    if options.calib is None:
        return None
    from onnxfix import calib
    from onnxfix.calib.following import follow

    cache = calib.read(options.calib)
    return lambda original, result: follow(cache, original, result.model, result.journal, result.options)


def check(
    model: ModelLike,
    target: Names | None = None,
    *,
    plugins: Names = (),
    ignore: Names = (),
    with_tensorrt: bool = False,
    python: FilePath | None = None,
    **sizes: Unpack[SizeOptions],
) -> CheckReport:
    """Everything that the target, or else each version from 7.0 on, refuses or miscomputes in a model."""
    from onnxfix.manager.invalid import with_second_opinion

    source = Source(model)
    given = {"target": target, "plugins": plugins, "ignore": ignore, "with_tensorrt": with_tensorrt, "python": python}
    asked, loaded = Options.from_keywords(given | _only_sizes(sizes)), source.read()
    facts = Facts(loaded, SizeRanges.of(asked))
    report = check_model(
        loaded,
        source.name or "model",
        asked.target,
        plugins=asked.plugins,
        ignore=asked.ignore,
        with_tensorrt=with_tensorrt,
        facts=facts,
        python=python,
    )
    findings = report.findings
    if any(finding.blocks for finding in findings):
        from onnxfix.manager.dry_run import with_cures
        from onnxfix.manager.pass_manager import PassManager

        findings = with_cures(findings, loaded, PassManager(source.read, asked))
    return with_second_opinion(replace(report, findings=findings), source, facts, asked.ignore)


def compare(
    original: ModelLike,
    candidate: ModelLike,
    *,
    sample: Sample | Sequence[Sample] | None = None,
    tolerance: float | None = None,
    **sizes: Unpack[SizeOptions],
) -> Verification:
    """Run two models in ONNX Runtime on the same inputs, as `onnxfix verify` does."""
    from onnxfix.verify import compare_files

    sources = Source(original), Source(candidate)
    asked = Options.from_keywords({"sample": sample} | _only_sizes(sizes))
    with tempfile.TemporaryDirectory(prefix="onnxfix-") as scratch:
        first, second = (source.file(Path(scratch)) for source in sources)
        ranges = SizeRanges.of(asked) or None
        return compare_files(first, second, samples=asked.sample, tolerance=tolerance, ranges=ranges)


def _only_sizes(keywords: Mapping[str, object]) -> dict[str, object]:
    for name in keywords.keys() - SizeOptions.__annotations__.keys():
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    return dict(keywords)


def inspect(path: FilePath, options: Options, find: Sequence[str]) -> Inspection:
    """For `onnxfix inspect`. `options` holds the sizes."""
    from onnxfix.analysis.inspection import inspect_model

    model = io.read_model(Path(path))
    facts = Facts(model, SizeRanges.of(options))
    require_valid_ranges(facts)
    files = {Path(os.path.realpath(path)), *model.graph.meta.get(DATA_FILES, ())}
    return inspect_model(facts, os.fspath(path), sum(file.stat().st_size for file in files if file.is_file()), find)


def can_lower(model: ModelLike, target: Sequence[str], operator_or_node: str) -> bool:
    """For `explain`: whether a repair with this --lower leaves no error. It is tried, in memory and unverified."""
    from onnxfix.manager.trial import leaves_no_error

    return leaves_no_error(Source(model).read, Options(target=target, lower=[operator_or_node]))

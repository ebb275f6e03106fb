"""Run the original, then the candidate on the same inputs, and give a verdict."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import onnx
import onnx_ir as ir

from onnxfix.errors import InputError, UsageError
from onnxfix.io import protos
from onnxfix.ir.graph import fed_inputs
from onnxfix.options import Options
from onnxfix.options.ranges import SizeRanges
from onnxfix.report.verification import Verdict, Verification
from onnxfix.runtime import RuntimeFailure, warm_up
from onnxfix.text import counted, listed, quoted
from onnxfix.verify import closeness, partial, values
from onnxfix.verify.diagnose import has_steps_on_values
from onnxfix.verify.hints import Hints
from onnxfix.verify.interface import Feed, Interface, Runner
from onnxfix.verify.judge import Judge
from onnxfix.verify.mapping import Mapping
from onnxfix.verify.pair import Pair
from onnxfix.verify.patches import VERSION_PATCHES
from onnxfix.verify.profile import keep_to, try_profile
from onnxfix.verify.samples import Sample, load_samples
from onnxfix.verify.search import Search, Trial
from onnxfix.verify.space import SizeSpace
from onnxfix.verify.subject import Subject, seed_alike

FilePath = str | os.PathLike[str]

_RUNS = 3
_RUNS_FOR_TINY_INPUTS = 9
_TINY = 64
_MAX_SAMPLES = 16
_SATURATING = frozenset({"Clip", "HardSigmoid", "HardSwish", "Max", "Min"})


def compare_files(
    original: FilePath | Subject,
    candidate: FilePath | Subject,
    *,
    samples: Iterable[Sample] = (),
    mappings: Sequence[Mapping] = (),
    tolerance: float | None = None,
    progress: Callable[[str], None] | None = None,
    generate: bool = True,
    ranges: SizeRanges | None = None,
) -> Verification:
    """Compare two model files in ONNX Runtime.

    `samples` are inputs for the original, run beside generated ones unless `generate` is false. `tolerance` is a
    share of each float output's largest magnitude. `ranges` are for the candidate's inputs; given them, even empty,
    the result has a `profile`. Only an unusable file, sample or argument raises.
    """
    if tolerance is not None and not 0 <= tolerance < math.inf:
        raise UsageError(f"The tolerance is {tolerance}. Give a share of the largest output value, such as 1e-3.")
    warm_up()
    first, second = (model if isinstance(model, Subject) else Subject(model) for model in (original, candidate))
    pair = Pair(first, second, mappings)
    return _Comparison(pair, samples, tolerance, progress or (lambda _: None), generate, ranges).run()


def find_feeds(
    path: FilePath,
    samples: Iterable[Sample] = (),
    count: int = 3,
    ranges: SizeRanges | None = None,
    timeout: float | None = None,
) -> list[Feed]:
    """Up to `count` inputs that the model accepts: the first samples if there are any, else generated ones.

    A model that was repaired for `ranges` must be given them again.
    """
    subject = Subject(path, timeout)
    interface = Interface.of(subject.proto)
    if given := list(itertools.islice(load_samples(samples, interface.inputs), count)):
        return given
    hints = Hints(subject.proto)
    space = SizeSpace(subject.analysable(), hints.enrich(interface), ranges or SizeRanges(), lambda same: same)
    with subject.open() as run:
        search = Search(space, hints, run)
        if feeds := [trial.feed for trial in search.trials(count)]:
            return feeds
    raise RuntimeFailure(_nothing_accepted(search)) from search.failure


def failure_of(path: FilePath, ranges: SizeRanges, timeout: float | None = None) -> RuntimeFailure | None:
    """What ONNX Runtime says of a model that it refuses, or runs on none of the generated inputs."""
    try:
        find_feeds(path, count=1, ranges=ranges, timeout=timeout)
    except RuntimeFailure as failure:
        return failure.__cause__ if isinstance(failure.__cause__, RuntimeFailure) else failure
    return None


def size_ranges(options: Options, model: ir.Model) -> SizeRanges:
    """The stated ranges, with the shapes of the samples that verification will run on this model."""
    seen = []
    with contextlib.suppress(InputError):  # It may fit the edited model. Verification reports one that does not.
        for feed in itertools.islice(load_samples(options.sample, fed_inputs(model.graph)), _MAX_SAMPLES):
            shapes = Trial.shapes_of(feed)
            seen.append(shapes | {new: shapes[old] for old, new in options.rename.items() if old in shapes})
    return replace(SizeRanges.of(options), seen=tuple(seen))


def _nothing_accepted(search: Search) -> str:
    cause = search.failure or "its inputs are too large"
    return f"the original ran on none of the generated inputs ({cause}). Give it real ones with --sample"


def _further_styles(model: onnx.ModelProto) -> list[str]:
    """Values that reach the corners of this model's operators."""
    saturates = any(node.op_type in _SATURATING for node in protos.all_nodes(model))
    return ["ties"] * has_steps_on_values(model) + ["saturating"] * saturates


def _is_light(model: onnx.ModelProto) -> bool:
    weights = sum(math.prod(tensor.dims) for tensor in protos.constants(model.graph).values())
    return weights < 1_000_000 and len(model.graph.node) < 2000


class _Comparison:
    def __init__(
        self,
        pair: Pair,
        samples: Iterable[Sample],
        tolerance: float | None,
        say: Callable[[str], None],
        generate: bool,
        ranges: SizeRanges | None,
    ) -> None:
        self.pair, self.say, self.generate, self.ranges = pair, say, generate, ranges
        allowed = closeness.default_tolerance(pair.original.proto) if tolerance is None else tolerance
        phrases = [phrase for mapping in pair.mappings if (phrase := mapping.describe())]
        self.result = Verification("same", tolerance=allowed, mappings=phrases)
        self.judge = Judge(pair, self.result, tolerance is not None, say)
        self.samples = list(itertools.islice(pair.feeds(samples), _MAX_SAMPLES + 1))
        if len(self.samples) > _MAX_SAMPLES:
            self.result.not_covered.append(f"the samples after the first {_MAX_SAMPLES}")
            self.samples.pop()
        self.gaps = partial.Gaps()

    def run(self) -> Verification:
        result, original, candidate = self.result, self.pair.original, self.pair.candidate
        if mismatch := self.pair.mismatch():
            self._conclude("different", mismatch)
            return result
        if count := seed_alike(original, candidate):
            result.notes.append(f"{counted(count, 'random operator')} had the same seed in both models")
        if trials := self._run_original():
            result.runs = [trial.run for trial in trials if not trial.is_edge]
            result.edges = [trial.run for trial in trials if trial.is_edge]
            result.stated = [trial.run for trial in trials if trial.stated]
            candidate.allowed = VERSION_PATCHES | {patch for patch, _ in original.patches}
            outcomes = self._run_candidate(trials)
            self.judge.conclude(trials, outcomes, self.gaps.doubt)
            ran = [trial.run for trial, outcome in zip(trials, outcomes, strict=False) if isinstance(outcome, dict)]
            if result.profile and any(trial.run not in ran for trial in trials if not trial.assumed_away):
                keep_to(result.profile, [{name: run.shapes[name] for name in result.profile.opt} for run in ran])
        result.patches = list(dict.fromkeys(text for _, text in (*original.patches, *candidate.patches)))
        result.not_covered += self.gaps.not_covered
        return result

    def _conclude(self, verdict: Verdict, reason: str) -> list[Trial]:
        self.result.verdict, self.result.reason = verdict, reason
        return []

    def _run_original(self) -> list[Trial]:
        """Take out, one operator at a time, whatever ONNX Runtime turns out to lack. No trials if that settles it."""
        original, candidate = self.pair.original, self.pair.candidate
        whole = None
        lacking: set[str] = set()
        stand_ins = True
        while True:
            try:
                return self._find_trials()
            except RuntimeFailure as failure:
                if (op := partial.operator_behind(failure)) and op not in lacking:
                    lacking.add(op)
                elif self.gaps.stand_ins and failure.kind in ("refused", "failed"):
                    stand_ins = False
                else:
                    return self._conclude("unchecked", failure.told_of("the original"))
            whole = whole or (original.proto, candidate.proto, list(original.patches))
            original.proto, candidate.proto = protos.copy_of(whole[0]), protos.copy_of(whole[1])
            original.patches = list(whole[2])
            self.gaps = partial.take_out(original.proto, candidate.proto, lacking, stand_ins=stand_ins)
            if self.gaps.changed:
                return self._conclude("different", self.gaps.changed)
            if not original.proto.graph.output:
                return self._conclude(
                    "unchecked", self.gaps.doubt or f"ONNX Runtime cannot run {listed(sorted(lacking))}"
                )

    def _find_trials(self) -> list[Trial]:
        self.say("running the original")
        with self.pair.reference() as run:
            trials = [self._try_sample(feed, number, run) for number, feed in enumerate(self.samples, 1)]
            return trials if trials and not self.generate else trials + self._generate(run, trials)

    def _generate(self, run: Runner, samples: Sequence[Trial]) -> list[Trial]:
        model, result = self.pair.original.proto, self.result
        hints, light, patched = Hints(model), _is_light(model), bool(self.pair.original.patches)
        ranges = replace(self.ranges or SizeRanges(), seen=tuple(trial.run.shapes for trial in samples))
        interface, analysable = hints.enrich(Interface.of(model)), self.pair.original.analysable()

        def space_within(limits: SizeRanges) -> SizeSpace:
            return SizeSpace(analysable, interface, limits, lambda own: self.pair.interfaces(own)[-1])

        search = Search(space := space_within(ranges), hints, run)
        sizes = [math.prod(dim if isinstance(dim, int) else _TINY for dim in port.dims or ()) for port in space.ports]
        count = _RUNS_FOR_TINY_INPUTS if sum(sizes) < _TINY and len(model.graph.node) < 100 else _RUNS
        trials = list(search.trials(count, styles=_further_styles(model), large=light))
        # An empty result is no reason to need a length of 0, and may come of a patch that takes more than its operator.
        trials += [edge for edge in search.edges(light) if edge.quality or not (edge.assumed_away or patched)]
        result.profile = None if self.ranges is None else space.profile()
        if result.profile:
            further, gaps = try_profile(result.profile, space, search, [trial.run for trial in (*samples, *trials)])
            trials += further
            result.not_covered += gaps
        if not trials and not samples:
            refuses = ranges and search.failure and search.failure.kind == "failed"
            for outside in Search(space_within(SizeRanges()), hints, run).trials(1) if refuses else ():
                result.refuses_stated_sizes = True
                raise RuntimeFailure(
                    f"the original runs at {outside.run.sizes()}, but at no size that was tried within the stated "
                    f"shapes ({search.failure}). State sizes that it takes, or show one with --sample"
                )
            raise RuntimeFailure(_nothing_accepted(search), search.failure.kind if search.failure else "failed")
        result.size_multiple = search.multiple
        if not trials:
            result.not_covered.append("sizes other than the samples': the original refused every generated input")
        elif unvaried := search.unvaried():
            dims = listed(f"{quoted(name)} at {size}" for name, size in unvaried.items())
            result.not_covered.append(f"other sizes of a dynamic dim: the original ran only with {dims}")
        return trials

    def _try_sample(self, feed: Feed, number: int, run: Runner) -> Trial:
        if self.gaps.stand_ins:
            feed = feed | values.draw_beside(feed, self.pair.interfaces()[-1].inputs, number)
        try:
            return Trial.of(feed, run, sample=number)
        except RuntimeFailure as failure:
            if failure.kind != "failed" or self.gaps.stand_ins:
                raise
            raise InputError(f"The original model does not accept sample {number}. {failure}.") from None

    def _run_candidate(self, trials: list[Trial]) -> list[Feed | RuntimeFailure]:
        """What each trial gives, up to a failure that settles the verdict."""
        self.say("running the new model")
        outcomes: list[Feed | RuntimeFailure] = []
        try:
            with self.pair.candidate.open() as run:
                for trial in trials:
                    try:
                        outcomes.append(run(trial.feed))
                    except RuntimeFailure as failure:
                        if not trial.exhausts(failure) and not trial.assumed_away:
                            raise
                        outcomes.append(failure)
        except RuntimeFailure as failure:
            outcomes.append(failure)
        return outcomes

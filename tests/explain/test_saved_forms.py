"""The same log, as people save, quote and paste it."""

import gzip
import html
import io
import json
import random
import textwrap

import pytest

from onnxfix.errors import InputError
from onnxfix.explain import abridge, render, saved
from onnxfix.explain.documents import text_in
from tests.explain import logs
from tests.explain.logs import explain
from tests.helpers import FIRE_MODEL, LONG

REASON = 'Assertion failed: (inputs.at(1).is_weights()) && "This version only supports input K as an initializer."'


def each_line(form):
    return lambda log: "".join(form(line) + "\n" for line in log.splitlines())


def prefixed(prefix):
    return each_line(lambda line: prefix + line)


def cut_at(width):
    return each_line(lambda line: "\n".join(line[at : at + width] for at in range(0, len(line), width)))


def as_rtf(log):
    body = log.replace("\\", "\\\\").replace("{", "\\{").replace("}", "\\}").replace("\n", "\\par\r\n")
    return r"{\rtf1\ansi{\fonttbl{\f0 ERROR: Courier;}}{\*\generator Failed;}\f0\fs20 " + body + "}"


def as_notebook(log):
    cell = {"source": ["# Network must have at least one output"], "outputs": [{"text": log.splitlines(True)}]}
    return json.dumps({"cells": [cell]}, indent=1)


FORMS = {
    "crlf": lambda log: log.replace("\n", "\r\n"),
    "utf-16": lambda log: log.encode("utf-16"),
    "utf-16 without a mark": lambda log: log.encode("utf-16-be"),
    "legacy code page": lambda log: ("Gerät: 0\n" + log).encode("cp1252"),
    "gzip": lambda log: gzip.compress(log.encode()),
    "rtf": as_rtf,
    "html": lambda log: "<!DOCTYPE html><body>" + each_line(lambda s: f"<div><b>{html.escape(s)}</b></div>")(log),
    "entities": html.escape,
    "colours": each_line(lambda line: f"\x1b[1;31m{line[:9]}\x1b[0m{line[9:]}\x1b[K"),
    "colours spelt out": each_line(lambda line: f"^[[38;5;9m{line}[0m"),
    "ci timestamps": prefixed("2024-05-06T07:08:09.1234567Z "),
    "clock": prefixed("[07:08:09] "),
    "syslog": prefixed("May  6 07:08:09 jetson app[311]: "),
    "docker compose": prefixed("detector-1  | "),
    "docker build": prefixed("#12 3.456 "),
    "ros": prefixed("[component_container-1] "),
    "indented": prefixed("    "),
    "quoted twice": prefixed("> > "),
    "fenced": lambda log: f"It fails:\n```text\n{log}```\nAny ideas?",
    "markdown escapes": lambda log: log.replace("[", "\\[").replace("]", "\\]").replace("_", "\\_"),
    "word processor": lambda log: log.replace(' "', " \u201c").replace('"', "\u201d").replace(" [", "\u00a0["),
    "double spaced": lambda log: log.replace("\n", "\n\n"),
    "one line": lambda log: log.replace("\n", " "),
    "cut at 80": cut_at(80),
    "cut at 67": cut_at(67),
    "word wrapped": each_line(lambda line: textwrap.fill(line, 72, break_on_hyphens=False)),
    "json string": json.dumps,
    "json field": lambda log: json.dumps({"code": 1, "stderr": log}),
    "json lines": each_line(lambda line: json.dumps({"log": line + "\n", "stream": "stderr"})),
    "notebook": as_notebook,
    "cut from a notebook": each_line(lambda line: f"   {json.dumps(line + chr(10))},"),
    "python repr": lambda log: repr(log.encode()),
}


def gist(explanation):
    errors = [(error.cause, error.node.index, error.node.op, error.node.name) for error in explanation.errors]
    warnings = [warning.cause for warning in explanation.warnings]
    return errors, warnings, str(explanation.version), explanation.repair_command


@pytest.mark.parametrize("shape", logs.PARSER_SHAPES)
@pytest.mark.parametrize("form", FORMS)
def test_the_explanation_does_not_depend_on_how_the_log_was_saved(form, shape):
    log = shape("TopK", REASON)

    assert gist(explain(FORMS[form](log))) == gist(explain(log))


def test_a_message_broken_inside_a_word_among_longer_lines_is_still_known():
    log = f"{'x' * 400}\n[E] R_3: IShuffleLayer applied to shape tensor must have 0 or 1 reshape dimensi\nons: [-1,2]"

    assert logs.causes(log) == ["shape-tensor-rank"]


def test_a_windows_path_is_not_taken_for_escapes():
    log = logs.trtexec_7("TopK", REASON).replace("nets/my net.onnx", r"C:\new\trt\net.onnx")

    assert explain(log).run.model_path == r"C:\new\trt\net.onnx"


def test_rtf_characters_of_other_scripts():
    document = r"{\rtf1\ansi\ansicpg936 \'be\'ed \u21367? \uc0\u-10179 \u-8704 \{x\}\tab y}"

    assert text_in(document, document) == "卷 卷 \U0001f600{x}\ty"


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"", "empty"),
        (b" \r\n", "empty"),
        (b"\x89PNG\r\n\x1a\n", "picture"),
        (b"%PDF-1.7", "PDF"),
        (b"PK\x03\x04", "Word"),
        (b"ftrt\0\0\0\0", "engine"),
        (bytes(range(256)) * 9, "not text"),
        (gzip.compress(b"[E] something" * 50, mtime=0)[:20], "damaged gzip"),
        (b"Dear diary,\nnothing happened.", "does not look like a TensorRT log"),
    ],
)
def test_what_is_no_log_is_refused_by_name(data, words):
    with pytest.raises(InputError, match=words):
        explain(data)


def test_a_model_in_place_of_the_log_is_sent_to_check():
    with pytest.raises(InputError, match="onnxfix check"):
        saved.read_log(FIRE_MODEL)


def test_the_size_limit_holds_for_streams_and_for_what_gzip_unpacks_to(monkeypatch):
    monkeypatch.setattr(saved, "MAX_LOG_BYTES", 2**20)
    large = b"[I] fine\n" * 2**18

    with pytest.raises(InputError, match="limit of 1 MiB"):
        saved.read_stream(io.BytesIO(large), "log")
    with pytest.raises(InputError, match="limit of 1 MiB"):
        explain(gzip.compress(large))


def damaged(log, rng):
    pieces = ["\n", "\\", '"', "[", "]", "{", "}", "(", ": ", "\x1b[", "\x07", "\ud800", "9" * 5000, "-1", "\\u", "\\'"]
    for _ in range(rng.randint(1, 12)):
        start, source = rng.randrange(len(log) + 1), rng.randrange(len(log) + 1)
        insert = rng.choice([rng.choice(pieces), log[source : source + rng.randint(1, 200)], ""])
        log = log[:start] + insert + log[start + rng.choice([0, 1, 40]) :]
    return log


def test_a_damaged_log_is_explained_or_refused_and_prints_no_control_character():
    rng = random.Random(0)
    text_forms = [form for form in FORMS.values() if isinstance(form("x"), str)]
    for _ in range(20_000 if LONG else 500):
        log = rng.choice(logs.PARSER_SHAPES)("TopK", rng.choice([REASON, "Invalid Node - a\nb: c", "new"]))
        data = damaged(rng.choice(text_forms)(damaged(log, rng).replace("\ud800", "")), rng)
        try:
            explanation = explain(data.encode(errors="surrogatepass"))
        except InputError:
            continue
        assert render(explanation).replace("\n", "").isprintable()
        assert json.loads(json.dumps(explanation.to_dict()))["outcome"] == explanation.outcome


@pytest.mark.parametrize("form", ["crlf", "utf-16", "gzip", "rtf", "json lines"])
def test_a_long_log_keeps_its_error_its_warnings_and_its_line_numbers(form, monkeypatch):
    monkeypatch.setattr(abridge, "_FIRST_BLOCKS", 1)
    monkeypatch.setattr(abridge, "_LAST_BLOCKS", 2)
    chatter = f"{logs.STAMP} [V] [TRT] Tactic: 0x01 Time: 0.5\n" * 2500
    start, rest = logs.trtexec_8("TopK", REASON).split("\n", 1)
    warning, rest = rest.split("\n", 1)

    explanation = explain(FORMS[form](f"{start}\n{chatter}{warning}\n{chatter}{rest}{chatter}"))

    assert explanation.abridged
    assert gist(explanation) == gist(explain(logs.trtexec_8("TopK", REASON)))
    assert (explanation.warnings[0].line, explanation.errors[0].line) == (2502, 5003)


@pytest.mark.parametrize("encoding", ["gbk", "cp932", "cp1251"])
def test_text_in_any_code_page_leaves_the_error_readable(encoding):
    log = "ошибка сегментирования\n" * 20 + f"[E] {REASON}\n"

    assert [(error.line, error.message) for error in explain(log.encode(encoding)).errors] == [(21, REASON)]


@pytest.mark.parametrize(("name", "encoding"), [("größe", "cp1252"), ("卷积", "utf-8"), ("卷积", "utf-32")])
@pytest.mark.parametrize("shift", range(3))
def test_a_name_survives_wherever_the_sample_of_the_encoding_ends(name, encoding, shift):
    log = " " * shift + f"{name * 500}\n" * 30 + f"[E] {name}: K exceeds the maximum value\n"

    assert [error.layer for error in explain(log.encode(encoding)).errors] == [name]


@pytest.fixture
def chatter(monkeypatch):
    for limit in ("_FIRST_BLOCKS", "_LAST_BLOCKS", "_ERROR_BLOCKS"):
        monkeypatch.setattr(abridge, limit, 2)
    monkeypatch.setattr(abridge, "_MOST_LINES", 20)
    monkeypatch.setattr(saved, "_SAMPLE_BYTES", 100)
    return f"[V] [TRT] Tactic: 0x01 of Error_map{' ' * 1000}.\n" * 100


@pytest.mark.parametrize("line", ["Killed", "Unsupported ONNX data type: UINT8 (2)", "[E] K exceeds the maximum value"])
def test_a_long_log_keeps_a_lone_error_among_many_warnings(line, chatter):
    noise = chatter + "[W] Missing scale and zero-point for tensor 1\n" * 50 + chatter

    explanation = explain(f"{noise}{line}\n{noise}")

    assert explanation.abridged
    assert [(error.line, error.message) for error in explanation.errors] == [(251, line.removeprefix("[E] "))]


def test_a_long_log_counts_its_runs(chatter):
    banner = "&&&& {} TensorRT.trtexec # trtexec\n".format
    good = banner("RUNNING") + chatter + banner("PASSED")

    explanation = explain(good * 4 + banner("RUNNING") + f"[E] {REASON}\n" + banner("FAILED") + good * 4)

    assert (explanation.run_number, explanation.run_count, explanation.run.passed) == (5, 9, False)

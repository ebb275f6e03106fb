"""--test-data and --engine-output, with ONNX Runtime behind a stand-in for trtexec's flags and formats."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

from onnxfix.cli.main import main
from onnxfix.runtime.session import Session
from onnxfix.verify.engine import _matched_detections
from onnxfix.verify.engine_formats import read_outputs
from tests.helpers import parse

MODEL = """(float[N,3,H] x, int64[N] ids) => (float[N,3,H] y, int64[N] next) {
    y = Tanh(x)
    next = Add(ids, ids)
}"""


@pytest.fixture
def repaired(tmp_path, monkeypatch):
    """Repairs a model with --test-data, and gives the words of the three commands."""
    monkeypatch.chdir(tmp_path)

    def repair(*flags, model=MODEL, target="8.2"):
        onnx.save(parse(model), "m.onnx")
        words = ["repair", "m.onnx", "-o", "out.onnx", "--target", target, "--test-data", "data", "--report", "r.json"]
        assert main([*words, "--no-verify", *flags]) == 0
        report = json.loads(Path("r.json").read_text())
        return [shlex.split(line) for line in (report["trtexec"], *report["test_commands"])]

    return repair


def exported(outputs):
    entries = (
        f'{{ "name" : "{name}"\n  , "dimensions" : "{"x".join(map(str, array.shape))}"\n'
        f'  , "values" : [ {", ".join(f"{value:g}" for value in array.ravel().tolist())} ]\n  }}\n'
        for name, array in outputs.items()
    )
    return "[\n  " + ", ".join(entries) + "]\n"


def trtexec(words, int_type=np.int32, spoil=lambda outputs: outputs):
    flags = dict(word.removeprefix("--").split("=", 1) for word in words[1:])
    shapes, files = (dict(pair.rsplit(":", 1) for pair in flags[name].split(",")) for name in ("shapes", "loadInputs"))
    model, feed = onnx.load("out.onnx"), {}
    for port in model.graph.input:
        dtype = onnx.helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
        dims = list(map(int, (shapes.get(port.name) or shapes[f"'{port.name}'"]).split("x")))
        feed[port.name] = (
            np.fromfile(files[port.name], int_type if dtype == np.int64 else dtype).reshape(dims).astype(dtype)
        )
    with Session(model) as session:
        Path(flags["exportOutput"]).write_text(exported(spoil(session.run(feed))))


@pytest.mark.parametrize(("target", "int_type"), [("8.2", np.int32), ("10.3", np.int64)])
def test_the_printed_commands_find_a_right_engine_right(repaired, target, int_type, capsys):
    build, run, verify = repaired("--rename", "x=image:0", target=target)

    trtexec(run, int_type)

    assert run[1] == build[2].replace("save", "load")
    assert main(verify[1:]) == 0
    assert "same outputs from the FP32 engine" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("spoil", "flags", "code", "words"),
    [
        (lambda out: out | {"y": out["y"] * 1.01}, [], 3, "--precision fp16"),
        (lambda out: out | {"y": out["y"] * 1.01}, ["--precision", "fp16"], 0, "FP16 engine"),
        (lambda out: out | {"y": out["y"] * np.nan}, ["--precision", "int8"], 3, "NaN"),
        (lambda out: out | {"y": out["y"].transpose(0, 2, 1)}, [], 3, "shape"),
        (lambda out: out | {"next": out["next"] + 1}, [], 3, "integers"),
        (lambda out: {"y": out["y"]}, [], 2, "no output 'next'"),
    ],
)
def test_a_wrong_engine_is_found_wrong(repaired, spoil, flags, code, words, capsys):
    _, run, verify = repaired()
    trtexec(run, spoil=spoil)

    assert main([*verify[1:], *flags]) == code
    assert words in "".join(capsys.readouterr())


def test_an_export_is_judged_only_whole_and_with_its_own_model(repaired, capsys):
    _, run, verify = repaired()
    trtexec(run)
    export = Path(verify[-1])
    Path("moved.json").write_bytes(export.read_text().encode("utf-16"))
    export.write_bytes(export.read_bytes()[:-20])
    onnx.save(parse("(float[1] x) => (float[1] y) { y = Relu(x) }"), "other.onnx")

    assert main(["verify", "m.onnx", "--engine-output", "moved.json"]) == 0
    assert main(verify[1:]) == main(["verify", "other.onnx", "--engine-output", "moved.json"]) == 2
    first, second = capsys.readouterr().err.splitlines()
    assert "cut short" in first
    assert "another file" in second


@pytest.mark.parametrize(("target", "name"), [("7.0", "'x:0'"), ("8.2", "x:0")])
def test_a_colon_in_a_name_is_quoted_only_for_the_release_that_needs_it(repaired, target, name):
    _, run, _ = repaired("--rename", "x=x:0", model="(float[2] x) => (float[2] y) { y = Relu(x) }", target=target)

    assert f"--loadInputs={name}:{Path('data/input-0.raw')}" in run


def test_a_size_input_is_built_for_the_values_that_it_is_tested_with(repaired):
    build, run, _ = repaired(model="(float[1,1] x, int64[2] size) => (float[?,?] y) { y = Expand(x, size) }")

    values = "x".join(map(str, np.fromfile("data/input-1.raw", np.int32)))
    assert f"--optShapes=size:{values}" in build
    assert f"--shapes=size:{values}" in run


def test_what_trtexec_prints_that_is_no_json():
    entry = b'{ "name" : "%s"\r\n  , "dimensions" : "%s"\r\n  , "values" : [ %s ]\r\n  }\r\n'
    parts = [
        (b'a"\\b', b"3", b"-nan(ind), inf, 1e+06"),
        (b"u", b"1x4", b"\0, ,, ], \xff"),
        (b"s", b"", b"7"),
        (b"e", b"0x4", b""),
    ]

    outputs = read_outputs(b"[\r\n  " + b", ".join(entry % part for part in parts) + b"]\r\n", "it", "")

    np.testing.assert_equal(
        outputs, {'a"\\b': [np.nan, np.inf, 1e6], "u": [[0, 44, 93, 255]], "s": 7, "e": np.empty((0, 4))}
    )


def test_detections_may_come_in_another_order_and_with_anything_after_them():
    boxes = np.arange(12.0).reshape(1, 3, 4)
    expected = {"num_detections": np.array([[2]]), "detection_boxes": boxes, "detection_classes": np.array([[5, 5, 0]])}
    actual = expected | {"detection_boxes": boxes[:, [1, 0, 0]], "detection_classes": np.array([[5, 5, -1]])}

    np.testing.assert_equal(*_matched_detections(expected, actual))


def test_polygraphy_reads_the_data_and_its_own_results_are_judged(repaired):
    pytest.importorskip("polygraphy")
    repaired()
    data = ["--load-inputs", "data/polygraphy-inputs.json", "--load-outputs", "data/polygraphy-outputs.json"]
    command = [sys.executable, "-c", "from polygraphy.tools import main; raise SystemExit(main())", "run", "out.onnx"]

    done = subprocess.run([*command, "--onnxrt", *data, "--save-outputs", "got.json"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout
    assert "original" in done.stdout
    assert main(["verify", "out.onnx", "--engine-output", "got.json"]) == 0
    assert main(["verify", "out.onnx", "--engine-output", "data/polygraphy-outputs.json"]) == 2

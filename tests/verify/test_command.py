import json

import numpy as np
import pytest

from onnxfix.cli.main import main

TEMPLATE = "(float[N, 4] x) => (float[N, 4] y) {{ y = {}(x) }}"


@pytest.mark.parametrize(
    ("first", "second", "code", "words"),
    [
        ("Sin", "Sin", 0, "same outputs"),
        ("Sin", "Cos", 3, "different:"),
        ("Mystery", "Mystery", 1, "could not be checked"),
    ],
)
def test_each_verdict_has_its_exit_code(save, capsys, first, second, code, words):
    paths = [str(save(TEMPLATE.format(op), name)) for op, name in ((first, "a.onnx"), (second, "b.onnx"))]
    assert main(["verify", *paths]) == code
    assert capsys.readouterr().out.startswith(words)


def test_json_samples_and_tolerance(save, capsys, tmp_path):
    paths = [str(save(TEMPLATE.format(op), f"{op}.onnx")) for op in ("Sigmoid", "HardSigmoid")]
    np.save(tmp_path / "x.npy", np.ones((5, 4)))

    assert main(["verify", *paths, "--json", "--tolerance", "0.2", "--sample", str(tmp_path / "x.npy")]) == 0

    report = json.loads(capsys.readouterr().out)
    assert (report["verdict"], report["runs"][0]) == ("same", {"shapes": {"x": [5, 4]}, "seed": None, "sample": 1})


def test_a_changed_type_must_be_declared(save, capsys):
    wide, narrow = (
        str(save(f"({t}[N] x) => (float[N] y) {{ y = Cast<to=1>(x) }}", f"{t}.onnx")) for t in ("int64", "int32")
    )
    assert [main(["verify", wide, narrow, *flags]) for flags in ([], ["--retyped", "x"])] == [3, 0]


def test_a_file_that_is_no_model_exits_2(save, tmp_path, capsys):
    (tmp_path / "page.onnx").write_text("<!DOCTYPE html><html></html>")
    assert main(["verify", str(save(TEMPLATE.format("Sin"))), str(tmp_path / "page.onnx")]) == 2
    assert "page.onnx" in capsys.readouterr().err

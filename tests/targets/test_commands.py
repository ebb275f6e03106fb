import importlib.util
import json
import subprocess
import sys

import onnx
import pytest

from onnxfix.cli.main import main
from tests.helpers import FIRE_MODEL, ROOT, parse

FIRE = str(FIRE_MODEL)


def case(name):
    return str(ROOT / "models" / "cases" / f"{name}.onnx")


@pytest.fixture
def onnxfix(capsys):
    def run(*arguments):
        code = main(list(map(str, arguments)))
        return code, *capsys.readouterr()

    return run


def test_a_target_gets_the_findings_whose_verdict_it_is_and_the_next_command(onnxfix):
    code, out, err = onnxfix("check", FIRE, "--target", "jetpack-4.6")

    assert (code, err) == (1, "")
    assert "upsample-scales-not-constant [8.0]: the parser refuses it" in out
    assert "Verdict of onnxfix's rules:\n    8.0  does not parse (2 parser errors)" in out
    assert out.rstrip().endswith("--target jetpack-4.6")


def test_without_a_target_each_version_gets_a_line_and_the_newest_decides(onnxfix):
    code, out, _ = onnxfix("check", FIRE)

    lines = [line.split(maxsplit=1) for line in out.partition("rules:\n")[2].partition("\n\n")[0].splitlines()]
    assert code == 0
    assert [name for name, _ in lines] == [*"7.0 7.1 7.2 8.0 8.2 8.4 8.5 8.6".split(), "10.x", "11.x", "rtx"]  # noqa: SIM905
    assert [verdict == "ok" for _, verdict in lines] == [False] * 5 + [True] * 6


def test_json_is_a_line_a_model_and_parses_is_the_parsers_verdict_alone(onnxfix):
    models = [FIRE, case("opset18-reduce-axes")]

    code, out, _ = onnxfix("check", *models, "--target", "8.2", "--json")

    fire, reduce = map(json.loads, out.splitlines())
    assert code == 1
    assert (fire["model"], fire["target"], fire["parses"]) == (FIRE, "8.2", False)
    assert (reduce["parses"], reduce["versions"]) == (True, {"8.2": {"parses": True, "ok": False}})
    assert reduce["findings"][0]["severity"] == "wrong-result"


def test_json_without_a_target_refers_to_the_newest(onnxfix):
    line = json.loads(onnxfix("check", FIRE, "--json")[1])

    assert (line["target"], line["parses"], line["versions"]["7.0"]["parses"]) == ("11.5", True, False)


def test_an_unreadable_model_does_not_stop_the_others(onnxfix, tmp_path):
    (empty := tmp_path / "empty.onnx").touch()

    code, out, err = onnxfix("check", empty, tmp_path / "absent.onnx", FIRE, "--target", "7.0", "--json")

    lines = list(map(json.loads, out.splitlines()))
    assert code == 2
    assert ["error" in line for line in lines] == [True, True, False]
    assert len(err.splitlines()) == 2


@pytest.mark.parametrize(
    ("model", "severity", "expected"),
    [
        ("opset18-reduce-axes", "parser", 0),
        ("opset18-reduce-axes", "builder", 0),
        ("opset18-reduce-axes", "wrong-result", 1),
        ("int64-ids", "wrong-result", 0),
        ("int64-ids", "note", 1),
        ("gelu", "never", 0),
    ],
)
def test_fail_on(onnxfix, model, severity, expected):
    assert onnxfix("check", case(model), "--target", "8.4", "--fail-on", severity)[0] == expected


def test_ignore_and_plugin(onnxfix):
    assert onnxfix("check", case("gelu"), "--target", "8.6", "--plugin", "Gelu")[0] == 0
    assert onnxfix("check", case("gelu"), "--target", "8.6", "--ignore", "unsupported-operator")[0] == 0
    assert onnxfix("check", case("gelu"), "--ignore", "nonsense")[:2] == (2, "")


def test_repeated_findings_are_shortened_unless_all_are_asked_for(onnxfix):
    short, full = (onnxfix("check", case("net-vit"), "--target", "8.5", *flag)[1] for flag in ([], ["--all"]))

    assert "more (Gelu, LayerNormalization); --all lists them" in short
    assert full.count("is an operator that only the parsers of") == 10


def test_names_from_the_model_cannot_steer_the_terminal(onnxfix, tmp_path):
    model = parse("(float[2] x) => (float[2] y) { a = Relu(x) b = Relu(a) c = Relu(b) y = Relu(c) }")
    for node in model.graph.node:
        node.op_type, node.name = "Op\x1b[2J", f"/\x1b]0;title\x07/{node.output[0]}\nok"
    onnx.save(model, path := tmp_path / "\x1b[31m.onnx")

    code, out, _ = onnxfix("check", path)

    assert code == 1
    assert out.replace("\n", "").isprintable()


@pytest.mark.skipif(importlib.util.find_spec("tensorrt_rtx") is None, reason="needs tensorrt_rtx")
def test_both_verdicts_are_shown_and_attributed(onnxfix):
    code, out, _ = onnxfix("check", case("col2im-fold"), "--target", "rtx", "--with-tensorrt")

    ours, _, theirs = out.partition("Verdict of the installed tensorrt_rtx")
    assert code == 1
    assert "Verdict of onnxfix's rules:\n    rtx  does not parse" in ours
    assert "does not parse" in theirs and "Col2Im" in theirs


def test_targets_lists_and_resolves(onnxfix):
    listing = onnxfix("targets")[1]

    assert all(f"\n{name} " in listing for name in ["6.0", "8.2", "10.16", "rtx", "jetpack-4.6", "ngc-24.08"])
    assert onnxfix("targets", "jetpack-5", "10")[1] == "jetpack-5: 8.4-8.5\n10: 10.x\n"
    assert json.loads(onnxfix("targets", "--json")[1])["targets"][1] == {"name": "7.0", "best_opsets": [10, 9]}


def test_targets_loads_no_onnx():
    script = "import sys; from onnxfix.cli.main import main; main(['targets']); sys.exit('onnx' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True).returncode == 0

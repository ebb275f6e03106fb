import json
import shlex
import subprocess
import sys

import onnx
import pytest

from onnxfix.cli.main import main
from tests.helpers import FIRE_MODEL, ROOT, parse

CASES = ROOT / "models" / "cases"


def loaded_by(*args):
    script = "import sys\nfrom onnxfix.cli.main import main\ntry: main()\nfinally: print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", script, *map(str, args)], capture_output=True, text=True, cwd=ROOT)
    return set(done.stderr.split())


def test_the_summary_says_what_was_wrong_what_was_done_and_what_to_run(tmp_path, capsys):
    output, report = tmp_path / "fixed é 模型.onnx", tmp_path / "report.json"

    assert main(["repair", str(FIRE_MODEL), "-o", str(output), "--report", str(report)]) == 0

    lines = capsys.readouterr().out.splitlines()
    sections = {line[:10].strip(): line[10:] for line in lines if line[0] != " "}
    assert "Upsample__962" in sections["Found"]
    assert sections["Verified"].startswith("same")
    assert "onnxfix's rules" in sections["Result"]
    assert f"--onnx={output}" in shlex.split(sections["Next"])
    assert "--optShapes=input_6:" in sections["Next"]
    assert len(lines) <= 12
    assert sorted(tmp_path.iterdir()) == sorted([output, report])
    stored = json.loads(report.read_text())
    assert (stored["format"], stored["ok"], stored["after"]["findings"]) == (1, True, [])


def test_errors_that_remain_give_exit_1_the_best_effort_and_a_way_out(tmp_path, capsys):
    command = ["repair", str(CASES / "nonzero-select.onnx"), "-o", str(tmp_path / "out.onnx")]

    assert main([*command, "--target", "8.4"]) == 1

    assert "use TensorRT 8.5: --target 8.5" in capsys.readouterr().out
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_without_a_target_the_newest_decides_and_the_others_get_a_warning(tmp_path, capsys):
    assert main(["repair", str(CASES / "nonzero-select.onnx"), "-o", str(tmp_path / "out.onnx")]) == 0

    assert "warning: errors remain for TensorRT 7.0-8.4" in capsys.readouterr().out


def test_a_changed_interface_is_the_first_thing_said(tmp_path, capsys):
    assert main(["repair", str(CASES / "uint8-input.onnx"), "-o", str(tmp_path / "out.onnx"), "--target", "7.0"]) == 0

    assert capsys.readouterr().out.startswith("Interface input 'x' is now float")


def test_names_cannot_steer_the_terminal(tmp_path, capsys):
    model = parse("(float[N] x) => (int64[1, ?] y) { y = NonZero(x) }")
    model.graph.node[0].name = "a\x1b[2J\nResult    fine\u202e"
    model.graph.input[0].name = model.graph.node[0].input[0] = "$(x)\x07"
    onnx.save(model, tmp_path / "in.onnx")

    main(["repair", str(tmp_path / "in.onnx"), "-o", str(tmp_path / "out.onnx")])

    lines = capsys.readouterr().out.split("\n")
    assert all(line.isprintable() for line in lines)
    assert sum(line.startswith("Result") for line in lines) == 1


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--target", "jetpak-4.6"], "jetpack-4.6"),
        (["--report", "report.txt"], ".json or .html"),
        (["--bogus"], "onnxfix repair --help"),
        (["--opset", "x"], "--opset"),
        (["--only", "fold-shape"], "fold-shapes"),
        (["--allow", "nonsense"], "nonsense"),
    ],
)
def test_bad_usage_gets_one_line_and_exit_2(flags, message, tmp_path, capsys):
    assert main(["repair", str(FIRE_MODEL), "-o", str(tmp_path / "out.onnx"), *flags]) == 2

    printed = capsys.readouterr()
    assert message in printed.err
    assert (printed.out, printed.err.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])


def test_passes_lists_what_only_and_skip_take(capsys):
    assert main(["passes", "--verbose"]) == 0

    names = [line.split()[0] for line in capsys.readouterr().out.splitlines()]
    assert {"fold-shapes", "fold-upsample-scales", "cancel-transposes", "narrow-int64"} <= set(names)


@pytest.mark.parametrize("command", [[], ["repair"], ["check"], ["calib"], ["convert"], ["explain"], ["verify"]])
def test_help_loads_no_onnx(command):
    loaded = loaded_by(*command, "--help")

    assert "onnxfix.cli.main" in loaded
    assert loaded.isdisjoint({"onnx", "numpy"})


def test_a_repair_loads_neither_sympy_nor_the_runtime_into_its_own_process(tmp_path):
    loaded = loaded_by("repair", FIRE_MODEL, "-o", tmp_path / "out.onnx", "--target", "7.0")

    assert "onnx_ir" in loaded
    assert loaded.isdisjoint({"sympy.core", "onnxruntime", "pydantic", "rich"})


def test_a_repair_that_lowers_nothing_loads_no_lowerings(tmp_path):
    def lowerings(model):
        loaded = loaded_by("repair", model, "-o", tmp_path / "out.onnx", "--target", "7.0", "--no-verify")
        return {name for name in loaded if name.endswith((".lowerings", ".scatter", ".float_sizes"))}

    assert lowerings(FIRE_MODEL) == set()
    assert len(lowerings(CASES / "round-half-even.onnx")) == 4


def test_sympy_still_works_once_it_is_asked_for():
    script = "import onnxfix.cli.startup as s; s.tune_process(); import onnx_ir; print(onnx_ir.SymbolicDim('n') * 2)"

    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).strip() == "2*n"


def test_a_model_sent_to_standard_output_is_not_followed_by_the_summary():
    command = [sys.executable, "-m", "onnxfix", "repair", FIRE_MODEL, "-o", "/dev/stdout", "--no-verify"]

    done = subprocess.run(command, capture_output=True, cwd=ROOT, check=True)

    onnx.checker.check_model(onnx.load_from_string(done.stdout))
    assert b"Result" in done.stderr


def test_the_lowerings_are_loaded_only_for_a_model_that_needs_them(tmp_path):
    def loads_them(model):
        modules = loaded_by("repair", model, "-o", tmp_path / "out.onnx", "--target", "7.0", "--no-verify")
        return "onnxfix.passes.lower.spatial" in modules

    assert loads_them(CASES / "round-half-even.onnx") and not loads_them(FIRE_MODEL)

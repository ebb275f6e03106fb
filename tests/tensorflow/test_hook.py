"""The hook around a stand-in for tf2onnx, with the real onnxfix command behind it."""

import ast
import importlib.util
import sys
import types
from pathlib import Path

import onnx
import pytest

from onnxfix import hook
from onnxfix.cli import convert_child
from onnxfix.cli.main import main
from tests.helpers import FIRE_MODEL, op_types, parse
from tests.io.models import canonical, one_weight, point_at

FAST = {"verify": False, "quiet": True}


class Storage:
    def __init__(self):
        self.name_to_tensor_data = {}


@pytest.fixture
def tf2onnx(monkeypatch):
    def from_keras(model, opset=None, output_path=None):
        if output_path:
            onnx.save(model, output_path)
        return model, None

    package, convert = types.ModuleType("tf2onnx"), types.ModuleType("tf2onnx.convert")
    package.version, package.convert, convert.from_keras = "1.9.1", convert, from_keras
    convert.main = lambda: onnx.save(onnx.load(FIRE_MODEL), sys.argv[-1])
    monkeypatch.setitem(sys.modules, "tf2onnx.convert", convert)
    return package


@pytest.fixture
def copied_hook(tmp_path, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["convert", "--print-hook"])
    assert stopped.value.code == 0
    (tmp_path / "onnxfix_hook.py").write_text(capsys.readouterr().out)
    spec = importlib.util.spec_from_file_location("onnxfix_hook", tmp_path / "onnxfix_hook.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("module", [hook, convert_child])
def test_what_runs_beside_tensorflow_is_python_3_6(module):
    tree = ast.parse(Path(module.__file__).read_text(), feature_version=(3, 6))

    imported = {alias.name for node in tree.body if isinstance(node, ast.Import) for alias in node.names}
    imported |= {node.module for node in tree.body if isinstance(node, ast.ImportFrom)}
    assert imported <= sys.stdlib_module_names - {"__future__", "dataclasses"}


def test_what_is_returned_and_what_is_written_are_both_repaired(tf2onnx, tmp_path, capsys):
    original, plain = onnx.load(FIRE_MODEL), tf2onnx.convert.from_keras

    wrapped = hook.wrap(hook.wrap(tf2onnx), target="7.0")
    model, storage = wrapped.convert.from_keras(original, 9, tmp_path / "new folder" / "火.onnx")

    assert "Shape" not in op_types(model)
    assert (model, storage) == (onnx.load(tmp_path / "new folder" / "火.onnx"), None)
    assert original == onnx.load(FIRE_MODEL)
    assert (tf2onnx.convert.from_keras, wrapped.version) == (plain, "1.9.1")
    assert "trtexec" in capsys.readouterr().err


def test_the_command_line_is_repaired_too(tf2onnx, tmp_path, monkeypatch, capsys):
    argv = ["tf2onnx", f"--output={tmp_path / 'm.onnx'}", "--opset", "9"]
    monkeypatch.setattr(sys, "argv", argv)

    hook.wrap(tf2onnx.convert, **FAST).main()

    assert "Shape" not in op_types(onnx.load(tmp_path / "m.onnx"))
    assert sys.argv is argv
    assert capsys.readouterr() == ("", "")


def test_a_large_model_comes_back_with_its_weights():
    model, storage = one_weight(), Storage()
    storage.name_to_tensor_data["w_0"] = point_at(model.graph.initializer[0], "w_0")

    repaired, left = hook.repair((model, storage), **FAST)

    assert canonical(repaired).graph.initializer == canonical(one_weight()).graph.initializer
    assert left.name_to_tensor_data == {}


def test_a_failure_raises_and_leaves_the_old_output(tf2onnx, tmp_path):
    (tmp_path / "m.onnx").write_bytes(b"old")
    broken = parse("(float[1] x) => (float[1] y) { y = Add(x, y) }")

    with pytest.raises(hook.RepairError, match="cycle"):
        hook.wrap(tf2onnx.convert.from_keras)(broken, output_path=tmp_path / "m.onnx")
    assert (tmp_path / "m.onnx").read_bytes() == b"old"


def test_what_cannot_be_repaired_is_a_warning():
    model = parse("(float[2] x) => (int64[1, ?] y) { y = NonZero(x) }")

    with pytest.warns(hook.RepairWarning, match="NonZero"):
        assert "NonZero" in op_types(hook.repair(model, target=["7.0", "8.2"], **FAST))


def test_a_copy_runs_another_environments_onnxfix_without_this_ones_packages(copied_hook, tmp_path, monkeypatch):
    (tmp_path / "onnx.py").write_text("raise SystemExit('the old onnx')")
    (tmp_path / "m.onnx").write_bytes(FIRE_MODEL.read_bytes())
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    result = copied_hook.repair(tmp_path / "m.onnx", command=[sys.executable, "-m", "onnxfix"], **FAST)

    assert result == tmp_path / "m.onnx"
    assert "Shape" not in op_types(onnx.load(result))


def test_a_copy_says_when_onnxfix_is_missing_or_does_not_start(copied_hook, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("ONNXFIX_COMMAND", raising=False)
    (tmp_path / "m.onnx").write_bytes(b"old")

    with pytest.raises(copied_hook.RepairError, match="ONNXFIX_COMMAND"):
        copied_hook.repair(one_weight())
    with pytest.raises(copied_hook.RepairError, match="No module named"):
        copied_hook.repair(one_weight(), tmp_path / "m.onnx", [sys.executable, "-m", "onnxfix.nothing"])
    monkeypatch.setenv("ONNXFIX_COMMAND", str(tmp_path / "gone"))
    with pytest.raises(copied_hook.RepairError, match=r"Cannot run .*gone"):
        copied_hook.repair(one_weight())

"""The `onnxfix` command as a process: short of disk or memory, interrupted, and given a very large model."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnxfix.cli.main import main
from onnxfix.io import checker_error, from_proto, limits, read_model, wire, write_model
from tests.helpers import FIRE_MODEL, LONG, assert_equivalent, op_types, parse
from tests.io.models import one_weight, save, save_external
from tests.io.test_refusals import field, nested

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's resource limits and signals")

COMMAND = "import os, resource, signal, sys\nfrom onnxfix.cli.main import main\n{prelude}\nsys.exit(main())"
# The signal comes between the first large tensor and the second.
SIGNAL_WHILE_WRITING = """
from onnxfix.io import writer
write = writer._write_tensor
signal.signal(signal.SIGINT, signal.default_int_handler)
writer._write_tensor = lambda *args: (write(*args), os.kill(os.getpid(), {number}))
"""
REPORT_PEAK = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read(), file=sys.stderr))"


def onnxfix(*words, prelude=""):
    command = [sys.executable, "-c", COMMAND.format(prelude=prelude), *map(str, words)]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert "Traceback" not in done.stderr
    return done


@pytest.fixture
def fire(tmp_path):
    return shutil.copy(FIRE_MODEL, tmp_path / "fire.onnx")


def test_running_out_of_room_leaves_the_input_that_was_to_be_replaced(fire):
    done = onnxfix("repair", fire, "-o", fire, prelude="resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))")

    assert done.returncode == 2
    assert "Cannot write" in done.stderr
    assert os.listdir(fire.parent) == ["fire.onnx"]
    assert fire.read_bytes() == FIRE_MODEL.read_bytes()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_while_writing_leaves_the_input_that_was_to_be_replaced(fire, name):
    number = getattr(signal, name)

    done = onnxfix("repair", fire, "-o", fire, prelude=SIGNAL_WHILE_WRITING.format(number=int(number)))

    assert done.returncode in (-number, 128 + number)
    assert fire.read_bytes() == FIRE_MODEL.read_bytes()
    if name != "SIGKILL":
        assert os.listdir(fire.parent) == ["fire.onnx"]


def test_the_output_may_be_the_input_under_any_name(tmp_path, monkeypatch):
    path = tmp_path / "мои модели" / "火 (1) 'é'.onnx"
    path.parent.mkdir()
    onnx.save(onnx.load(FIRE_MODEL), path, save_as_external_data=True, location="вес.bin")
    data = path.with_name("вес.bin").read_bytes()
    monkeypatch.chdir(path.parent)

    assert main(["repair", path.name, "-o", str(path), "--report", "отчёт 1.json"]) == 0

    repaired = onnx.load(path, load_external_data=False)
    assert "Shape" not in op_types(repaired)
    assert_equivalent(onnx.load(FIRE_MODEL), repaired, feeds=[{"input_6": np.ones((1, 32, 64, 3))}])
    assert path.with_name("вес.bin").read_bytes() == data
    assert sorted(os.listdir()) == sorted([path.name, "вес.bin", "отчёт 1.json"])


def test_the_output_may_not_be_the_inputs_weights(tmp_path, capsys):
    path = save_external(one_weight(), tmp_path / "m.onnx")
    data = (tmp_path / "weights.bin").read_bytes()

    assert main(["repair", str(path), "-o", str(tmp_path / "weights.bin")]) == 2

    assert "weights" in capsys.readouterr().err
    assert (tmp_path / "weights.bin").read_bytes() == data


def test_metadata_doc_strings_and_unknown_operators_come_through_a_repair(tmp_path):
    model = parse(
        '(float[N, 2] x) => (float[N, 2] y) { i = Identity(x)  h = acme.Mystery<s = "q">(i, w)  y = Relu(h) }',
        domains={"acme": 3},
        weights={"w": np.ones(2000, np.float32)},
    )
    model.ir_version, model.model_version, model.producer_name = 10, 4, "acme"

    def parts(model):
        graph = model.graph
        return [model, graph, *graph.node[-2:], *graph.input, *graph.output, *graph.initializer]

    for index, part in enumerate(parts(model)):
        part.doc_string = f"火 {index}"
        part.metadata_props.add(key="index", value=str(index))

    main(["repair", str(save(model, tmp_path / "in.onnx")), "-o", str(tmp_path / "out.onnx")])

    result = onnx.load(tmp_path / "out.onnx")
    assert op_types(result) == ["Mystery", "Relu"]
    assert result.graph.node[0].attribute == model.graph.node[1].attribute
    assert (result.model_version, result.producer_name) == (4, "acme")
    for after, before in zip(parts(result), parts(model), strict=True):
        assert (after.doc_string, after.metadata_props) == (before.doc_string, before.metadata_props)


def model_around(graph):
    return b"\x08\x07" + field(7, graph) + field(8, b"\x10\x0d")


def huge_doc_string(path):
    size = limits.MAX_STRUCTURE_BYTES + 1
    path.write_bytes(b"\x08\x07" + wire.header(6, size))
    os.truncate(path, path.stat().st_size + size)


def huge_claim(path):
    model = one_weight()
    model.graph.initializer[0].dims[0] = 10**11
    save(model, path)


TOO_MUCH = {
    "nested more than": lambda path: path.write_bytes(nested(3000)),
    "besides its raw weights": huge_doc_string,
    "need 400,000,000,000": huge_claim,
    "1,000,000 nodes": lambda path: path.write_bytes(model_around(field(1, b"") * 30_000_000)),
    "more memory than": lambda path: path.write_bytes(model_around(field(1, field(5, b"") * 2000) * 5000)),
}


@pytest.mark.parametrize("message", list(TOO_MUCH)[: None if LONG else 3])
def test_too_much_is_refused_under_a_memory_cap(tmp_path, message):
    TOO_MUCH[message](tmp_path / "m.onnx")
    cap = "resource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))"

    done = onnxfix("repair", tmp_path / "m.onnx", "-o", tmp_path / "out.onnx", prelude=cap)

    assert done.returncode == 2
    assert message in done.stderr
    assert os.listdir(tmp_path) == ["m.onnx"]


def write_model_over_2_gib(path, layers=36, width=4096):
    """Matrix products, and a HardSwish that TensorRT 8.2 lacks."""
    steps = "  ".join(f"h{n + 1} = MatMul(h{n}, w{n})" for n in range(layers))
    inputs = ", ".join(f"float[{width}, {width}] w{n}" for n in range(layers))
    text = f"(float[N, {width}] h0, {inputs}) => (float[N, {width}] y) {{ {steps}  y = HardSwish(h{layers}) }}"
    model = from_proto(parse(text, opset=14))
    for seed in range(layers):

        def draw(seed=seed):
            uniform = np.random.default_rng(seed).random((width, width), np.float32)
            return ir.Tensor((uniform - np.float32(0.5)) * np.float32((12 / width) ** 0.5))

        weight = model.graph.inputs.pop()
        weight.const_value = ir.LazyTensor(draw, weight.dtype, weight.shape)
        model.graph.register_initializer(weight)
    write_model(model, path)


@pytest.mark.skipif(not LONG, reason="writes 7 GB; set ONNXFIX_LONG_TESTS")
def test_a_model_over_2_gib_is_repaired_in_little_memory_and_verified(tmp_path):
    source, result = tmp_path / "large.onnx", tmp_path / "fixed.onnx"
    try:
        write_model_over_2_gib(source)
        assert (tmp_path / "large.onnx.data").stat().st_size > 2**31

        unverified = onnxfix("repair", source, "-o", result, "--target", "8.2", "--no-verify", prelude=REPORT_PEAK)
        assert unverified.returncode == 0
        assert int(unverified.stderr.partition("VmHWM:")[2].split()[0]) < 500 * 1024
        assert "HardSwish" not in [node.op_type for node in read_model(result).graph]
        assert checker_error(result) is None
        onnx.checker.check_model(result)

        in_place = onnxfix("repair", source, "-o", source, "--target", "8.2", "--report", tmp_path / "report.json")
        assert in_place.returncode == 0
        assert '"verdict": "same"' in (tmp_path / "report.json").read_text()
    finally:
        shutil.rmtree(tmp_path)

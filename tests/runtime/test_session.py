import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest

from onnxfix.runtime import RuntimeFailure, process
from onnxfix.runtime.session import Session, evaluate
from tests.helpers import FIRE_MODEL, ROOT, parse, random_floats, run

CHAIN = "(float[N] x) => (float[N] y) { t = Neg(x)\n y = Relu(t) }"
X = np.array([-1, 2], np.float32)
ENDLESS = """(int64 n, float[1] x) => (float[1] y) {
    y = Loop(n, , x) <body = step (int64 i, bool c, float[1] v) => (bool d, float[1] w) { d = Identity(c)
                                                                                          w = Sin(v) }> }"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc or needs Linux's memory limit")


def pid_of(session):
    return session._child._process.pid


def test_inner_tensors_come_back_and_the_proto_is_untouched():
    model = parse(CHAIN)
    before = model.SerializeToString()

    with Session(model, extra_outputs=["t", "y"]) as session:
        assert {name: value.tolist() for name, value in session.run({"x": X}).items()} == {"y": [1, 0], "t": [1, -2]}
        assert list(session.run({"x": X}, ["t"])) == ["t"]
    assert model.SerializeToString() == before


def test_a_file_gives_what_onnx_runtime_gives_for_the_loaded_model():
    feed = {"input_6": random_floats(1, 32, 64, 3)}
    with Session(FIRE_MODEL) as session:
        actual = session.run(feed)
    for name, expected in run(onnx.load(FIRE_MODEL), feed).items():
        np.testing.assert_allclose(actual[name], expected, atol=1e-5 * np.abs(expected).max())


def test_sessions_in_turn_share_a_child_and_sessions_side_by_side_do_not():
    with Session(parse(CHAIN)) as first:
        pid = pid_of(first)
    with Session(parse(CHAIN)) as second, Session(parse("(float[N] x) => (float[N] y) { y = Abs(x) }")) as third:
        assert pid_of(second) == pid != pid_of(third)
        assert (second.run({"x": X})["y"].tolist(), third.run({"x": X})["y"].tolist()) == ([1, 0], [1, 2])


def test_the_optimiser_is_off_so_stale_shapes_are_not_trusted():
    model = parse("(float[N, 2] x) => (int64[2] y) <float[4, 2] t> { t = Relu(x)\n y = Shape(t) }")
    with Session(model) as session:
        assert session.run({"x": random_floats(1, 2)})["y"].tolist() == [1, 2]


def test_types_that_numpy_lacks_travel_both_ways():
    model = parse("(bfloat16[2] x) => (float[2] y, bfloat16[2] z) { y = Cast<to=1>(x)\n z = Cast<to=16>(y) }")
    with Session(model) as session:
        outputs = session.run({"x": X.astype(ml_dtypes.bfloat16)})
    assert outputs["y"].tolist() == [-1, 2]
    assert outputs["z"].dtype == ml_dtypes.bfloat16 and outputs["z"].astype(np.float32).tolist() == [-1, 2]


def test_evaluate_runs_a_model_without_inputs():
    assert evaluate(parse("() => (float[2] y) { y = Neg(w) }", weights={"w": X}))["y"].tolist() == [1, -2]


def test_a_refusal_and_a_failed_run_are_one_line_messages():
    with pytest.raises(RuntimeFailure, match=r"refuses the model.*Digamma") as refusal:
        Session(parse("(float[N] x) => (float[N] y) { y = Digamma(x) }"))
    model = parse("(float[N] x, float[M] w) => (float[N] y) { y = Add(x, w) }")
    with Session(model) as session, pytest.raises(RuntimeFailure, match="broadcast") as failure:
        session.run({"x": X, "w": random_floats(3)})

    assert (refusal.value.kind, failure.value.kind) == ("refused", "failed")
    assert not any(noise in str(failure.value) for noise in ("\n", "onnxruntime::", "ONNXRuntimeError"))


def test_dividing_the_least_integer_by_minus_one_does_not_end_this_process():
    with Session(parse("(int32[1] a, int32[1] b) => (int32[1] y) { y = Div(a, b) }")) as session:
        try:
            session.run({"a": np.int32([-(2**31)]), "b": np.int32([-1])})  # SIGFPE on x86, wraps on Arm.
        except RuntimeFailure as failure:
            assert failure.kind in ("crash", "failed")
        assert session.run({"a": np.int32([6]), "b": np.int32([2])})["y"].tolist() == [3]


@linux_only
def test_a_crash_is_a_message_and_the_session_recovers():
    with Session(parse(ENDLESS)) as session:
        threading.Timer(0.1, os.kill, (pid_of(session), signal.SIGSEGV)).start()
        with pytest.raises(RuntimeFailure, match=r"crashed \(segmentation fault"):
            session.run({"n": np.int64(2**60), "x": X[:1]})
        assert session.run({"n": np.int64(0), "x": X[:1]})["y"].tolist() == [-1]


def test_a_hang_is_a_message():
    with Session(parse(ENDLESS)) as session:
        session._timeout = 0.2
        with pytest.raises(RuntimeFailure, match=r"did not finish in 0\.2 seconds") as failure:
            session.run({"n": np.int64(2**60), "x": X[:1]})
    assert failure.value.kind == "timeout"


@linux_only
def test_a_tiny_model_that_asks_for_gigabytes_is_stopped():
    model = parse("() => (float[?] y) { y = ConstantOfShape(n) }", weights={"n": np.int64([2 * 10**9])})
    with pytest.raises(RuntimeFailure, match="out of memory"):
        evaluate(model)


def test_a_broken_installation_is_a_message(tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ImportError('libonnxruntime is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(process, "_idle", [])
    with pytest.raises(RuntimeFailure, match="could not be started: ImportError: libonnxruntime is missing"):
        Session(parse(CHAIN))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@linux_only
def test_the_child_has_telemetry_off_imports_little_and_dies_with_its_parent(tmp_path):
    onnx.save(parse(ENDLESS), tmp_path / "endless.onnx")
    script = f"""
import sys, numpy, onnx
from onnxfix.runtime.session import Session
session = Session(onnx.load({str(tmp_path / "endless.onnx")!r}))
print(session._child._process.pid, "onnxruntime" in sys.modules, flush=True)
session.run({{"n": numpy.int64(2**60), "x": numpy.float32([1])}})"""
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "0"}
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, cwd=ROOT, env=environment) as parent:
        try:
            pid, imported = parent.stdout.readline().decode().split()
            assert imported == "False"
            assert b"ORT_DISABLE_TELEMETRY=1" in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
            assert "onnx_cpp2py" not in Path(f"/proc/{pid}/maps").read_text()
        finally:
            parent.kill()
    for _ in range(600):
        if is_running(pid):
            time.sleep(0.1)
    assert not is_running(pid)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks the child")
def test_a_forked_child_answers_holds_no_file_of_its_parent_and_is_replaced_after_a_crash():
    script = """
import os, signal, sys
import numpy
from onnxfix.runtime import process

held = open(sys.executable, "rb")
process.warm_up(forked=True)
pid = process._idle[0]._process.pid
print(process.version() > "1", open(f"/proc/{pid}/cmdline").read() == open("/proc/self/cmdline").read())
print(os.path.realpath(sys.executable) in [os.readlink(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")])
os.kill(pid, signal.SIGSEGV)
os.waitpid(pid, 0)
process.version.cache_clear()
print(process.version() > "1", "onnxruntime" in sys.modules, "onnx" in sys.modules)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)

    assert done.stdout.split() == ["True", "True", "False", "True", "False", "False"], done.stderr

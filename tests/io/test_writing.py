"""Whatever goes wrong, an output is either as it was or complete."""

import errno
import os
import stat

import numpy as np
import onnx
import onnx_ir as ir
import pytest

from onnxfix.errors import OutputError
from onnxfix.io import (
    checker_error,
    ensure_writable,
    from_proto,
    limits,
    read_model,
    stage,
    to_proto,
    write_atomically,
    write_model,
)
from tests.io.models import canonical, one_weight, save, save_external, weights_everywhere

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def too_large(monkeypatch):
    """Models count as over 2 GiB from a few kilobytes on."""
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 5000)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def loaded(path):
    return canonical(onnx.load(path, format="protobuf"))


def test_nothing_shows_until_the_commit(tmp_path):
    out = tmp_path / "out.json"
    out.write_bytes(b"old")

    with stage(from_proto(one_weight()), out) as staged:
        assert loaded(staged.path) == canonical(one_weight())
    assert contents(tmp_path) == {"out.json": b"old"}

    with stage(from_proto(one_weight()), out) as staged:
        staged.commit()
    assert os.listdir(tmp_path) == ["out.json"]
    assert loaded(out) == canonical(one_weight())


def test_external_data_is_brought_into_one_file_when_it_fits(tmp_path):
    path = save_external(one_weight(), tmp_path / "m.onnx")
    data = (tmp_path / "weights.bin").read_bytes()

    write_model(read_model(path), path)

    assert canonical(onnx.load(path, load_external_data=False)) == canonical(one_weight())
    assert (tmp_path / "weights.bin").read_bytes() == data


def test_a_model_stays_readable_after_its_file_is_replaced(tmp_path):
    path = save(one_weight(), tmp_path / "m.onnx")
    model = read_model(path)

    write_model(from_proto(one_weight(seed=2)), path)

    assert canonical(to_proto(model)) == canonical(one_weight())


@pytest.mark.parametrize(("name", "data"), [("火 1.onnx", "火 1.onnx.data"), ("#a..b.", "_a_.b_.data")])
def test_what_does_not_fit_gets_one_data_file_and_the_same_bytes_each_time(tmp_path, too_large, name, data):
    write_model(from_proto(weights_everywhere()), tmp_path / name)
    first = contents(tmp_path)

    write_model(read_model(tmp_path / name), tmp_path / name)

    assert contents(tmp_path) == first
    assert set(first) == {name, data}
    assert loaded(tmp_path / name) == canonical(weights_everywhere())
    assert checker_error(tmp_path / name) is None


def test_a_data_file_is_never_overwritten(tmp_path, too_large):
    write_model(from_proto(one_weight()), tmp_path / "m.onnx")
    (tmp_path / "backup.onnx").write_bytes((tmp_path / "m.onnx").read_bytes())

    write_model(from_proto(one_weight(seed=2)), tmp_path / "m.onnx")

    assert loaded(tmp_path / "m.onnx") == canonical(one_weight(seed=2))
    assert loaded(tmp_path / "backup.onnx") == canonical(one_weight())
    assert sorted(os.listdir(tmp_path)) == ["backup.onnx", "m.onnx", "m.onnx.2.data", "m.onnx.data"]


def test_one_file_can_be_insisted_on(tmp_path, too_large):
    with pytest.raises(OutputError, match="as one file"), stage(from_proto(one_weight()), tmp_path / "m", True):
        pass
    assert contents(tmp_path) == {}


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, ""), KeyboardInterrupt()], ids=["full", "ctrl-c"])
@pytest.mark.parametrize(("call", "nth"), [("fsync", 1), ("fsync", 2), ("replace", 1), ("replace", 2)])
def test_a_failure_at_each_step_of_the_commit_loses_nothing(tmp_path, too_large, monkeypatch, call, nth, failure):
    write_model(from_proto(one_weight()), tmp_path / "m.onnx")
    before, real, calls = contents(tmp_path), getattr(os, call), []

    def failing(*args):
        assert loaded(tmp_path / "m.onnx") == canonical(one_weight())  # All that a kill here would leave.
        calls.append(args)
        if len(calls) == nth:
            raise failure
        return real(*args)

    monkeypatch.setattr(os, call, failing)
    with pytest.raises(OutputError if isinstance(failure, OSError) else KeyboardInterrupt):
        write_model(from_proto(one_weight(seed=2)), tmp_path / "m.onnx")

    assert contents(tmp_path) == before


def test_a_tensor_of_another_size_than_it_claims_is_not_written(tmp_path):
    model = from_proto(one_weight())
    short = ir.LazyTensor(lambda: ir.Tensor(np.float32([1])), ir.DataType.FLOAT, ir.Shape([1500]))
    model.graph.initializers["w"].const_value = short

    with pytest.raises(ValueError, match="gave 4 bytes"):
        write_model(model, tmp_path / "m.onnx")
    assert contents(tmp_path) == {}


@pytest.mark.parametrize(
    "write",
    [
        ensure_writable,
        lambda path: write_atomically(path, b""),
        lambda path: write_model(from_proto(one_weight()), path),
    ],
)
@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("missing/out", "folder does not exist"),
        (".", "it is a folder"),
        ("new/", "it is a folder"),
        ("file/out", "is a file, not a folder"),
        ("x" * 300, "too long"),
    ],
)
def test_an_unusable_path_is_named(tmp_path, write, path, message):
    (tmp_path / "file").touch()

    with pytest.raises(OutputError, match=f"Cannot write .*{message}"):
        write(os.path.join(tmp_path, path))
    assert os.listdir(tmp_path) == ["file"]


def test_asking_whether_a_path_is_writable_writes_nothing(tmp_path):
    ensure_writable(tmp_path / ("x" * 250))

    assert contents(tmp_path) == {}


@posix
def test_new_files_follow_the_umask_and_replaced_ones_keep_their_mode(tmp_path, too_large):
    (tmp_path / "private").touch(0o600)
    umask = os.umask(0o027)
    try:
        write_model(from_proto(one_weight()), tmp_path / "m")
        write_model(from_proto(one_weight()), tmp_path / "private")
    finally:
        os.umask(umask)

    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in tmp_path.iterdir()}
    assert modes == {"m": 0o640, "m.data": 0o640, "private": 0o600, "private.data": 0o600}


@posix
def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link").symlink_to("real")

    write_atomically(tmp_path / "link", b"new")

    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "real").read_bytes() == b"new"


@posix
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(tmp_path / "pipe", b"report")

        assert reader.read() == b"report"
    assert (tmp_path / "pipe").is_fifo()


@posix
def test_what_a_killed_run_left_is_cleared_but_not_what_a_running_one_holds(tmp_path):
    abandoned = tmp_path / ".onnxfix-0123456789ab.tmp"
    abandoned.mkdir()
    (abandoned / "m.onnx").touch()
    with stage(from_proto(one_weight()), tmp_path / "slow.onnx") as running:
        for folder in (abandoned, running.path.parent):
            os.utime(folder, (0, 0))

        write_atomically(tmp_path / "other", b"")

        running.commit()
    assert sorted(os.listdir(tmp_path)) == ["other", "slow.onnx"]


@pytest.mark.parametrize("split", [False, True], ids=["one file", "external data"])
@pytest.mark.parametrize("disk", ["takes all", "takes a part", "refuses"])
def test_a_model_written_past_the_page_cache_has_the_same_bytes(tmp_path, monkeypatch, disk, split):
    weights = [
        onnx.numpy_helper.from_array(np.random.default_rng(size).random(size, np.float32), f"w{size}")
        for size in (3, 70_001, 2**20, 5_000, 1_200_003)
    ]
    proto = one_weight()
    proto.graph.initializer.extend(weights)
    onnx.save(proto, tmp_path / "in.onnx")
    model = read_model(tmp_path / "in.onnx")
    model.graph.initializers["w70001"].const_value = ir.Tensor(np.arange(2**20 + 9, dtype=np.float32), name="w70001")
    real = os.write

    def write(descriptor, data):
        if disk == "refuses":
            raise OSError(errno.EINVAL, "")
        return real(descriptor, data[:8192] if disk == "takes a part" else data)

    monkeypatch.setattr(os, "write", write)
    if split:
        monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2**20)
    for will_run in (True, False):
        (tmp_path / str(will_run)).mkdir()
        with stage(model, tmp_path / str(will_run) / "m.onnx", will_run=will_run) as staged:
            staged.commit()

    assert contents(tmp_path / "False") == contents(tmp_path / "True")
    assert canonical(onnx.load(tmp_path / "False" / "m.onnx")) == canonical(to_proto(model))

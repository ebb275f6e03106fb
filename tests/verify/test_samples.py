import numpy as np
import onnx_ir as ir
import pytest
from PIL import Image

from onnxfix.errors import InputError
from onnxfix.verify.samples import load_samples
from tests.helpers import parse, random_floats


def inputs(text):
    return parse(f"({text}) => (float y) {{ y = Identity(x) }}").graph.input


def test_a_folder_is_read_in_order_and_lazily(tmp_path):
    (tmp_path / "sub").mkdir()
    np.save(tmp_path / "a.npy", np.zeros((1, 3)))
    np.savez(tmp_path / "sub" / "b.npz", anything=np.ones(3, np.int32))
    (tmp_path / "notes.txt").write_text("ignored")
    (tmp_path / "._a.npy").write_text("ignored")
    (tmp_path / "z.npy").write_text("broken")

    feeds = iter(load_samples([tmp_path], inputs("float[N, 3] x")))

    first, second = next(feeds)["x"], next(feeds)["x"]
    assert (first.tolist(), second.tolist(), second.dtype) == ([[0, 0, 0]], [[1, 1, 1]], np.float32)
    with pytest.raises(InputError, match=r"z\.npy"):
        next(feeds)


@pytest.mark.parametrize(
    ("declared", "given", "count", "shape"),
    [
        ("1, 3", (5, 3), 5, (1, 3)),
        ("2, 3", (6, 3), 3, (2, 3)),
        ("N, 3", (5, 3), 1, (5, 3)),
        ("N, 3", (4, 2, 3), 4, (2, 3)),
    ],
)
def test_a_stack_is_split_into_what_the_input_takes(declared, given, count, shape):
    stack = random_floats(*given)
    feeds = [feed["x"] for feed in load_samples(stack, inputs(f"float[{declared}] x"))]
    assert [feed.shape for feed in feeds] == [shape] * count
    np.testing.assert_array_equal(np.ravel(feeds), stack.ravel())


def test_several_inputs_come_by_name_and_ir_values_describe_them(tmp_path):
    np.savez(tmp_path / "s.npz", mask=[[1, 0]], x=[[0.5, 2]], label=3)
    graph = ir.from_proto(parse("(float[N, 2] x, bool[N, 2] mask) => (float y) { y = Identity(x) }")).graph

    (feed,) = load_samples(str(tmp_path / "s.npz"), graph.inputs)

    assert {name: value.tolist() for name, value in feed.items()} == {"x": [[0.5, 2]], "mask": [[True, False]]}


@pytest.mark.parametrize(
    ("declared", "shape", "red"),
    [
        ("float[1, 3, 8, 6]", (1, 3, 8, 6), 1),
        ("uint8[N, 8, 6, 3]", (1, 8, 6, 3), 255),
        ("float[N, H, W, 3]", (1, 64, 96, 3), 1),
        ("float[2, 1, 8, 6]", (2, 1, 8, 6), 76 / 255),
    ],
)
def test_images_take_the_inputs_layout_and_range(tmp_path, declared, shape, red):
    Image.new("RGB", (100, 70), (255, 0, 0)).save(tmp_path / "red.PNG")
    (feed,) = load_samples([tmp_path], inputs(f"{declared} x"))
    assert feed["x"].shape == shape and feed["x"].flat[0] == pytest.approx(red)


@pytest.mark.parametrize(
    ("declared", "sample", "message"),
    [
        ("float[1, 3] x", np.zeros((2, 4)), "is 2x4, and input 'x' takes 1x3"),
        ("int32[1] x", np.array([0.5]), "do not fit"),
        ("int32[1] x", np.array([2**40]), "do not fit"),
        ("float[1] x", np.array(["a"]), "do not fit"),
        ("float[1] x, float[1] b", np.zeros(1), r"one \.npz file"),
        ("float[1] x, float[1] images", {"x": [1], "image": [1]}, "no array for input 'images'. Did you mean 'image'"),
        ("float[1] x, float[1] b", {"x": [1, 2], "b": [1, 2, 3]}, "2 and 3 samples"),
        ("float[1] x", "nowhere.npy", "no sample file"),
        ("float[1] x", 7, "not int"),
    ],
)
def test_a_sample_that_does_not_fit_says_why(declared, sample, message):
    with pytest.raises(InputError, match=message):
        list(load_samples([sample], inputs(declared)))


def test_damaged_and_pickled_files_and_empty_folders_are_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], object))
    np.savez(tmp_path / "cut.npz", x=np.zeros(100))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "cut.npz").read_bytes()[:200])
    (tmp_path / "empty.npy").touch()
    (tmp_path / "text.jpg").write_text("no image")
    (tmp_path / "folder").mkdir()

    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            list(load_samples([path], inputs("float[1, 3, 4, 4] x")))


def test_a_sample_finds_a_fault_that_generated_inputs_miss(compare):
    template = "(float[N] x) => (float[N] y) {{ y = {} }}"
    models = template.format("Identity(x)"), template.format("Min(x, cap)")
    result = compare(*models, weights={"cap": np.float32(1000)}, samples=[np.float32([1]), np.float32([5000])])
    assert (result.verdict, result.failing_run.sample) == ("different", 2)


def test_a_sample_that_the_original_fails_on_is_unusable_input(compare):
    with pytest.raises(InputError, match="does not accept sample 1"):
        compare(
            "(int64[1] x) => (float[1] y) { y = Gather(w, x) }", weights={"w": random_floats(3)}, samples=[{"x": [9]}]
        )

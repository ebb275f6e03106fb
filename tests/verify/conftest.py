import onnx
import pytest

from onnxfix.verify import compare_files
from tests.helpers import parse


@pytest.fixture
def save(tmp_path):
    """Write a model, or the text of one, and give its path."""

    def write(model, name="model.onnx", **settings):
        onnx.save(parse(model, **settings) if isinstance(model, str) else model, tmp_path / name)
        return tmp_path / name

    return write


@pytest.fixture
def compare(save):
    """Compare two models, or a model with itself."""

    def run(original, candidate=None, opset=13, weights=None, domains=None, **options):
        settings = {"opset": opset, "weights": weights, "domains": domains}
        paths = [
            save(model, name, **settings) for model, name in ((original, "a.onnx"), (candidate or original, "b.onnx"))
        ]
        return compare_files(*paths, **options)

    return run

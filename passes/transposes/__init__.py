"""Remove the Transposes that a channels-last exporter leaves around each convolution."""

from onnxfix.passes.transposes.regions import cancel_transposes
from onnxfix.rewrite import Pass

PASS = Pass("cancel-transposes", "Push transposes through other operators until they cancel.", cancel_transposes)

"""The command line. Modules here import onnx only inside `run`, so that `--help` is instant."""

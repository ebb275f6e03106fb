"""Families of rewrites. None imports another; `onnxfix.pipeline` puts them in order."""

"""Find out why an ONNX model fails on your TensorRT version, and repair it."""

"""ONNX Runtime sessions that have the library."""

"""Runs users' models in ONNX Runtime: their feeds, their times, and how their results differ."""

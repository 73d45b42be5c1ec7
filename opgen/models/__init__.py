"""Works on ONNX models: checks them, mends them, and drafts specs for the ops in them that nothing knows."""

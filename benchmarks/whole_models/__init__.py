"""Whole ONNX models as users meet them: `python -m benchmarks.whole_models`."""

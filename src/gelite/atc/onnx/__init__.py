"""What atc refuses in an ONNX model or interprets differently, and the rewrites that mend it."""

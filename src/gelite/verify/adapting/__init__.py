"""`adapt`: an ONNX file that atc takes, with the proof that it means the same."""

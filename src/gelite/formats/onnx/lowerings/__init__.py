"""One module for each family of ONNX operators; see the note in `gelite.formats.onnx.lowering`."""

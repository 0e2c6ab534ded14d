"""ONNX models, whose nodes are lowered to GE operators with the meaning that ONNX gives them."""

"""What Huawei's compiler `atc` will refuse in an ONNX model, or read with another meaning."""

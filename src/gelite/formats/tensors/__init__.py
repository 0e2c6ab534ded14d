"""Files that hold tensors, NPU dumps among them."""

"""Cases of the operators that rearrange, join, split and create tensors."""

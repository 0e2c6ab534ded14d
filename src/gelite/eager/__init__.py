"""Calls from Python: arguments, dispatch, the generated functions and the PyTorch bridge."""

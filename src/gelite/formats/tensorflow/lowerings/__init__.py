"""TensorFlow's operators as GE's."""

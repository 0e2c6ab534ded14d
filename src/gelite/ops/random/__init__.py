"""Random operators, in layers: Philox blocks, an instance's stream of them, and distributions."""

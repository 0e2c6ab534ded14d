"""The operators of detectors: boxes, their suppression, and pooling over regions."""

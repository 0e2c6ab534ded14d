"""Reading images at other places: resizing, warping and blending."""

"""Cases of the detection family."""

import numpy as np

from gelite.core.dtypes import INDICES
from gelite.verify.samples.draw import Arguments, Draw, sampler


@sampler("RotatedNMS")
def _rotated_nms(draw: Draw) -> Arguments:
    count = 0 if draw.empty else 1200 if draw.large else draw.size(129)
    is_angle = draw.choice(True, True, False)
    # As from a detector: several slightly different boxes around each object.
    objects = draw.rng.uniform([0, 0, 10, 10, -90], [200, 200, 60, 60, 90], (count // 8 + 1, 5))
    boxes = draw.rng.choice(objects, count) + draw.tensor((count, 5), scale=3)
    if not is_angle:
        boxes[:, 4] = np.radians(boxes[:, 4])
    return {
        "boxes": draw.array(boxes),
        "scores": draw.tensor([count]),
        "labels": draw.integers([count], 0, 9, draw.choice(*INDICES)),
        "iou_threshold": draw.choice(0.1, 0.3, 0.5, 0.7),
        "is_angle": is_angle,
    }

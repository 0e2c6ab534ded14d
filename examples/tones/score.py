"""Print the accuracy of the .bin results in a folder, as you would after ais_bench."""

import sys
from pathlib import Path

import numpy as np

files = list(Path(sys.argv[1]).glob("*_0.bin"))
right = sum(f"_tone{np.fromfile(file, np.float32).argmax()}_" in file.name for file in files)
print(f"accuracy: {right} of {len(files)}")

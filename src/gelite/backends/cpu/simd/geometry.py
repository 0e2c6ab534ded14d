"""The sizes of vectors and tiles on this processor, and the forms that its instructions want."""

from gelite.backends.cpu.simd import target
from gelite.backends.cpu.simd.target import LANES as LANES
from gelite.backends.cpu.simd.target import REGISTERS as REGISTERS

# A tile leaves registers for one row of the right factor and one element of the left.
TILE_ROWS = 6
_TILE_VECTORS = max((REGISTERS - 1) // (TILE_ROWS + 1), 1)
TILE_COLUMNS = _TILE_VECTORS * LANES
# A turn of the loop does about 24 vector products, against which its own cost is small.
STEPS_PER_FETCH = max(4 // _TILE_VECTORS, 1)

# VNNI takes its left bytes as unsigned. Without any instruction for bytes, a left quad is two
# words of int16: its even terms, and its odd ones.
LEFT_IS_UNSIGNED = target.HAS_VNNI
LEFT_IS_WIDENED = not (target.HAS_VNNI or target.HAS_SDOT)


TABLE_ENTRIES = 256  # of a table of codes

# One lookup covers a grid of bytes: this many columns, this far apart, in each of this many rows.
GRID_COLUMNS, GRID_STEP = 4, 8
GRID_ROWS = LANES // GRID_COLUMNS

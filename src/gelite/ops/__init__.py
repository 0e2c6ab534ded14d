"""The operators, as functions: `ops.Softmax(x, axis=[-1])`.

Each module here declares operators of one family, with their shape rules and references beside
them. `gelite.eager` makes the functions.
"""

from gelite.core.families import import_all as _import_all

_import_all(__name__)

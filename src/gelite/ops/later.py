"""Newer operators that share a name with one in `gelite.ops`, but not its signature."""

from gelite.core.namespaces import serve as _serve
from gelite.core.operator import Generation as _Generation

_serve(globals(), _Generation.LATER)

"""The former names of modules that users' pickles refer to."""

import sys

from gelite.eager import dispatch, primitive


def keep_old_names() -> None:
    sys.modules["gelite.core.primitive"] = primitive
    sys.modules["gelite.core.dispatch"] = dispatch

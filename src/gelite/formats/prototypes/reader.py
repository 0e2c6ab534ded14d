"""`read_prototypes`, for each of the three forms in which a prototype is written."""

import warnings
from pathlib import Path

from gelite.core.declaration.schema import Schema
from gelite.core.errors import Error, FormatError, blaming, file_errors
from gelite.formats.destinations import PathLike
from gelite.formats.prototypes import msopgen, op_def, reg_op
from gelite.formats.text import decode, read_limited


@file_errors()
def read_prototypes(path: PathLike) -> dict[str, Schema]:
    """The operators of a msopgen JSON file, or the `REG_OP` blocks and `OpDef` classes of a C++
    file, by name, for `gelite.custom_operator`.

    A warning names each prototype that cannot be read, and each attribute whose type cannot; both
    are left out, as are dtypes that gelite cannot hold. An attribute whose default cannot be read
    becomes required.
    """
    schemas: dict[str, Schema] = {}
    notes: list[str] = []
    refusals: list[Error] = []
    with blaming(str(path)):
        # Only comments are outside ASCII, and they come in several encodings.
        text = decode(read_limited(Path(path), "a file of prototypes", 64), errors="replace")
        if Path(path).suffix.lower() == ".json" or text.lstrip().startswith(("[", "{")):
            found = [*msopgen.declarations(text)]
        else:
            found = [*reg_op.declarations(text), *op_def.declarations(text)]
        for place, name, read in found:
            try:
                schema = read(notes.append)
            except Error as error:
                refusals.append(error)
                notes.append(f"{place}: {name} is left out: {error}")
                continue
            if schemas.setdefault(name, schema) != schema:
                notes.append(f"{place}: {name} is declared again; the first counts")
        if not schemas:
            raise refusals[0] if refusals else FormatError("there is no REG_OP, OpDef or op in it")
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=3)  # past the decorator
    return schemas

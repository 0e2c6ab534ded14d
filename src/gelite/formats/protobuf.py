"""Protobuf message classes from a schema written in Python, so that nobody needs `protoc`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from gelite.core.errors import FormatError

MAX_FILE_BYTES = 2**31 - 1  # protobuf's own limit

_Field = descriptor_pb2.FieldDescriptorProto


def require_parsable_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise FormatError(f"a graph file may have at most {MAX_FILE_BYTES} bytes")


@dataclass(frozen=True)
class Field:
    """A field. `type` is a scalar type such as `int64`, or names a message or an enum.

    With `mapped`, it is a map from strings to that type. Of the fields of a message that are
    `exclusive`, at most one is set, and `WhichOneof("choice")` tells which.
    """

    number: int
    name: str
    type: str
    repeated: bool = False
    mapped: bool = False
    exclusive: bool = False


def many(number: int, name: str, type: str) -> Field:
    return Field(number, name, type, repeated=True)


def choice(number: int, name: str, type: str) -> Field:
    return Field(number, name, type, exclusive=True)


def message_classes(
    package: str,
    messages: Mapping[str, list[Field]],
    enums: Mapping[str, Mapping[str, int]] | None = None,
) -> dict[str, Any]:
    """A proto3 class for each message. The first value of every enum must be 0.

    >>> point = message_classes("demo", {"Point": [Field(1, "x", "int64")]})["Point"]
    >>> point(x=3).SerializeToString()
    b'\\x08\\x03'
    """
    enums = enums or {}
    file = descriptor_pb2.FileDescriptorProto(
        name=f"{package}.proto", package=package, syntax="proto3"
    )
    for name, values in enums.items():
        enum = file.enum_type.add(name=name)
        for label, number in values.items():
            enum.value.add(name=label, number=number)

    def declare(message: descriptor_pb2.DescriptorProto, field: Field) -> None:
        declared = message.field.add(name=field.name, number=field.number)
        declared.label = _Field.LABEL_REPEATED if field.repeated else _Field.LABEL_OPTIONAL
        if field.mapped:
            entry = message.nested_type.add(name=f"{field.name.title().replace('_', '')}Entry")
            entry.options.map_entry = True
            declare(entry, Field(1, "key", "string"))
            declare(entry, Field(2, "value", field.type))
            declared.label, declared.type = _Field.LABEL_REPEATED, _Field.TYPE_MESSAGE
            declared.type_name = f".{package}.{message.name}.{entry.name}"
        elif field.type in messages or field.type in enums:
            declared.type = _Field.TYPE_ENUM if field.type in enums else _Field.TYPE_MESSAGE
            declared.type_name = f".{package}.{field.type}"
        else:
            declared.type = getattr(_Field, f"TYPE_{field.type.upper()}")
        if field.exclusive:
            if not message.oneof_decl:
                message.oneof_decl.add(name="choice")
            declared.oneof_index = 0

    for name, fields in messages.items():
        message = file.message_type.add(name=name)
        for field in fields:
            declare(message, field)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return {
        name: message_factory.GetMessageClass(pool.FindMessageTypeByName(f"{package}.{name}"))
        for name in messages
    }

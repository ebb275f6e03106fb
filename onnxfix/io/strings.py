"""Strings that are not the UTF-8 that ONNX asks for. Protobuf reads such a field as bytes, and will not set one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.message import Message
from onnx import StringStringEntryProto

from onnxfix.io import wire


def name_of(field: str | bytes) -> str:
    """A name that every library can take: stray bytes are spelled out."""
    return field if isinstance(field, str) else field.decode(errors="backslashreplace")


def text_of(field: str | bytes) -> str:
    """Free text, from which `encoded` gets the same bytes back."""
    return field if isinstance(field, str) else field.decode(errors="surrogateescape")


def encoded(text: str | bytes) -> bytes:
    return text if isinstance(text, bytes) else text.encode(errors="surrogateescape")


def props_of(entries: Sequence[StringStringEntryProto]) -> dict[str, str] | None:
    return {text_of(entry.key): text_of(entry.value) for entry in entries} if entries else None


def set_text(message: Message, field: str, text: str | None) -> None:
    if not text:
        return
    try:
        setattr(message, field, text)
    except ValueError:
        data = encoded(text)
        message.MergeFromString(wire.header(message.DESCRIPTOR.fields_by_name[field].number, len(data)) + data)


def add_props(entries: Any, props: Mapping[str, str]) -> None:
    for key, value in props.items():
        entry = entries.add(key="", value="")
        set_text(entry, "key", key)
        set_text(entry, "value", value)

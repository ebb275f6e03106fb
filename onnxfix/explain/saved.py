"""Get a log's text back from whatever it was saved in, without holding all of it."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from onnxfix.errors import InputError
from onnxfix.explain.abridge import BLOCK_CHARS, Passage, abridged
from onnxfix.explain.documents import text_in
from onnxfix.explain.lines import undecorated
from onnxfix.text import encoding_of, plain_lines

MAX_LOG_BYTES = 2**30
_SAMPLE_BYTES = 2**16

_COPY_THE_TEXT = "Copy the log's text into a plain file, or paste it into `onnxfix explain -`."
_NOT_TEXT = {
    b"\x89PNG": f"is a picture. {_COPY_THE_TEXT}",
    b"\xff\xd8\xff": f"is a picture. {_COPY_THE_TEXT}",
    b"%PDF": f"is a PDF. {_COPY_THE_TEXT}",
    b"PK\x03\x04": f"is a zip archive or a Word document. {_COPY_THE_TEXT}",
    b"ptrt": "is a TensorRT engine. Pass the text that trtexec or your program printed.",
    b"ftrt": "is a TensorRT engine. Pass the text that trtexec or your program printed.",
}
_ONNX_MODEL = re.compile(rb"\x08[\x01-\x20][\x12\x1a\x22\x28\x32\x3a\x42]")  # ir_version, then another field
_CONTROL_CHARACTER = re.compile(r"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def read_log(path: Path) -> list[Passage]:
    try:
        with path.open("rb") as stream:
            return read_stream(stream, str(path))
    except FileNotFoundError:
        raise InputError(f"{path} does not exist. Pass a log file, or pipe the log to `onnxfix explain -`.") from None
    except IsADirectoryError:
        raise InputError(f"{path} is a folder. Pass one log file.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or error}.") from None


def read_stream(stream: IO[bytes], name: str) -> list[Passage]:
    """The log as the terminal showed it, without colours. A long one is abridged."""
    buffered = io.BufferedReader(stream)  # type: ignore[type-var]
    try:
        return _read(gzip.GzipFile(fileobj=buffered) if buffered.peek(2)[:2] == b"\x1f\x8b" else buffered, name)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise InputError(f"{name} is a damaged gzip file. Unpack what you can, and pass that.") from None
    finally:
        buffered.detach()


def _read(stream: io.BufferedIOBase, name: str) -> list[Passage]:
    start = stream.read(_SAMPLE_BYTES) + stream.readline(_SAMPLE_BYTES)  # Up to the end of a character.
    if _ONNX_MODEL.match(start):
        raise InputError(f"{name} is an ONNX model, not a log. `onnxfix check` lists what TensorRT refuses in a model.")
    for signature, problem in _NOT_TEXT.items():
        if start.startswith(signature):
            raise InputError(f"{name} {problem}")
    encoding = encoding_of(start + bytes(-len(start) % 4))  # In UTF-16 and UTF-32, zeros complete the line break.
    decoded = codecs.iterdecode(_chunks(start, stream, name), encoding, "replace")
    passages = abridged(text.replace("\0", "") for text in decoded)  # as in UTF-16 that has lost its mark
    sample = passages[0].text[:8192]
    if len(_CONTROL_CHARACTER.findall(sample)) > 2 + len(sample) // 50:
        raise InputError(f"{name} is not text. Pass the text that trtexec or your program printed.")
    opening = plain_lines(sample[:200]).lstrip()
    passages = [Passage(line, _plain(text, opening, name)) for line, text in passages]
    if not any(passage.text.strip() for passage in passages):
        raise InputError(f"{name} is empty. TensorRT prints its errors on standard error: save them with `2>&1`.")
    return passages


def _chunks(start: bytes, stream: io.BufferedIOBase, name: str) -> Iterator[bytes]:
    chunk, size = start, 0
    while chunk:
        if (size := size + len(chunk)) > MAX_LOG_BYTES:
            raise InputError(f"{name} is over the limit of {MAX_LOG_BYTES >> 20:,} MiB. Pass its end: tail -n 9999 LOG")
        yield chunk
        chunk = stream.read(BLOCK_CHARS)


def _plain(text: str, opening: str, name: str) -> str:
    try:
        return plain_lines(undecorated(text_in(plain_lines(text), opening)))
    except (ValueError, TypeError, LookupError, OverflowError):
        raise InputError(f"{name} is a damaged rich text document. {_COPY_THE_TEXT}") from None

"""Turn the bytes of a text file into text, however an editor, a shell or a copy has saved it."""

import codecs

# UTF-32 first: its little-endian mark begins with UTF-16's.
_BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# Which bytes of every four are zero when the text is ASCII.
_ZERO_BYTES = {
    (False, True, True, True): "utf-32-le",
    (True, True, True, False): "utf-32-be",
    (False, True, False, True): "utf-16-le",
    (True, False, True, False): "utf-16-be",
}
_SAMPLE_BYTES = 4096
# Bytes that are no UTF-8 arrive as lone surrogates; read them as Windows-1252, or Latin-1 where that has a gap.
_LEGACY = {0xDC00 + byte: bytes([byte]).decode("cp1252", "ignore") or chr(byte) for byte in range(0x80, 0x100)}


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte order mark, and end every line with a bare `\\n`.

    Never fails. A legacy code page cannot be told from its bytes, so what is not UTF-8 is read as Windows-1252,
    byte by byte: ASCII and any UTF-8 around it stay right.
    """
    if encoding := _wide_encoding(data):
        text = data.decode(encoding, "replace")
    else:
        try:
            text = data.decode()
        except UnicodeDecodeError:
            text = data.decode(errors="surrogateescape").translate(_LEGACY)
    # Files joined with `cat` have marks in the middle; text mode applied twice gives CR CR LF.
    text = text.replace("\ufeff", "").replace("\r\r\n", "\n")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def _wide_encoding(data: bytes) -> str | None:
    for mark, encoding in _BYTE_ORDER_MARKS:
        if data.startswith(mark):
            return encoding
    lanes = [data[start:_SAMPLE_BYTES:4] for start in range(4)]
    first, second, third, fourth = (2 * lane.count(0) > len(lane) for lane in lanes)
    return _ZERO_BYTES.get((first, second, third, fourth))

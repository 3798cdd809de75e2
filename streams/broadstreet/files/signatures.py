"""Recognizing compressed files, and files that are refused, from their first bytes."""

import re
from compression import bz2, gzip, lzma, zstd
from types import ModuleType
from typing import IO

_COMPRESSION_MODULES: dict[bytes, ModuleType] = {
    rb"\x1f\x8b": gzip,
    rb"BZh[1-9](1AY&SY|\x17rE8P)": bz2,
    rb"\xfd7zXZ\x00": lzma,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd,
}
_COMPRESSED = b"|".join(_COMPRESSION_MODULES)
MAGIC_BYTES = 10

_TEXT_START = rb"(\xef\xbb\xbf)?\s*"
_UNSUPPORTED_FORMATS = {
    rb"PK\x03\x04": "a workbook or a zip; save it as CSV, or unpack it",
    rb"\xd0\xcf\x11\xe0": "an Excel workbook; save it as CSV",
    rb".{257}ustar(\x00|  \x00)": "a tar archive; unpack it and name its files",
    rb"7z\xbc\xaf|Rar!\x1a": "a 7z or RAR archive; unpack it and name its files",
    _COMPRESSED: "compressed twice; decompress it once",
    rb"RDX[23]\n|X\n\x00\x00\x00[\x02\x03]": "R data; save it with write.csv",
    rb"\x80[\x02-\x05]": "a Python pickle; save it as CSV, JSON Lines or Parquet",
    rb"ARROW1\x00": "an Arrow or Feather file; save it as Parquet",
    rb"SQLite format 3\x00": "an SQLite database or a GeoPackage; export the table as CSV",
    rb"\x00\x00\x27\x0a": "a shapefile; save it as GeoJSON or CSV",
    rb"version https://git-lfs": "a Git LFS pointer; fetch the data with `git lfs pull`",
    _TEXT_START + rb"<(?i:!doctype|html|\?xml)": "HTML or XML; save it as CSV or JSON",
    _TEXT_START + rb'(/\* 1 \*/\s*)?\[?\s*\{\s*"?_id"?\s*:\s*ObjectId\(': (
        "MongoDB shell output, not JSON; save it with mongoexport"
    ),
    _TEXT_START + rb"window\.YTD\.": (
        "JavaScript from one account's X archive, whose tweets have no author; "
        "convert it to JSON Lines with a `user` in each post"
    ),
    _TEXT_START + rb"\[?\{u?'\w+': ": "printed Python dicts, not JSON; save it with json.dumps",
    _TEXT_START
    + rb'\{\s*("columns"\s*:\s*\[[^\]]*\]\s*,\s*"(index|data)"|"0"\s*:\s*\{'
    + rb'|"[^"]*"\s*:\s*\{\s*"\d+"\s*:\s*("[^"]*"|[-+.\w]+)'
    + rb'\s*(,\s*"\d+"|\}\s*,\s*"[^"]*"\s*:\s*\{))': (
        "a pandas table saved by column or index; save it with to_json(orient='records')"
    ),
}
_UNSUPPORTED_PATTERNS = {
    re.compile(key, re.DOTALL): text for key, text in _UNSUPPORTED_FORMATS.items()
}
_MAX_SIGNATURE_BYTES = 4096


def open_decompressed(file: IO[bytes], magic: bytes) -> IO[bytes]:
    """Return a decompressing reader for `file`, whose first bytes are `magic`, or else `file`."""
    for pattern, module in _COMPRESSION_MODULES.items():
        if re.match(pattern, magic):
            reader: IO[bytes] = module.open(file)
            return reader
    return file


def describe_unsupported_format(first_chunk: bytes) -> str | None:
    """Return the format and the remedy, if a file that starts with `first_chunk` is refused."""
    for pattern, description in _UNSUPPORTED_PATTERNS.items():
        if pattern.match(first_chunk, 0, _MAX_SIGNATURE_BYTES):
            return description
    return None

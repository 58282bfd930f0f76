"""The model file's container: an uncompressed zip of one JSON document and some .npy arrays.

Nothing is compressed, so reading never takes more memory than the file's own size.
"""

import json
import math
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ucml_jax._base.errors import InputError, NewerFileError
from ucml_jax._base.files import replacing

VERSION = 3
MAX_BYTES = 2_000_000_000

_FORMAT = "ucml_jax model"
_DOCUMENT = "model.json"
_MAX_DOCUMENT_BYTES = 64_000_000
_NAME_OFFSET = 30  # Where a zip's first member has its name.


class ForeignFileError(InputError):
    """The file is not damaged, but is no model."""


def write(
    path: str | os.PathLike[str], document: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """Replaces `path` in one step. The same model always gives the same bytes."""
    text = json.dumps(
        {"format": _FORMAT, "version": VERSION, **document}, allow_nan=False, indent=1
    )
    with replacing(path) as scratch:
        with zipfile.ZipFile(scratch, "w") as archive:
            archive.writestr(zipfile.ZipInfo(_DOCUMENT), text)
            for name, array in arrays.items():
                with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w") as member:
                    npy.write_array(
                        member, np.asarray(array, order="C"), (1, 0), allow_pickle=False
                    )
        if scratch.stat().st_size > MAX_BYTES or len(text) > _MAX_DOCUMENT_BYTES:
            raise InputError("The model is too large to be loaded again. Fit it on less data.")


def read(path: Path) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """The document and the arrays. Damage raises whatever error the zip or JSON reader meets."""
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        if any(member.compress_type != zipfile.ZIP_STORED for member in members):
            raise ValueError("it has been compressed")
        if sum(member.file_size for member in members) > path.stat().st_size:
            raise ValueError("its parts claim more bytes than it has")
        if archive.getinfo(_DOCUMENT).file_size > _MAX_DOCUMENT_BYTES:
            raise ValueError("its description is too large")
        document = json.loads(archive.read(_DOCUMENT))
        if document.get("format") != _FORMAT:
            raise _foreign(path)
        if document["version"] > VERSION:
            raise NewerFileError(
                f"It has format version {int(document['version'])}, and this release reads up "
                f"to {VERSION}. Upgrade ucml_jax."
            )
        arrays = {}
        for member in members:
            if member.filename != _DOCUMENT:
                with archive.open(member) as file:
                    arrays[member.filename.removesuffix(".npy")] = _array(file)
    return document, arrays


def check_head(path: Path) -> None:
    """Refuses what is plainly not a model, from its size and first bytes."""
    if not path.is_file():
        cause = "is not a regular file" if path.exists() else "does not exist"
        raise InputError(f"The model {path} {cause}. Give a file that `ucml fit` wrote.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(
            f"{path} is larger than a model may be, {MAX_BYTES:,} bytes. Check the path."
        )
    with path.open("rb") as file:
        head = file.read(_NAME_OFFSET + len(_DOCUMENT))
    if not (head.startswith(b"PK") and head.endswith(_DOCUMENT.encode())):
        raise _foreign(path)


def _foreign(path: Path) -> InputError:
    return ForeignFileError(f"{path} is not a ucml_jax model. Give a file that `ucml fit` wrote.")


def _array(file: IO[bytes]) -> np.ndarray:
    """Reads the bytes that are there, whatever shape the header claims."""
    npy.read_magic(file)
    shape, is_fortran, dtype = npy.read_array_header_1_0(file)
    content = file.read()
    if is_fortran or dtype.kind not in "buif" or math.prod(shape) * dtype.itemsize != len(content):
        raise ValueError("an array does not match its header")
    return np.frombuffer(content, dtype).reshape(shape).astype(dtype.newbyteorder("="), copy=False)

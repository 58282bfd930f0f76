"""Finding the KEEL data sets in a zip or a folder, which may hold further zips and folders.

A member's own path is never used to write it, so nothing lands outside the scratch folder.
"""

import dataclasses
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ucml_jax._base import limits
from ucml_jax._base.errors import InputError

_MAX_FILES = 10_000
_MAX_ZIP_DEPTH = 3
_FOLDER_PATTERNS = ("*", "*/*", "*/*/*")

# As in glass5-5-1tra.dat, or iris-10dobscv-1tst.dat: the name, the scheme, the fold and the part.
_FOLD_FILE = re.compile(r"((.+?)(?:-\d+(?:dobscv)?)?)-\d+(?:tra|tst)\.dat", re.IGNORECASE)


class Found(NamedTuple):
    """A data set: its name, where the user would look for it, and its files by their names."""

    name: str
    folder: str
    stem: str
    files: dict[str, Path]

    def gathered(self, folder: Path) -> Path:
        """Copies its files into an empty folder, and gives the path that `load` takes."""
        for name, source in self.files.items():
            path = shutil.copyfile(source, folder / re.sub(r"[^\w.-]", "_", name))
        return folder if _FOLD_FILE.fullmatch(name) else Path(path)


def find_datasets(path: Path, scratch: Path) -> list[Found]:
    """The data sets in order of their paths. A whole file is left out where its folds are there."""
    folds: dict[tuple[str, str], Found] = {}
    whole = []
    for place, file in sorted(_Unpacker(path, scratch).files()):
        folder = str(place.parent)
        if match := _FOLD_FILE.fullmatch(place.name):
            found = folds.setdefault((folder, match[1]), Found(match[2], folder, match[1], {}))
            found.files[place.name] = file
        else:
            whole.append(Found(place.stem, folder, place.name, {place.name: file}))
    with_folds = {found.name for found in folds.values()}
    kept = [*folds.values(), *(found for found in whole if found.name not in with_folds)]
    return sorted(kept, key=lambda found: (found.folder, found.stem))


@dataclasses.dataclass
class _Unpacker:
    """Lists the .dat files under a path. The limits are on all that its zips hold together."""

    root: Path
    scratch: Path
    num_files: int = 0
    num_bytes: int = 0
    num_written: int = 0

    def files(self) -> Iterator[tuple[PurePosixPath, Path]]:
        """Each file's place as the user knows it, and where it can be read."""
        paths: Iterable[Path] = [self.root]
        if self.root.is_dir():
            below = (path for pattern in _FOLDER_PATTERNS for path in self.root.glob(pattern))
            paths = (p for p in below if _is_wanted(p.relative_to(self.root).as_posix()))
        for path in filter(Path.is_file, paths):
            limits.check_bytes(path, path.stat().st_size)
            self._count(1, 0)
            yield from self._within(PurePosixPath(path.as_posix()), path, 0)

    def _within(
        self, place: PurePosixPath, file: Path, depth: int
    ) -> Iterator[tuple[PurePosixPath, Path]]:
        if place.suffix.lower() != ".zip":
            yield place, file
            return
        if depth == _MAX_ZIP_DEPTH:
            raise InputError(f"{place} lies inside {depth} other zips, the limit. Unpack them.")
        try:
            members = self._unzip(place, file)
        except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, UnicodeError) as e:
            raise InputError(f"{place} cannot be read as a zip: {e}. Download it again.") from e
        for name, path in members.items():
            yield from self._within(PurePosixPath(f"{place}/{name}"), path, depth + 1)

    def _unzip(self, place: PurePosixPath, file: Path) -> dict[str, Path]:
        with zipfile.ZipFile(file) as archive:
            members = [member for member in archive.infolist() if _is_wanted(member.filename)]
            # zipfile gives no more than a member's declared size, in these two kinds of packing.
            self._count(len(members), sum(member.file_size for member in members))
            plain = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            if any(m.flag_bits & 1 or m.compress_type not in plain for m in members):
                raise InputError(f"{place} has a password or an unusual compression. Unpack it.")
            if not all(0 <= member.header_offset < file.stat().st_size for member in members):
                raise zipfile.BadZipFile("Its index points outside it")
            return {m.filename.replace("\\", "/"): self._written(archive, m) for m in members}

    def _written(self, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Path:
        self.num_written += 1
        path = self.scratch / str(self.num_written)
        with archive.open(member) as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
        return path

    def _count(self, num_files: int, num_bytes: int) -> None:
        self.num_files += num_files
        self.num_bytes += num_bytes
        limits.check_bytes(self.root, self.num_bytes)
        if self.num_files > _MAX_FILES:
            raise InputError(
                f"{self.root} holds more than {_MAX_FILES:,} KEEL files, the limit. Give fewer."
            )


def _is_wanted(name: str) -> bool:
    """Hidden files are passed over, such as the copies that macOS adds to a zip."""
    is_hidden = any(re.match(r"\.[^.]", part) for part in name.split("/"))
    return name.lower().endswith((".dat", ".zip")) and not is_hidden

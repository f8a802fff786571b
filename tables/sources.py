"""From what the user typed (files, folders, `book.xlsx#Sheet`, `-`) to files that can be read more than once."""

import codecs
import gzip
import io
import re
import shutil
import sys
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, pairwise
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from typing import IO, cast

from mc2f.common.folders import real, walk
from mc2f.common.outputs import naming_a_full_disk
from mc2f.tables.contents import TableError
from mc2f.tables.table_options import MEGABYTE, SUFFIXES, FileLimits, Format, TableOptions

_NOT_DATA = (".", "_", "~$")  # hidden files, Spark's markers, Excel's locks
_FENCE = re.compile(r"```\w*\s*")
_FORMATS = ", ".join(Format)


@dataclass(frozen=True)
class Source:
    """One file. A pipe's content is kept in `spool`, a nameless temporary file, which one reader at a time may use."""

    name: str
    path: Path
    format: Format
    encoding: str
    limits: FileLimits
    sheet: str | None = None
    spool: IO[bytes] | None = None

    @contextmanager
    def binary(self) -> Iterator[IO[bytes]]:
        with open(self.spool.fileno(), "rb", closefd=False) if self.spool else self.path.open("rb") as stream:
            stream.seek(0)
            if self.path.suffix.lower() != ".gz":
                yield stream
                return
            try:
                with gzip.open(stream) as unpacked:
                    yield cast(IO[bytes], unpacked)
            except (gzip.BadGzipFile, EOFError, zlib.error):
                raise TableError(f"{self.name} is cut short, damaged or not gzip; copy or export it again") from None

    @contextmanager
    def text(self) -> Iterator[IO[str]]:
        try:
            with self.binary() as stream:
                yield io.TextIOWrapper(stream, self.encoding, newline="")
        except UnicodeError:
            expected = "UTF-8" if self.encoding == "utf-8-sig" else self.encoding
            raise TableError(
                f"{self.name} is not {expected} text; save it as UTF-8, or name its encoding, such as "
                "--encoding cp1252 (Western Windows), --encoding latin-1 or --encoding utf-16"
            ) from None

    def lines(self) -> Iterator[str]:
        """The lines, with their endings. One that is longer than a row may be is refused before it is all read."""
        longest = self.limits.row_characters + len("\r\n")
        with self.text() as stream:
            lines = iter(partial(stream.readline, longest + 1), "")
            for number, line in enumerate(lines if self.format is Format.LINES else _unfenced(lines), 1):
                if len(line) > longest:
                    raise self.limits.refusal("row_characters", f"{self.name}, line {number}")
                yield line

    def is_over(self, size: int) -> bool:
        """Whether the file has more than `size` bytes once it is unpacked."""
        with self.binary() as stream:
            while size >= 0 and (block := stream.read(MEGABYTE)):
                size -= len(block)
        return size < 0

    def stamp(self) -> tuple[int, ...]:
        """What changes when the file is written to."""
        if self.spool:
            return ()
        status = self.path.stat()
        return status.st_ino, status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Listing:
    sources: list[Source]
    notes: list[str]


@contextmanager
def list_sources(paths: Sequence[Path], options: TableOptions) -> Iterator[Listing]:
    """The files that `paths` name, in order, with a folder's files in the natural order of their names."""
    listing = Listing([], [])
    with ExitStack() as spools:
        for path in map(Path, paths):
            if path.is_dir() and str(path) != "-":
                listing.sources.extend(_source(file, options) for file in _folder_files(path, options, listing.notes))
            else:
                listing.sources.append(_single(path, options, spools))
        yield listing


def format_of(path: Path) -> Format | None:
    return SUFFIXES.get(Path(path.name.lower().removesuffix(".gz")).suffix)


def split_sheet(path: Path) -> tuple[Path, str | None]:
    """The file and the sheet that a `path` such as `book.xlsx#Sheet` names. Any other path comes back with None."""
    name = str(path)
    books = [] if path.exists() else [name[: mark.start()] for mark in re.finditer("#", name)]
    return next(((Path(book), name[len(book) + 1 :]) for book in books if Path(book).is_file()), (path, None))


def _unfenced(lines: Iterator[str]) -> Iterator[str]:
    """A table that was copied from a chat stands between Markdown's fences. They count as empty lines."""
    first = next(lines, "")
    if not _FENCE.fullmatch(first):
        return chain([first] if first else [], lines)
    pairs = pairwise(chain(lines, [""]))
    return chain("\n", ("\n" if line.strip() == "```" and not after.strip() else line for line, after in pairs))


def _single(path: Path, options: TableOptions, spools: ExitStack) -> Source:
    if str(path) == "-":
        return replace(_source(path, options, "standard input"), spool=_spool(sys.stdin.buffer, spools))
    if path.is_file():
        return _source(path, options)
    if path.exists():
        source = _source(path, options)
        with path.open("rb") as pipe:
            return replace(source, spool=_spool(pipe, spools))
    book, sheet = split_sheet(path)
    if sheet is not None and Format.EXCEL in {options.format, format_of(book)}:
        return replace(_source(book, replace(options, format=Format.EXCEL), str(path)), sheet=sheet)
    raise TableError(f"there is no file or folder {path}; check the path")


def _source(path: Path, options: TableOptions, name: str | None = None) -> Source:
    name = name or str(path)
    return Source(name, path, _format(path, name, options), _codec(options.encoding), options.limits)


def _spool(pipe: IO[bytes], spools: ExitStack) -> IO[bytes]:
    spool = spools.enter_context(TemporaryFile())  # noqa: SIM115
    with naming_a_full_disk(Path(gettempdir())):
        shutil.copyfileobj(pipe, spool)
        spool.flush()
    return spool


def _folder_files(folder: Path, options: TableOptions, notes: list[str]) -> list[Path]:
    found: dict[Path, Path] = {}
    for file in sorted(walk(folder, _could_be_data), key=lambda file: (file.is_symlink(), file)):
        found.setdefault(real(file), file)  # a link such as latest.csv would repeat the rows of its file
    files = sorted(found.values(), key=_natural_order)
    tables = [file for file in files if options.format or format_of(file)]
    if not tables:
        raise TableError(f"{folder} holds no file of a known kind; if its files have other endings, pass --format")
    if odd := next((file for file in tables if not file.is_file()), None):
        raise TableError(f"{odd} is a broken link or not a plain file; mend it, or remove it from {folder}")
    if others := [file for file in files if not (options.format or format_of(file))]:
        notes.append(f"{folder}: left out {len(others):,} of its files, such as {others[0].name}: not a known kind")
    return tables


def _could_be_data(path: Path) -> bool:
    return not path.name.startswith(_NOT_DATA) and not (path.name.endswith(".partial") and path.is_dir())


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    """part-2 comes before part-10."""
    pieces = re.split(r"(\d+)", path.as_posix())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], path


def _format(path: Path, name: str, options: TableOptions) -> Format:
    if found := options.format or format_of(path):
        return Format(found)
    raise TableError(f"the format of {name} does not show in a file ending; pass --format with one of {_FORMATS}")


def _codec(encoding: str | None) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), encoding or "utf-8")  # refuses codecs that are not for text, too
    except LookupError:
        raise TableError(f"--encoding {encoding} is unknown; use a name such as utf-8, cp1252 or utf-16") from None
    name = codecs.lookup(encoding or "utf-8").name
    return "utf-8-sig" if name == "utf-8" else name

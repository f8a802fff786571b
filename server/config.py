"""The config file, which names the models to serve. A running server reads it again when it changes."""

import os
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, ValidationError

from mc2f.common.errors import UserError
from mc2f.models.options import Device, ModelSpec, OnFlag, Precision, Runtime, TaskName, TextFormat

MOST_FILE_BYTES = 256 * 2**10
_MODEL_NAME = re.compile(r"\w[\w./-]{0,63}", re.ASCII)

_Word = Annotated[str, Field(pattern=r"^[^\x00-\x1f]+$", max_length=1024)]
_Words = Annotated[tuple[_Word, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]


@dataclass(frozen=True)
class ModelEntry:
    """A model to serve. `categories` gives a label the other names that moderation clients know it by."""

    spec: ModelSpec
    categories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)


class _Table(BaseModel):
    """One `[models.NAME]` table. A key that is left out keeps the value of the flag of the same name."""

    model_config = ConfigDict(extra="forbid")

    bundle: _Word | None = None
    classifier: _Word | None = None
    revision: _Word | None = None
    task: TaskName | None = None
    label_map: dict[_Word, _Word] | None = None
    device: Device | None = None
    runtime: Runtime | None = None
    precision: Precision | None = None
    defence: StrictBool | None = None
    on_flag: OnFlag | None = None
    protect: _Words | None = None
    harmless: _Words | None = None
    thresholds: dict[_Word, Annotated[float, Field(gt=0, le=1, strict=True)]] | None = None
    terms: _Word | None = None
    language: _Word | None = None
    format: TextFormat | None = None
    full_depth: StrictBool | None = None
    categories: dict[_Word, _Words] | None = None


def read_config(path: Path, defaults: ModelSpec) -> dict[str, ModelEntry]:
    """The models in the TOML file at `path`, by name and in order. `defaults` holds what the flags say."""
    text = read_text(path)
    try:
        content = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid TOML: {error}; it takes a [models.NAME] table for each model") from None
    tables = content.pop("models", None)
    if content:
        raise UserError(f"{path}: {next(iter(content))!r} is outside a model; put it under a [models.NAME] line")
    if not tables or not isinstance(tables, dict):
        raise UserError(f"{path} names no model; begin each with a line such as [models.spam]")
    entries = {}
    for name, table in tables.items():
        if not _MODEL_NAME.fullmatch(name) or not isinstance(table, dict):
            raise UserError(
                f"{path}: {name!r} is not a model; write [models.NAME], with up to 64 letters, digits and _./-"
            )
        try:
            entries[name] = _entry(table, path.parent, defaults)
        except UserError as error:
            raise UserError(f"{path}, [models.{name}]: {error}") from None
    return entries


def _entry(table: dict[str, Any], folder: Path, defaults: ModelSpec) -> ModelEntry:
    try:
        values = _Table.model_validate(table).model_dump(exclude_none=True)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        key = ".".join(map(str, error["loc"]))
        if error["type"] == "extra_forbidden":
            raise UserError(f"there is no key {key!r}; the keys are {', '.join(_Table.model_fields)}") from None
        if error["type"] == "string_pattern_mismatch":
            raise UserError(f"{key!r} is empty or has a control character; give a value, with / in paths") from None
        raise UserError(f"{key!r} is not valid: {error['msg']}") from None
    if not values.keys() & {"bundle", "classifier"}:  # as in a file that was cut off
        raise UserError('it names no model; add a classifier or a bundle, such as bundle = "builtin:sentiment"')
    if "format" in values:
        values["text_format"] = values.pop("format")
    for key in values.keys() & {"bundle", "terms"}:
        is_shipped = key == "bundle" and values[key].startswith("builtin:")
        values[key] = Path(values[key]) if is_shipped else _located(values[key], folder)
    if source := values.get("classifier"):
        values.setdefault("bundle", None)
        if source.startswith((".", "/", "~")) or os.path.isdir(folder / source):  # noqa: PTH112 (it never raises)
            values["classifier"] = str(_located(source, folder))
    categories = values.pop("categories", {})
    return ModelEntry(replace(defaults, **values), categories)


def _located(name: str, folder: Path) -> Path:
    """Symlinks are left in the path, because Kubernetes replaces a mounted file by swapping one."""
    return (folder / os.path.expanduser(name)).absolute()  # noqa: PTH111 (it leaves an unknown user as written)


def read_text(path: Path) -> str:
    """The content of one of the operator's small files, at `path`."""
    try:
        with path.open("rb") as file:
            content = file.read(MOST_FILE_BYTES + 1)
        if len(content) > MOST_FILE_BYTES:
            raise UserError(f"{path} is over the limit of {MOST_FILE_BYTES} bytes; check that it is the right file")
        return content.decode("utf-8-sig")
    except OSError as error:
        raise UserError(f"cannot read {path} ({error.strerror}); check its name and permissions") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None

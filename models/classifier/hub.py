"""Finding a model on the Hugging Face hub or in a folder, and saying why it cannot be had.

Whatever loads a model imports this module, which keeps the libraries from asking for anything but the model's files.
"""

import json
import logging
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from huggingface_hub import constants, errors, file_exists, hf_hub_download
from safetensors import SafetensorError

from mc2f.common.errors import UserError
from mc2f.common.progress import say

_LFS_POINTER = b"version https://git-lfs"
_ADAPTER = "adapter_config.json"
_FAILURES = (OSError, ValueError, SafetensorError, errors.HfHubHTTPError, errors.StrictDataclassError)
_MISSING_FILE = re.compile("does not appear to have|no file named")
_FAILED_REQUEST = re.compile(r"(?:HTTP Error (\d+)|.*) thrown while requesting \w+ (\S+)", re.DOTALL)
_TRIES_A_FILE = 3

# The model that is being loaded, and how often each of its addresses has failed.
_download: ContextVar[tuple[str, Counter[str]] | None] = ContextVar("download", default=None)


def _watch_retries(record: logging.LogRecord) -> bool:
    """A filter on the log of the hub's client, which is the only place where it tells why it tries a file again.

    Left alone, transformers takes a file that could not be fetched for one that does not exist. It then names the wrong
    cause or, if the file is optional, goes on with other settings than the model's.
    """
    if (download := _download.get()) and (failed := _FAILED_REQUEST.match(record.getMessage())):
        (source, failures), (status, address) = download, failed.groups()
        if not failures:
            say(f"Fetching {source}: {_hub_trouble(status)[0]}. Waiting to try again.")
        failures[address] += 1
        if failures[address] >= _TRIES_A_FILE:
            raise UserError(_not_downloaded(source, status))
    return record.levelno >= logging.ERROR


os.environ.setdefault("USE_HUB_KERNELS", "NO")  # or transformers downloads native code and runs it
os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # or it sends a model's id to a conversion service
constants.HF_HUB_DISABLE_TELEMETRY = True  # its variable is read at import, which may be over by now
logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
logging.getLogger("huggingface_hub.utils._http").setLevel(logging.WARNING)
logging.getLogger("huggingface_hub.utils._http").addFilter(_watch_retries)


def pinned_revision(source: str, revision: str | None) -> str | None:
    """The commit that `revision` (by default, main) of the model `source` names, or None if `source` is a folder."""
    if not Path(source).is_dir():
        return _config_file(source, revision).parent.name
    if revision:
        raise UserError(f"{source} is a folder, which has no revisions; drop --revision")
    return None


def read_config(source: str, revision: str | None) -> dict[str, Any]:
    """The config.json of the model `source` at a `revision`, without the notes on what saved it."""
    with loading(source):
        config = json.loads(_config_file(source, revision).read_bytes())
    return {key: value for key, value in config.items() if key not in {"transformers_version", "_name_or_path"}}


def _config_file(source: str, revision: str | None) -> Path:
    with loading(source):
        if Path(source).is_dir():
            return Path(source, "config.json")
        return Path(hf_hub_download(source, "config.json", revision=revision))


def check_folder(source: str) -> None:
    """If `source` is a folder, refuse it for the faults that transformers reports obscurely."""
    if not (folder := Path(source)).is_dir():
        return
    if (folder / "manifest.json").is_file() and (folder / "reference.safetensors").is_file():
        raise UserError(f"{source} is a bundle, not a Hugging Face model; name it as the bundle")
    if not (folder / "config.json").is_file():
        raise UserError(_incomplete(source, "has no config.json"))
    weights = "*.safetensors" if any(folder.glob("*.safetensors")) else "pytorch_model*.bin"
    for path in (path for pattern in (weights, "*.json", "*.model") for path in folder.glob(pattern)):
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise UserError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in {source}")


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turn a failure to load the model `source` into one line with the cause and the cure."""
    token = _download.set((source, Counter()))
    try:
        yield
    except UserError:
        raise
    except _FAILURES as error:
        raise UserError(_explain(source, error)) from error
    finally:
        _download.reset(token)


def _explain(source: str, error: BaseException) -> str:
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)

    def caused_by(*kinds: type[BaseException]) -> BaseException | None:
        return next((cause for cause in causes if isinstance(cause, kinds)), None)

    status = next((cause.response.status_code for cause in causes if isinstance(cause, errors.HfHubHTTPError)), 0)
    missing = _MISSING_FILE.search(str(error))
    if ours := caused_by(UserError):
        return str(ours)
    if caused_by(errors.GatedRepoError):
        return f"the model {source!r} is gated; accept its terms on huggingface.co, and set HF_TOKEN to your token"
    if caused_by(errors.RevisionNotFoundError):
        return f"the model {source!r} has no such revision; check --revision"
    if caused_by(errors.HFValidationError, errors.RepositoryNotFoundError) or status in {401, 403}:
        return f"there is no folder or public model named {source!r}; check the name, or set HF_TOKEN if it is private"
    if status == 429 or status >= 500:
        return _not_downloaded(source, str(status))
    if caused_by(errors.LocalEntryNotFoundError) or (
        missing and constants.HF_HUB_OFFLINE and not Path(source).is_dir()
    ):
        return _not_downloaded(source, None)
    if caused_by(errors.EntryNotFoundError):
        return _incomplete(source, "has no config.json")
    if missing:
        return _incomplete(source, "lacks its weights, as model.safetensors or pytorch_model.bin")
    if caused_by(SafetensorError, json.JSONDecodeError):
        return f"a file of the model {source!r} is damaged; download or save it again"
    if "trust_remote_code" in str(error):
        return f"the model {source!r} needs code of its own, which mc2f never runs; use one that transformers includes"
    detail = " ".join(str(error).split())[:200]
    return f"cannot load the model {source!r} ({detail}); check its name and its files"


def _hub_trouble(status: str | None) -> tuple[str, str]:
    """The cause and the cure for an HTTP `status`, or for no answer at all."""
    if status is None:
        return "the hub cannot be reached", "connect to the network and unset HF_HUB_OFFLINE"
    if status == "429":
        return "the hub limits how often it is asked (HTTP 429)", "wait a few minutes, set HF_TOKEN for a higher limit"
    return f"the hub is failing (HTTP {status})", "try again later"


def _not_downloaded(source: str, status: str | None) -> str:
    cause, cure = _hub_trouble(status)
    return f"the model {source!r} is not downloaded, and {cause}; {cure}, or bring a copy made by `mc2f pack`"


def _incomplete(source: str, fault: str) -> str:
    with suppress(*_FAILURES):
        if Path(source, _ADAPTER).is_file() if Path(source).is_dir() else file_exists(source, _ADAPTER):
            return (
                f"{source} is a PEFT adapter, not a whole model; merge it into its base model with peft's "
                "`merge_and_unload`, save that and its tokenizer with `save_pretrained`, and name that folder"
            )
    return f"{source} {fault}; name a whole model, as its `save_pretrained` wrote it"

"""Finding a model on the Hugging Face hub or in a folder, and saying why it cannot be had."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, logging
from safetensors import SafetensorError

from mc2f.common.errors import UserError

_LFS_POINTER = b"version https://git-lfs"

logging.set_verbosity_error()  # type: ignore[no-untyped-call]  # it would log every retry


def pinned_revision(source: str, revision: str | None) -> str | None:
    """The commit that `revision` (by default, main) of the model `source` names, or None if `source` is a folder."""
    if not Path(source).is_dir():
        with loading(source):
            return Path(hf_hub_download(source, "config.json", revision=revision)).parent.name
    if revision:
        raise UserError(f"{source} is a folder, which has no revisions; drop --revision")
    return None


def check_folder(source: str) -> None:
    """If `source` is a folder, refuse it for the faults that transformers reports obscurely."""
    if not (folder := Path(source)).is_dir():
        return
    if (folder / "manifest.json").is_file() and (folder / "reference.safetensors").is_file():
        raise UserError(f"{source} is a bundle, not a Hugging Face model; name it as the bundle")
    if not (folder / "config.json").is_file():
        raise UserError(f"{source} has no config.json; name the folder that the model's `save_pretrained` wrote")
    weights = "*.safetensors" if any(folder.glob("*.safetensors")) else "pytorch_model*.bin"
    for path in (path for pattern in (weights, "*.json", "*.model") for path in folder.glob(pattern)):
        with path.open("rb") as file:
            if file.read(len(_LFS_POINTER)) == _LFS_POINTER:
                raise UserError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull` in {source}")


@contextmanager
def loading(source: str) -> Iterator[None]:
    """Turn a failure to load the model `source` into one line with the cause and the cure."""
    try:
        yield
    except UserError:
        raise
    except (OSError, ValueError, SafetensorError, errors.HfHubHTTPError, errors.StrictDataclassError) as error:
        raise UserError(_explain(source, error)) from error


def _explain(source: str, error: BaseException) -> str:
    causes = [error]
    while cause := causes[-1].__cause__:
        causes.append(cause)

    def caused_by(kind: type[BaseException]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    statuses = {cause.response.status_code for cause in causes if isinstance(cause, errors.HfHubHTTPError)}
    if caused_by(errors.GatedRepoError):
        return f"the model {source!r} is gated; accept its terms on huggingface.co, and set HF_TOKEN to your token"
    if caused_by(errors.RevisionNotFoundError):
        return f"the model {source!r} has no such revision; check --revision"
    if caused_by(errors.HFValidationError) or caused_by(errors.RepositoryNotFoundError) or statuses & {401, 403}:
        return f"there is no folder or public model named {source!r}; check the name, or set HF_TOKEN if it is private"
    if caused_by(errors.LocalEntryNotFoundError):
        return (
            f"the model {source!r} is not downloaded, and the hub cannot be reached; connect to the network and unset "
            "HF_HUB_OFFLINE, or bring a copy made by `mc2f pack`"
        )
    if caused_by(SafetensorError) or caused_by(json.JSONDecodeError):
        return f"a file of the model {source!r} is damaged; download or save it again"
    if "trust_remote_code" in str(error):
        return f"the model {source!r} needs code of its own, which mc2f never runs; use one that transformers includes"
    detail = " ".join(str(error).split())[:200]
    return f"cannot load the model {source!r} ({detail}); check its name and its files"

"""`mc2f serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mc2f.cli.flags import common as shared
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.server.settings import Expose, Limits, Settings

CONTEXT = {"auto_envvar_prefix": "MC2F"}


def _limit(help: str, least: float = 1, **more: Any) -> Any:
    return Option(min=least, help=help, rich_help_panel="Limits", **more)


@with_groups()
def serve(
    bundle: shared.BundleArgument = None,
    host: Annotated[str, Option(help="Address to listen on; 0.0.0.0 for all.")] = Settings.host,
    port: Annotated[str, Option(metavar="INTEGER", help="Port to listen on; 0 for any free one.")] = str(Settings.port),
    api_key: Annotated[
        str | None, Option(help="Key that callers must send. Others can see a flag: prefer the file.")
    ] = None,
    api_key_file: Annotated[Path | None, Option(help="File of accepted keys, one on each line.")] = None,
    expose: Annotated[Expose, Option(help="label withholds scores, which guide an attacker.")] = Settings.expose,
    audit_file: Annotated[Path | None, Option(help="JSON Lines file in which to keep flagged texts.")] = None,
    audit_bytes: Annotated[
        int, _limit("The audit file and its one older copy, together.", 1024)
    ] = Settings.audit_bytes,
    max_body_bytes: Annotated[int, _limit("A request's body.")] = Limits.body_bytes,
    max_texts: Annotated[int, _limit("Texts in a request.")] = Limits.texts,
    max_text_characters: Annotated[int, _limit("Characters in a text.")] = Limits.text_characters,
    max_request_tokens: Annotated[int, _limit("Tokens in a request, after cleaning.")] = Limits.request_tokens,
    queue_seconds: Annotated[float, _limit("Work that may wait, at the measured rate.", 0.01)] = Settings.queue_seconds,
    queue_tokens: Annotated[int | None, _limit("A fixed size for the queue.", show_default="by the rate")] = None,
    deadline_seconds: Annotated[float, _limit("Time until a request gets 504.", 0.001)] = Settings.deadline_seconds,
    drain_seconds: Annotated[float, _limit("Time to take requests after SIGTERM.", 0)] = Settings.drain_seconds,
    *,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Answer POST /classify over HTTP. Each option is also an MC2F_* environment variable."""
    settings = Settings(
        host=host,
        port=_port(port),
        limits=Limits(max_body_bytes, max_texts, max_text_characters, max_request_tokens),
        queue_seconds=queue_seconds,
        queue_tokens=queue_tokens,
        deadline_seconds=deadline_seconds,
        drain_seconds=drain_seconds,
        expose=expose,
        api_keys=_keys(api_key, api_key_file),
        audit_file=audit_file,
        audit_bytes=audit_bytes,
    )
    spec = model.spec(bundle, source)

    from mc2f.models.defender import Defender
    from mc2f.server import lifecycle

    lifecycle.serve(lambda: Defender.open(spec), settings)


def _port(value: str) -> int:
    if value.startswith("tcp://"):
        raise UserError(
            "MC2F_PORT is a tcp:// address, which Kubernetes injects for a Service named mc2f; "
            "set `enableServiceLinks: false` in the pod's spec, or pass --port"
        )
    if not value.strip().isdecimal() or int(value) > 65535:
        raise UserError("--port (MC2F_PORT) must be a number from 0 to 65535")
    return int(value)


def _keys(key: str | None, file: Path | None) -> tuple[str, ...]:
    try:
        keys = (key or "").split() + (file.read_text("utf-8-sig").split() if file else [])
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text; save it as UTF-8, with one key on each line") from None
    if not keys and (file or key is not None):
        raise UserError("the API key or its file is empty, which would leave the server open; give a key")
    return tuple(keys)

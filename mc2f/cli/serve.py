"""`mc2f serve`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from mc2f.cli.flags import common as shared
from mc2f.cli.flags.groups import with_groups
from mc2f.cli.flags.model import ModelFlags, SourceFlags
from mc2f.common.errors import UserError
from mc2f.common.imports import without_collection
from mc2f.server.settings import Expose, Limits, Settings

CONTEXT = {"auto_envvar_prefix": "MC2F"}


def _limit(help: str, least: float = 1, **more: Any) -> Any:
    return Option(min=least, help=help, rich_help_panel="Limits", **more)


@with_groups()
def serve(
    bundle: shared.BundleArgument = None,
    host: Annotated[str, Option(help="Address to listen on; 0.0.0.0 for all.")] = Settings.host,
    port: Annotated[str, Option(metavar="INTEGER", help="Port to listen on; 0 for any free one.")] = str(Settings.port),
    metrics_port: Annotated[
        str | None, Option(metavar="INTEGER", help="A port for /metrics, which then leaves the public one, and probes.")
    ] = None,
    config: Annotated[
        Path | None, Option(help="TOML file of the models to serve, read again whenever it changes.")
    ] = None,
    api_key: Annotated[
        str | None, Option(help="Key that callers must send. Others can see a flag: prefer the file.")
    ] = None,
    api_key_file: Annotated[Path | None, Option(help="File of accepted keys, one on each line.")] = None,
    require_key: Annotated[bool, Option(help="Refuse to start without a key. The image sets this.")] = False,
    expose: Annotated[Expose, Option(help="label withholds scores, which guide an attacker.")] = Settings.expose,
    audit_file: Annotated[
        Path | None, Option(help="JSON Lines file of flagged texts, those with a protected label, and a sample.")
    ] = None,
    audit_sample: Annotated[
        float | None, Option(min=0, max=1, help="Sample this share of all texts, in place of a fixed number.")
    ] = Settings.audit_sample,
    audit_sample_size: Annotated[
        int, Option(min=0, help="Texts of each model in the audit file's random sample.")
    ] = Settings.audit_sample_size,
    audit_days: Annotated[
        float, Option(min=0, help="Days until an audit record is deleted; 0 for never.")
    ] = Settings.audit_days,
    history_url: Annotated[
        str | None, Option(help="Valkey or Redis server through which replicas share history, as redis://HOST:PORT.")
    ] = None,
    history_secret: Annotated[
        str | None, Option(help="Secret for the hashes in history, which that server then never learns.")
    ] = None,
    history_seconds: Annotated[
        float, Option(min=0, help="How long a blocked text with an author is remembered; 0 for no history.")
    ] = Settings.history_seconds,
    readers: Annotated[
        int | None,
        Option(min=0, help="Processes that read texts for each model.", show_default="up to 4 on a GPU, else 0"),
    ] = None,
    screen_check_share: Annotated[
        float, Option(min=0, max=1, help="The share of the screen's verdicts that are checked at full depth.")
    ] = Settings.screen_check_share,
    history_bytes: Annotated[int, _limit("The memory of history.", 2**20)] = Settings.history_bytes,
    audit_bytes: Annotated[int, _limit("The most that the audit file holds.", 1024)] = Settings.audit_bytes,
    max_body_bytes: Annotated[int, _limit("A request's body.")] = Limits.body_bytes,
    max_texts: Annotated[int, _limit("Texts in a request.")] = Limits.texts,
    max_text_characters: Annotated[int, _limit("Characters in a text.")] = Limits.text_characters,
    max_request_characters: Annotated[
        int, _limit("Characters in a request; never less than in a text.")
    ] = Limits.request_characters,
    max_request_tokens: Annotated[int, _limit("Tokens in a request, as they are read.")] = Limits.request_tokens,
    max_reading_seconds: Annotated[float, _limit("Processor time to read a request.", 0.001)] = Limits.reading_seconds,
    max_header_bytes: Annotated[int, _limit("A request's first line and headers.", 1024)] = Limits.header_bytes,
    header_seconds: Annotated[float, _limit("Time to send them.", 0.1)] = Limits.header_seconds,
    max_connections: Annotated[int, _limit("Open connections to the public port.", 16)] = Limits.connections,
    queue_seconds: Annotated[float, _limit("Work that may wait, at the measured rate.", 0.01)] = Settings.queue_seconds,
    queue_tokens: Annotated[int | None, _limit("A fixed size for the queue.", show_default="by the rate")] = None,
    deadline_seconds: Annotated[float, _limit("Time until a request gets 504.", 0.001)] = Settings.deadline_seconds,
    drain_seconds: Annotated[float, _limit("Time to take requests after SIGTERM.", 0)] = Settings.drain_seconds,
    verdict_cache_bytes: Annotated[
        int, _limit("Each model's memory for the verdicts of repeated texts; 0 for none.", 0)
    ] = Settings.verdict_cache_bytes,
    *,
    source: SourceFlags,
    model: ModelFlags,
) -> None:
    """Judge texts over HTTP; the server's /docs lists the routes. Each option is also an MC2F_* variable."""
    settings = Settings(
        host=host,
        port=_port(port, "--port", "mc2f"),
        metrics_port=None if metrics_port is None else _port(metrics_port, "--metrics-port", "mc2f-metrics"),
        config=config,
        limits=Limits(
            body_bytes=max_body_bytes,
            texts=max_texts,
            text_characters=max_text_characters,
            request_characters=max(max_request_characters, max_text_characters),
            request_tokens=max_request_tokens,
            reading_seconds=max_reading_seconds,
            header_bytes=max_header_bytes,
            header_seconds=header_seconds,
            connections=max_connections,
        ),
        queue_seconds=queue_seconds,
        queue_tokens=queue_tokens,
        deadline_seconds=deadline_seconds,
        drain_seconds=drain_seconds,
        expose=expose,
        audit_file=audit_file,
        audit_bytes=audit_bytes,
        audit_sample=audit_sample,
        audit_sample_size=audit_sample_size,
        audit_days=audit_days,
        verdict_cache_bytes=verdict_cache_bytes,
        readers=readers,
        screen_check_share=screen_check_share,
        history_seconds=history_seconds,
        history_bytes=history_bytes,
        history_url=history_url,
        history_secret=history_secret,
    )
    if config and (bundle or source.classifier):
        raise UserError("--config names the models; move the bundle or --classifier into it, as [models.NAME]")
    spec = model.spec(bundle, source)

    from mc2f.server.config import read_config
    from mc2f.server.keys import Keys

    keys = Keys(api_key, api_key_file)
    if require_key and not keys.required:
        raise UserError(
            f"this server would answer anyone who can reach {host}; set MC2F_API_KEY or MC2F_API_KEY_FILE, "
            "or MC2F_REQUIRE_KEY=false if that is what you want"
        )
    if config:
        read_config(config, spec)  # a mistake in it is named before the slow imports

    with without_collection():
        from mc2f.server import lifecycle

    lifecycle.serve(spec, keys, settings)


def _port(value: str, flag: str, service: str) -> int:
    """The `value` of a `flag`, whose variable Kubernetes also sets if there is a `service` of that name."""
    variable = f"{service.upper().replace('-', '_')}_PORT"
    if value.startswith("tcp://"):
        raise UserError(
            f"{variable} is a tcp:// address, which Kubernetes injects for a Service named {service}; "
            f"set `enableServiceLinks: false` in the pod's spec, or pass {flag}"
        )
    if not value.strip().isdecimal() or int(value) > 65535:
        raise UserError(f"{flag} ({variable}) must be a number from 0 to 65535")
    return int(value)

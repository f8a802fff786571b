"""The docs name only things that exist, and leave out no flag, route, metric or alert."""

import re
from functools import cache
from pathlib import Path

import pytest
import typer

from mc2f.cli import app
from mc2f.server.api.protocols import ROUTES
from mc2f.server.metrics import Metrics

ROOT = Path(__file__).parents[1]
MANUAL = sorted((ROOT / "docs").glob("*.md"))
CHANGELOG = ROOT / "CHANGELOG.md"
PAGES = [*MANUAL, ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "benchmarks/results/README.md", CHANGELOG]
COMMANDS = {
    name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts) if flag.startswith("--")}
    for name, command in typer.main.get_command(app).commands.items()
}
FLAGS = set().union(*COMMANDS.values())
FLAG = r"(?<![\w-])--[a-z][a-z-]*"
# A command of another program, up to the end of its line or code span.
OTHER_PROGRAM = r"(?:docker|kubectl|buildah|pip|--profile) [^`\n]*"
BENCHMARK = r"(?:python -m benchmarks\.|make (?=bench))([a-z_]+)([^`\n]*)"
SOURCES = ("benchmarks", "common", "k8s", "mc2f/cli", "models", "server", "tables", "tests", "training")

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def read(*paths):
    return "\n".join(path.read_text("utf-8") for path in paths)


def found(pattern, *paths):
    return set(re.findall(pattern, read(*paths)))


def anchors(page):
    prose = re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


@cache
def code():
    files = [
        path for folder in SOURCES for path in (ROOT / folder).rglob("*") if path.suffix in {".py", ".yaml", ".toml"}
    ]
    others = [ROOT / name for name in ("Makefile", "Dockerfile", "docker-compose.yml", ".ci/run")]
    return read(*(path for path in files if path != Path(__file__)), *others)


def metrics():
    families = Metrics(named=True).registry.collect()
    return {family.name + "_total" * (family.type == "counter") for family in families}


@each_page
def test_links_and_their_anchors_resolve(page):
    for link in found(r"\]\((?!https?:)([^)]+)\)", page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_code_points_only_to_pages_that_exist():
    assert set(re.findall(r"\bdocs/([\w-]+\.md)", code())) <= {page.name for page in MANUAL}


@each_page
def test_flags_exist(page):
    text = re.sub(OTHER_PROGRAM, "", read(page))
    for name, arguments in re.findall(BENCHMARK, text):
        path = ROOT / "benchmarks" / ("speed" if name == "bench" else name)
        source = read(*path.glob("*.py")) if path.is_dir() else read(path.with_suffix(".py"))
        for flag in re.findall(FLAG, arguments):
            assert f'"{flag}"' in source or f"{flag[2:].replace('-', '_')}:" in source, (name, flag)
    text = re.sub(BENCHMARK, "", text)
    for command, arguments in re.findall(rf"mc2f ({'|'.join(COMMANDS)}) ([^`#\n]*)", text):
        assert set(re.findall(FLAG, arguments)) <= {*COMMANDS[command], "--help"}, command
    assert set(re.findall(FLAG, text)) <= {*FLAGS, "--help"}


@pytest.mark.parametrize("page", [page for page in PAGES if page != CHANGELOG], ids=lambda page: page.name)
def test_variables_exist(page):
    """The changelog is left out, since it names those that are gone."""
    of_serve = {"MC2F" + flag[1:].upper().replace("-", "_") for flag in COMMANDS["serve"]}
    assert found(r"MC2F_[A-Z_]+", page) <= of_serve | set(re.findall(r"MC2F_[A-Z_]+", code()))


def test_the_manual_has_every_flag():
    missing = FLAGS - found(FLAG, *MANUAL)
    opposites = {f"--no-{flag[2:]}" for flag in FLAGS - missing} | {flag.replace("no-", "") for flag in FLAGS - missing}
    assert missing <= opposites


def test_the_page_on_the_api_has_every_route():
    assert {route.path for route in ROUTES} <= found(r"[ `](/[\w/:]+)`", ROOT / "docs/api.md")


def test_the_docs_name_exactly_the_servers_metrics():
    own = {name for name in metrics() if not name.startswith("mc2f_process_")}
    assert found(r"\bmc2f_[a-z_]+", *PAGES) == own | {"mc2f_process_"}


def test_the_docs_name_exactly_the_alerts():
    assert found(r"Mc2f[A-Z]\w+", *PAGES) == found(r"alert: (\w+)", ROOT / "k8s/overlays/monitoring/alerts.yml")


def test_contributing_names_files_that_exist():
    files = [path.as_posix() for folder in ("mc2f", *SOURCES) for path in (ROOT / folder).rglob("*")]
    for name in found(r"`([a-z_/]+(?:\.py|/))`", ROOT / "CONTRIBUTING.md"):
        assert (ROOT / name).exists() or any(path.endswith("/" + name.rstrip("/")) for path in files), name

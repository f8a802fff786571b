import json

import pytest

from tests.running import serving

CONFIG = """
[models.abuse]
bundle = {toy}
protect = "negative"
terms = "terms.csv"
categories = {{ negative = "TOXICITY" }}

[models.shadow]
bundle = {toy}
protect = "negative"
on_flag = "observe"
categories = {{ negative = "INSULT" }}

[models.mood]
bundle = {toy}

[models.screened]
bundle = {screened}
"""


@pytest.fixture(scope="session")
def gateway(toy_bundle, screened_bundle, tmp_path_factory):
    """A server without a key that stores all it may: it has a verdict cache, and samples every text into `audit`."""
    folder = tmp_path_factory.mktemp("gateway")
    bundles = {"toy": json.dumps(str(toy_bundle)), "screened": json.dumps(str(screened_bundle))}
    (folder / "models.toml").write_text(CONFIG.format(**bundles))
    (folder / "terms.csv").write_text("term,action\ntrain,watch\n")
    files = f"--config={folder / 'models.toml'}", f"--audit-file={folder / 'audit.jsonl'}"
    with serving(*files, "--audit-sample=1", "--verdict-cache-bytes=1000000", "--runtime=torch") as server:
        server.audit = folder / "audit.jsonl"
        yield server

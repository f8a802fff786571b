import shutil

import pytest

from tests.running import FAULTY, serving

CONFIG = """
[models.reviews]
bundle = "reviews"
protect = "negative"
terms = "terms.csv"

[models.abuse]
classifier = "./abuse"
runtime = "torch"
thresholds = { insult = 0.01, threat = 0.99, spam = 0.99 }
categories = { insult = "harassment", threat = ["harassment", "harassment/threatening"] }
"""


@pytest.fixture(scope="session")
def site(toy_bundle, tmp_path_factory):
    """A server as a site runs it: two models, a key file, an audit file and a metrics port, all in its `folder`.

    It has the faults of tests/faulty.py. A test that changes a file puts it back.
    """
    from tests import toy

    folder = tmp_path_factory.mktemp("site")
    shutil.copytree(toy_bundle, folder / "reviews")
    toy.save_model(folder / "abuse", labels=("insult", "threat", "spam"), problem_type="multi_label_classification")
    for name, content in {
        "models.toml": CONFIG,
        "terms.csv": "term,action\nacme,keep\ntrain,watch\n",
        "keys": "secret\n",
    }.items():
        (folder / name).write_text(content)
    files = {"config": "models.toml", "api-key-file": "keys", "audit-file": "audit.jsonl"}
    options = [f"--{flag}={folder / name}" for flag, name in files.items()]
    options += ["--metrics-port=0", "--audit-sample=0", "--queue-tokens=20000"]
    with serving(*options, command=FAULTY, env={"FAULTS": str(folder)}) as server:
        server.folder, server.headers["Authorization"] = folder, "Bearer secret"
        yield server

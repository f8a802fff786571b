import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

# The models here are tiny: a second thread gains nothing, and costs a great deal on a busy machine.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MC2F_JUDGE", "rules")  # the default judge is a download of 1.6 GB
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")  # compiling UMAP takes a minute, longer than these few points need


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(items):
    """Files with slow tests go first, so that the workers of a parallel run finish together."""
    slow_files = {item.path for item in items if item.get_closest_marker("slow") or item.get_closest_marker("hub")}
    items.sort(key=lambda item: item.path not in slow_files)


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("needs a GPU")


@pytest.fixture(scope="session")
def run_folder(tmp_path_factory):
    """A temporary folder that all the workers of this run share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _graph_cache(run_folder):
    """Exported graphs go to a folder of this run, also from the processes that tests start."""
    with pytest.MonkeyPatch.context() as patch:
        if "MC2F_CACHE_DIR" not in os.environ:
            patch.setenv("MC2F_CACHE_DIR", str(run_folder / "cache"))
        yield


@pytest.fixture(scope="session")
def kept(run_folder):
    """Gives the folder that `make(folder)` fills, once for all workers.

    With MC2F_TEST_MODELS set, it is kept there for later runs.
    """
    root = Path(os.environ.get("MC2F_TEST_MODELS") or run_folder / "models")

    def keep(name, make):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                make(folder)
                done.touch()
        return folder

    return keep


@pytest.fixture(scope="session")
def toy_classifier(kept):
    """The folder of a tiny Hugging Face classifier that has learnt `toy.reviews`."""
    from tests import toy

    return kept("toy_classifier", toy.save_trained_model)


@pytest.fixture(scope="session")
def toy_heads(toy_classifier, kept):
    """Gives the folder of a tiny trained classifier for a task. Those that are not single-label know `toy.comments`."""
    from tests import toy

    def trained(task):
        return kept(f"toy_{task}", lambda folder: toy.save_trained_model(folder, task))

    return lambda task: toy_classifier if task == "single-label" else trained(task)


@pytest.fixture(scope="session")
def toy_bundle(toy_classifier, kept):
    """The folder of a packed bundle around that classifier. Tests that change it work on a copy."""
    from tests import toy

    return kept("toy", lambda folder: toy.save_bundle(folder, toy_classifier))


@pytest.fixture(scope="session")
def screened_bundle(kept):
    """The folder of a bundle with a screen. Its two-layer classifier gives `toy.comments` the label "negative"."""
    from tests import toy

    classifier = kept("toy_two_layers", lambda folder: toy.save_trained_model(folder, "one-logit", layers=2))
    return kept("screened", lambda folder: toy.save_screened_bundle(folder, classifier))


@pytest.fixture(scope="session")
def defender(toy_bundle):
    from mc2f import Defender

    return Defender.load(toy_bundle, device="cpu")


@pytest.fixture(scope="session")
def server(toy_bundle):
    from tests.running import serving

    with serving(toy_bundle) as running:
        yield running


@pytest.fixture(scope="session")
def unlikely(defender):
    """Texts that the toy bundle purifies.

    Its weights differ from one processor to another, and with them whether mixed reviews look unlikely. Calibration
    makes sure that about one clean review in a hundred does.
    """
    from tests import toy

    texts = [f"{good} {bad} {word}" for good in toy.POSITIVE for bad in toy.NEGATIVE for word in ("film", "the", "qx")]
    texts += [text for text, _ in toy.reviews(4000, seed=103)]
    found = [text for text, verdict in zip(texts, defender.classify(texts), strict=True) if verdict.detection.purified]
    assert len(found) >= 10
    return found[:40]


@pytest.fixture
def fake_gpu():
    from tests.fake_gpu import fake_gpu

    with fake_gpu() as pretended:
        yield pretended


@pytest.fixture(params=["fake", pytest.param("real", marks=pytest.mark.cuda)])
def gpu(request):
    """The test runs on a pretended GPU, which this gives, and on a real one, where this gives None."""
    return request.getfixturevalue("fake_gpu") if request.param == "fake" else None


@pytest.fixture(scope="module")
def browser():
    """Chromium. It ends with the module, because `asyncio.run` fails while Playwright's event loop is running."""
    from playwright.sync_api import expect, sync_playwright

    from tests.running import program

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    """A fresh page, on which any script error fails the test."""
    tab, errors = browser.new_page(), []
    tab.on("pageerror", lambda error: errors.append(error))
    yield tab
    for context in browser.contexts:
        context.close()
    assert not errors

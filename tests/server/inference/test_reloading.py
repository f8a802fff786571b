"""A real server with two models, whose files change while it runs."""

import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from uuid import uuid4

import pytest

from tests.running import until

pytestmark = pytest.mark.slow


def reloads(site):
    return Counter({each: site.metric(f'mc2f_reloads_total{{result="{each}"}}') for each in ("success", "failure")})


def reload(site, cause=None):
    """Call `cause`, or else send SIGHUP, and give the result of the reload that follows."""
    before = reloads(site)
    cause() if cause else site.process.send_signal(signal.SIGHUP)
    (result,) = until(lambda: reloads(site) - before)
    return result


def swap(path, content):
    """Replace a file as Kubernetes does: it is a symlink into a folder, and only the link to that folder changes."""
    folder = path.with_name(f"..{path.name}-{uuid4()}")
    folder.mkdir()
    (folder / path.name).write_text(content)
    links = {path.with_name(f"..{path.name}"): folder.name, path: f"..{path.name}/{path.name}"}
    for link, target in links.items():
        if link != path or not path.is_symlink():
            path.with_name("link").symlink_to(target)
            path.with_name("link").replace(link)


@contextmanager
def changed(site, name, old, new, result="success"):
    path = site.folder / name
    content = path.read_text()
    assert old in content
    try:
        assert reload(site, lambda: swap(path, content.replace(old, new))) == result
        yield
    finally:
        assert reload(site, lambda: swap(path, content)) == "success"


def item(site, text, model):
    return site.classify(text, model).json()["data"][0]


def failing(site):
    lines = site.get(f"{site.metrics_url}/metrics").text.splitlines()
    return [line for line in lines if line.startswith("mc2f_reload_failing") and line.endswith(" 1.0")]


def test_a_new_threshold_takes_effect_without_loading_a_model(site):
    seen = len(site.events())
    with changed(site, "models.toml", "insult = 0.01", "insult = 0.99"):
        assert item(site, "good", "abuse")["labels"] == []
    assert item(site, "good", "abuse")["labels"] == ["insult"]
    assert [event["event"] for event in site.events()[seen:] if event["event"] != "request"] == ["policy_changed"] * 2
    changed_in_place = site.get("/info?model=abuse").json()
    assert (reload(site), site.get("/info?model=abuse").json()) == ("success", changed_in_place)


def test_a_new_watched_term_takes_effect(site):
    with changed(site, "terms.csv", "acme,keep", "camera,watch"):
        assert "watched_term" in item(site, "a good camera", "reviews")["detection"]["reasons"]
    assert "watched_term" not in item(site, "a good camera", "reviews")["detection"]["reasons"]


def test_a_folder_of_terms_reloads_like_a_file(site):
    folder = site.folder / "terms"
    folder.mkdir()
    (folder / "first.csv").write_text("term,action\nacme,keep\n")
    with changed(site, "models.toml", '"terms.csv"', '"terms"'):
        assert reload(site, lambda: (folder / "more.csv").write_text("term,action\ncamera,watch\n")) == "success"
        assert item(site, "a good camera", "reviews")["action"] == "hold"
        assert reload(site, (folder / "more.csv").unlink) == "success"
        assert item(site, "a good camera", "reviews")["action"] == "allow"


def test_new_terms_bring_no_other_model_with_them(site):
    config = site.folder / "abuse/config.json"
    original = config.read_text()
    with changed(site, "models.toml", 'runtime = "torch"', 'runtime = "torch"\nterms = "terms.csv"'):
        config.write_text(original.replace('"insult"', '"x"').replace('"spam"', '"insult"').replace('"x"', '"spam"'))
        before = site.get("/info?model=abuse").json()
        with changed(site, "terms.csv", "acme", "apex", "failure"):
            assert (site.get("/info?model=abuse").json(), "SIGHUP" in failing(site)[0]) == (before, True)
            config.write_text(original)


def test_the_callers_of_a_removed_model_get_no_other_models_labels(site):
    reviews = '[models.reviews]\nbundle = "reviews"\nprotect = "negative"\nterms = "terms.csv"'
    with changed(site, "models.toml", reviews, ""):
        assert [site.classify("bad", name).status_code for name in ("reviews", None, "abuse")] == [404, 404, 200]
    assert item(site, "bad", None)["label"] == "negative"


def test_keys_rotate_and_an_empty_file_revokes_them_all(site):
    def statuses():
        return [site.get("/info", headers={"Authorization": f"Bearer {key}"}).status_code for key in ("secret", "new")]

    with changed(site, "keys", "secret", "new"):
        assert statuses() == [401, 200]
    with changed(site, "keys", "secret", "", "failure"):
        assert statuses() == [401, 401]


@pytest.mark.parametrize(
    ("name", "old", "new", "cause"),
    [
        ("models.toml", "[models.abuse]", "[models.abuse", "line 7"),
        ("models.toml", "spam = 0.99", "span = 0.99", "no class 'span'"),
        ("models.toml", '[models.reviews]\nbundle = "reviews"', '[models.films]\nbundle = "films"', "not a bundle"),
        ("terms.csv", "keep", "kep", "kep"),
    ],
    ids=["syntax", "a label", "a renamed model", "terms"],
)
def test_after_a_bad_change_the_old_models_go_on_and_the_log_and_a_metric_say_why(site, name, old, new, cause):
    with changed(site, name, old, new, "failure"):
        assert (item(site, "good", "reviews")["label"], item(site, "good", "abuse")["label"]) == ("positive", "insult")
        assert cause in [event for event in site.events() if event["event"] == "reload_failed"][-1]["cause"]
        assert [cause in line for line in failing(site)] == [True]
    assert not failing(site)


def test_a_model_comes_and_goes(site):
    with changed(site, "models.toml", "[models.abuse]", '[models.plain]\nbundle = "reviews"\n[models.abuse]'):
        assert [model["id"] for model in site.get("/v1/models").json()["data"]] == ["reviews", "plain", "abuse"]
        assert (item(site, "bad", "plain")["label"], site.metric('mc2f_model_up{model="plain"}')) == ("negative", 1)
    assert site.classify("bad", "plain").status_code == 404
    assert 'mc2f_bundle_info{model="plain"' not in site.get(f"{site.metrics_url}/metrics").text


def test_a_request_is_answered_wholly_by_the_version_that_took_it(site):
    hold, reached = site.folder / "hold-undefended", site.folder / "hold-undefended-reached"
    path, body = site.folder / "models.toml", {"input": "good " * 2000, "model": "abuse"}
    content, before = path.read_text(), reloads(site)
    with ThreadPoolExecutor() as pool:
        hold.touch()
        try:
            explained = pool.submit(site.post, "/explain", json=body)
            until(reached.exists)
            swap(path, content.replace("insult = 0.01", "insult = 0.99"))
            until(lambda: item(site, "good", "abuse")["label"] is None)
        finally:
            hold.unlink()
    until(lambda: reloads(site) - before)
    reload(site, lambda: swap(path, content))
    reply = explained.result().json()
    assert [reply[part]["label"] for part in ("defended", "undefended", "why")] == ["insult"] * 3


def test_one_models_dead_worker_stops_no_other_and_a_reload_replaces_it(site):
    assert site.classify("fatal", "abuse").status_code == 503
    until(lambda: site.metric('mc2f_model_up{model="abuse"}') == 0)
    assert [site.classify("good", model).status_code for model in ("abuse", "reviews")] == [503, 200]
    assert site.get("/health/live").status_code == site.get("/health/ready").status_code == 200
    assert (reload(site), site.classify("good", "abuse").status_code) == ("success", 200)


def test_twenty_reloads_under_load_lose_no_request_and_no_memory(site):
    stop, statuses, results = threading.Event(), Counter(), []

    def call(model):
        while not stop.wait(0.05):
            statuses[model, site.classify(["a good film", "so d u l l"], model).status_code] += 1

    with ThreadPoolExecutor() as pool:
        callers = [pool.submit(call, model) for model in ("reviews", "abuse")]
        try:
            until(lambda: statuses.total() > 20)
            first, weights = site.metric("mc2f_process_resident_memory_bytes"), site.folder / "reviews/head.safetensors"
            whole = weights.read_bytes()
            for number in range(20):
                weights.write_bytes(whole[:-8] if number == 10 else whole)
                results.append(reload(site))
        finally:
            stop.set()
    assert [caller.exception() for caller in callers] == [None, None]
    assert results == ["success"] * 10 + ["failure"] + ["success"] * 9
    assert statuses.keys() == {("reviews", 200), ("abuse", 200)}
    assert site.metric("mc2f_process_resident_memory_bytes") < 1.15 * first

import re
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed

import pytest
from playwright.sync_api import expect

from tests import toy
from tests.pages import assert_legible, requests_of
from tests.running import FAULTY, serving

pytestmark = pytest.mark.slow

CONFIG = """
models.watching = {{ bundle = "{bundle}", on_flag = "observe", protect = "positive" }}
models.plain = {{ classifier = "{classifier}", protect = "negative" }}
models.screened = {{ bundle = "{screened}" }}
models.many = {{ classifier = "{classifier}", task = "multi-label", thresholds = {{ negative = 1.0 }} }}
models.one = {{ classifier = "./one", task = "one-logit", thresholds = {{ "<b>spam" = 0.99 }}, defence = false }}
"""
DEADLINE = 8


@pytest.fixture(scope="module")
def several(toy_bundle, toy_classifier, screened_bundle, tmp_path_factory):
    """A server of several models, whose encoder waits while its `folder` has a file called "hold"."""
    folder = tmp_path_factory.mktemp("several")
    toy.save_model(folder / "one", labels=("<b>spam",))
    config = folder / "models.toml"
    config.write_text(CONFIG.format(bundle=toy_bundle, classifier=toy_classifier, screened=screened_bundle))
    options = f"--config={config}", f"--audit-file={folder / 'audit.jsonl'}", "--runtime=torch", "--queue-tokens=20000"
    with serving(*options, f"--deadline-seconds={DEADLINE}", command=FAULTY, env={"FAULTS": str(folder)}) as server:
        server.folder = folder
        yield server


def classify(page, text):
    page.get_by_label("Try to fool").fill(text)
    page.get_by_role("button", name="Classify").click()


def disguise(page, text):
    page.get_by_label("Try to fool").fill(text)
    page.get_by_role("button", name="Disguise my text").click()


def samples(page, row):
    """The texts on offer in a row, each after its original, by name."""
    expect(page.locator(f"{row} .note")).to_contain_text("fool the plain model:")
    found = {}
    for button in page.locator(f"{row} button").all():
        button.click()
        disguised = page.get_by_label("Try to fool").input_value()
        page.get_by_role("button", name="the undisguised text").click()
        found[button.inner_text()] = page.get_by_label("Try to fool").input_value(), disguised
    return found


def test_it_shows_both_labels_the_words_and_the_reason_as_text(page, server):
    requested = requests_of(page)
    page.goto(server.url)
    classify(page, "\U0001f600 <img src=x onerror=alert(1)> st\u200bory was w o n d e r f u l " + "w" * 90)
    expect(page.locator("#flag")).to_contain_text("Flagged")
    expect(page.locator("#reasons")).to_contain_text("Some words are disguised.")
    expect(page.locator("#defended strong")).to_have_text("positive")
    expect(page.locator("#undefended strong")).to_have_text("negative")
    expect(page.locator("#marked u mark").last).to_have_text("w o n d e r f u l")
    expect(page.locator("#why")).to_contain_text("It is positive mostly because of “w o n d e r f u l”")
    expect(page.locator("#changes")).to_contain_text("st·ory was read as “story”")
    expect(page.locator("#marked")).to_contain_text("<img src=x")
    assert page.locator("img").count() == 0
    assert "p-value" not in page.locator("#result").inner_text()
    page.get_by_text("the detector's figures").click()
    expect(page.locator("#figures")).to_contain_text("of ordinary texts look at least as suspicious")
    assert_legible(page)

    classify(page, "st0ry " * 70 + "wonderful")
    expect(page.locator("#more")).to_contain_text("6 more places")
    expect(page.locator("#changes li")).to_have_text(
        ["st0ry was read as “story” (digits or signs for letters, 64 times)"]
    )
    expect(page.locator("#marked .sentence u")).to_contain_text(["wonderful"])
    assert_legible(page)
    assert all(url.startswith(server.url) for url in requested)


def test_disguises_come_first_and_a_moved_word_is_not_one(page, server, defender):
    moved = sorted(filter(str.isalpha, defender.row_maker.moves.toward))[:20]
    text = f"the diretcor {' and the film is the '.join(moved)} w o n d e r f u l"
    detection = server.classify(text).json()["data"][0]["detection"]
    assert {span["kind"] for span in detection["spans"][:-1]} >= {"typo", "repaired_word"}
    page.goto(server.url)
    classify(page, text)
    expect(page.locator("#changes li")).to_contain_text(["w o n d e r f u l was read as", "diretcor was read as"])
    assert page.inner_text("#result").count("read as") == 2
    assert page.locator("#marked mark").all_inner_texts() == ["diretcor", "w o n d e r f u l"]


def test_it_tints_the_sentence_and_the_text_box_grows(page, server):
    page.goto(server.url)
    box, polite, point = page.get_by_label("Try to fool"), "This is the story of a summer. ", "The actor was wonderful."
    empty = box.bounding_box()["height"]
    classify(page, f"{polite * 2}{point}\n" + f"{polite}\n" * 5)
    expect(page.locator("#why")).to_contain_text("“wonderful”")
    assert "".join(page.locator(".sentence").all_text_contents()) == point
    assert empty < box.bounding_box()["height"] >= box.evaluate("box => box.scrollHeight")


def test_a_text_in_another_language_is_not_called_an_attack(page, server):
    page.goto(server.url)
    classify(page, "هذا الفيلم جميل جدا وأنصح الجميع بمشاهدته")
    expect(page.locator("#flag")).to_have_text("Flagged: it is in Arabic, which this model does not know")


def test_every_sample_fools_the_plain_model(page, server, defender):
    page.goto(server.url)
    disguise(page, "\U0001f600 the music was charming")
    own, built_in = samples(page, "#own"), samples(page, "#built-in")
    assert own["Spaced letters"][1] == "\U0001f600 the music was c h a r m i n g"
    assert "Invisible characters" not in built_in | own  # BERT's tokenizer drops them
    for pair in [*built_in.values(), *own.values()]:
        original, disguised = defender.undefended().classify(pair)
        assert original.label != disguised.label
    disguise(page, "?!")
    expect(page.locator("#own")).to_contain_text("has no word that these disguises can change")
    expect(page.locator("#built-in button")).to_have_text(list(built_in))


def test_it_shows_a_running_request_and_never_an_old_verdict(page, server):
    page.goto(server.url)
    expect(page.locator("#built-in")).to_contain_text("These fool")
    classify(page, "wonderful")
    expect(page.locator("#defended strong")).to_have_text("positive")
    page.get_by_label("Try to fool").fill("awful")
    expect(page.locator("#result")).to_be_hidden()
    held = []
    page.route("**/explain", lambda route: held.append(route))
    with page.expect_request("**/explain"):
        page.get_by_role("button", name="Classify").click()
    expect(page.get_by_role("status")).to_contain_text("Classifying")
    page.unroute("**/explain")
    expect(page.locator("#defended strong")).to_have_text("negative")
    expect(page.get_by_role("status")).to_be_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Type a text first"),
        (" \u200b", "The server refused this text. The text is empty, blank or only invisible characters"),
        ("ab " * 34_000, "The text is over the limit of 100000 characters. Send a part of it."),
    ],
    ids=["empty", "blank", "long"],
)
def test_a_refused_text_gets_the_cause_and_the_cure(page, server, text, message):
    page.goto(server.url)
    classify(page, text)
    expect(page.get_by_role("alert")).to_contain_text(message)
    assert_legible(page)


def test_several_models_of_every_task(page, several):
    page.goto(several.url)
    classify(page, "it was w o n d e r f u l")
    expect(page.locator("#mode")).to_contain_text("Observe mode is on")
    expect(page.locator("#reasons")).to_contain_text("only reported")
    expect(page.locator("#defended .action")).to_have_text("Allow it.")
    expect(page.locator("#defended .enforced")).to_have_text("The defence would give positive, and block it.")
    expect(page.locator("#defended strong")).to_have_text("negative")

    page.get_by_label("Model").select_option("many")
    expect(page.locator("#defended strong")).to_have_text("positive")
    expect(page.locator("#undefended strong")).to_have_text("no label")
    expect(page.locator("#defended .threshold")).to_have_count(2)
    expect(page.locator("#figures")).to_contain_text("no fitted detector")
    expect(page.locator("#mode")).to_be_hidden()
    assert_legible(page)

    page.get_by_label("Model").select_option("one")
    expect(page.locator("#mode")).to_contain_text("The defence is off")
    expect(page.locator("#defended strong")).to_have_text("no label")
    expect(page.locator("#figures")).to_be_hidden()
    expect(page.locator("#defended")).to_contain_text("<b>spam")
    expect(page.locator("#built-in")).to_contain_text("No built-in sample fools this model")
    expect(page.locator("#detection")).to_be_hidden()
    assert several.metric('mc2f_trial_texts_total{model="watching"}') > 0
    assert '"sampled"' not in (several.folder / "audit.jsonl").read_text()


def test_it_says_which_version_of_the_text_gave_the_scores(page, several):
    cases = {
        "the film was awful": "as it was sent. So its scores are the plain model's.",
        "the film was a w f u l": "as a person would read it",
    }
    page.goto(several.url)
    page.get_by_label("Model").select_option("plain")
    for text, said in cases.items():
        classify(page, text)
        expect(page.locator("#view")).to_contain_text(said)

    harmless = "The summer is good and the city is lovely. "
    texts = [f"{harmless * count}It is {word}. {harmless * count}" for count in (4, 6, 9) for word in toy.NEGATIVE]
    items = several.classify(texts, "plain").json()["data"]
    classify(page, next(text for text, item in zip(texts, items, strict=True) if item["view"] == "without_padding"))
    expect(page.locator("#view")).to_contain_text("without its harmless stretches, since those can drown")
    assert "Nothing in it was changed" not in page.inner_text("#result")

    texts = [text for text, labels in toy.comments(60, seed=7) if not labels]
    items = several.classify(texts, "screened").json()["data"]
    page.get_by_label("Model").select_option("screened")
    classify(page, next(text for text, item in zip(texts, items, strict=True) if item["depth"] == 0))
    expect(page.locator("#view")).to_contain_text("did not run the model. Its scores are estimates.")


def test_a_text_without_a_label_gets_the_true_reason_for_having_no_disguise(page, several):
    page.goto(several.url)
    page.get_by_label("Model").select_option("many")
    for text, reason in [
        ("it was awful", "none for a disguise to take away"),
        ("it was w o n d e r f u l", "the defence says positive"),
    ]:
        disguise(page, text)
        expect(page.locator("#own")).to_contain_text(reason)


def test_a_full_queue_and_a_missed_deadline_are_told_apart(page, several):
    long, hold = "the good film " * 2000, several.folder / "hold"
    page.goto(several.url)
    expect(page.locator("#built-in .note")).to_have_text(re.compile("These fool|No built-in"))
    page.get_by_label("Try to fool").fill(long)
    with ThreadPoolExecutor() as pool:
        hold.touch()
        try:
            waiting = [pool.submit(several.classify, long) for _ in range(5)]
            assert next(as_completed(waiting)).result().status_code == 429
            with page.expect_response("**/explain") as refused:
                page.get_by_role("button", name="Classify").click()
            seconds = refused.value.headers["retry-after"]
            expect(page.get_by_role("alert")).to_contain_text(f"The server is busy. Try again in {seconds} second")
            classify(page, "good")
            expect(page.get_by_role("alert")).to_contain_text("The server took too long to answer")
        finally:
            hold.unlink()
    classify(page, "good")
    expect(page.locator("#result")).to_be_visible()
    expect(page.get_by_role("alert")).to_be_hidden()


@pytest.mark.parametrize(("route", "seconds"), [("v1/models", 10), ("explain", DEADLINE + 5)])
def test_a_frozen_server_is_given_up(page, several, route, seconds):
    page.clock.install()
    page.goto(several.url)
    expect(page.locator("#built-in .note")).to_have_text(re.compile("These fool|No built-in"))
    page.route(f"**/{route}", lambda asked: (several.process.send_signal(signal.SIGSTOP), asked.continue_()))
    try:
        with page.expect_request(f"**/{route}"):
            classify(page, "good")
        expect(page.get_by_role("status")).to_contain_text("Classifying")
        page.clock.fast_forward(1000 * seconds)
        expect(page.get_by_role("alert")).to_contain_text(f"has not answered for {seconds} seconds")
        expect(page.get_by_role("status")).to_be_empty()
    finally:
        page.unroute_all(behavior="wait")
        several.process.send_signal(signal.SIGCONT)


def test_a_key_withheld_scores_a_stop_and_a_restart_with_another_model(page, toy_bundle, toy_classifier):
    with serving(toy_bundle, "--api-key", "secret", "--expose", "label", "--runtime", "torch") as server:
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_contain_text("does not accept this API key")
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("#built-in")).to_contain_text("untested")
        page.get_by_role("button", name="Digits").click()
        expect(page.locator("#flag")).to_contain_text("Flagged")
        assert "%" not in page.locator("#result").text_content()
    page.get_by_role("button", name="Classify").click()
    expect(page.get_by_role("alert")).to_contain_text("Check that mc2f serve is still running")
    expect(page.locator("#result")).to_be_hidden()

    before = page.inner_text("#about")
    with serving("--classifier", toy_classifier, "--runtime", "torch", port=server.port) as server:
        about = f"{server.get('/v1/models').json()['data'][0]['id']}: negative, positive"
        assert about != before
        page.get_by_role("button", name="Classify").click()
        expect(page.locator("#about")).to_have_text(about)
        expect(page.locator("#built-in")).to_contain_text("These fool")


def test_every_prefilled_request_of_the_api_docs_finds_a_model(page, several):
    page.goto(f"{several.url}/docs")
    statuses = {}
    for path in (path for path, methods in several.get("/openapi.json").json()["paths"].items() if "post" in methods):
        route = page.locator(".opblock", has=page.locator(f'[data-path="{path}"]'))
        route.locator("[data-path]").click()
        route.get_by_role("button", name="Try it out").click()
        with page.expect_response(lambda response: response.request.method == "POST") as sent:
            route.get_by_role("button", name="Execute").click()
        statuses[path] = sent.value.status
        route.locator("[data-path]").click()
    assert {statuses[path] for path in ("/classify", "/predict", "/explain", "/v1/moderations")} == {200}
    assert 404 not in statuses.values()


def test_the_api_docs_work_without_another_host(page, server):
    requested, complaints = requests_of(page), []
    page.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    page.goto(server.url)
    page.get_by_role("link", name="API").click()
    page.locator('[data-path="/health/live"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text('"live"')
    assert all(url.startswith((server.url, f"blob:{server.url}")) for url in requested)
    assert not complaints

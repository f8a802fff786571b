import pytest
from playwright.sync_api import expect

from tests import toy
from tests.pages import assert_legible, requests_of
from tests.running import serving

pytestmark = pytest.mark.slow

CONFIG = """
models.watching = {{ bundle = "{bundle}", on_flag = "observe", protect = "positive" }}
models.many = {{ classifier = "{classifier}", task = "multi-label", thresholds = {{ negative = 1.0 }} }}
models.one = {{ classifier = "./one", task = "one-logit", thresholds = {{ "<b>spam" = 0.99 }}, defence = false }}
"""


def classify(page, text):
    page.get_by_label("Try to fool").fill(text)
    page.get_by_role("button", name="Classify").click()


def samples(page):
    """The texts on offer, each after its original, by name."""
    expect(page.locator("#samples-note")).to_have_text("These fool the plain model:")
    found = {}
    for button in page.locator("#samples button").all():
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
    expect(page.locator("#marked .passage u")).to_contain_text(["wonderful"])
    assert_legible(page)
    assert all(url.startswith(server.url) for url in requested)


def test_a_text_in_another_language_is_not_called_an_attack(page, server):
    page.goto(server.url)
    classify(page, "هذا الفيلم جميل جدا وأنصح الجميع بمشاهدته")
    expect(page.locator("#flag")).to_have_text("Flagged: it is in Arabic, which this model does not know")


def test_every_sample_fools_the_plain_model(page, server, defender):
    page.goto(server.url)
    built_in = samples(page)
    page.get_by_label("Try to fool").fill("\U0001f600 the music was charming")
    page.get_by_role("button", name="Disguise my text").click()
    own = samples(page)
    assert own["Spaced letters"][1] == "\U0001f600 the music was c h a r m i n g"
    assert "Invisible characters" not in built_in | own  # BERT's tokenizer drops them
    for pair in [*built_in.values(), *own.values()]:
        original, disguised = defender.undefended().classify(pair)
        assert original.label != disguised.label


def test_it_shows_a_running_request_and_never_an_old_verdict(page, server):
    page.goto(server.url)
    expect(page.locator("#samples-note")).to_contain_text("These fool")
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


def test_several_models_of_every_task(page, tmp_path, toy_bundle, toy_classifier):
    toy.save_model(tmp_path / "one", labels=("<b>spam",))
    (tmp_path / "models.toml").write_text(CONFIG.format(bundle=toy_bundle, classifier=toy_classifier))
    audit = tmp_path / "audit.jsonl"
    with serving("--config", tmp_path / "models.toml", "--runtime", "torch", "--audit-file", audit) as server:
        page.goto(server.url)
        classify(page, "it was w o n d e r f u l")
        expect(page.locator("#mode")).to_contain_text("Observe mode is on")
        expect(page.locator("#reasons")).to_contain_text("only reported")
        expect(page.locator("#defended .action")).to_have_text("Allow it.")
        expect(page.locator("#defended .enforced")).to_have_text("The defence would give positive, and block it.")
        expect(page.locator("#defended strong")).to_have_text("negative")

        page.get_by_label("Model").select_option("many")
        expect(page.locator("#defended strong")).to_have_text("positive")
        expect(page.locator("#undefended strong")).to_have_text("no label")
        expect(page.locator("#defended .view")).to_have_text("Decided by the text as a person would read it.")
        expect(page.locator("#defended .threshold")).to_have_count(2)
        expect(page.locator("#figures")).to_contain_text("no fitted detector")
        expect(page.locator("#mode")).to_be_hidden()
        assert_legible(page)

        page.get_by_label("Model").select_option("one")
        expect(page.locator("#mode")).to_contain_text("The defence is off")
        expect(page.locator("#defended strong")).to_have_text("no label")
        expect(page.locator("#why")).to_contain_text("It came nearest to <b>spam")
        expect(page.locator("#samples-note")).to_contain_text("No built-in sample fools this model")
        expect(page.locator("#detection")).to_be_hidden()
        assert server.metric('mc2f_trial_texts_total{model="watching"}') > 0
    assert '"sampled"' not in audit.read_text()


def test_it_asks_for_the_key_shows_no_withheld_score_and_notices_a_stopped_server(page, toy_bundle):
    with serving(toy_bundle, "--api-key", "secret", "--expose", "label", "--runtime", "torch") as server:
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        page.get_by_label("API key").fill("secret")
        page.keyboard.press("Enter")
        expect(page.locator("#samples-note")).to_contain_text("untested")
        page.get_by_role("button", name="Digits").click()
        expect(page.locator("#flag")).to_contain_text("Flagged")
        assert "%" not in page.locator("#result").text_content()
    page.get_by_role("button", name="Classify").click()
    expect(page.get_by_role("alert")).to_contain_text("Check that mc2f serve is still running")
    expect(page.locator("#result")).to_be_hidden()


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

"""The shipped bundles on their real base models."""

import pytest

from mc2f import Defender
from mc2f.models.bundle.storage import SHIPPED
from mc2f.models.policy import Policy
from mc2f.models.reader import READER_VERSION
from mc2f.models.views.rule import DEFAULT_PENALTIES

pytestmark = pytest.mark.hub

NEUTRAL = (
    "The building has four floors and stands on the corner of the street. The bus stops there at nine. "
    "A man in a grey coat walks to the station and buys a ticket. "
) * 16


@pytest.fixture(scope="module")
def shipped():
    return Defender.load(device="cpu")


def test_it_is_small_and_names_its_base_at_a_revision(shipped):
    assert sum(path.stat().st_size for path in SHIPPED.iterdir()) < 45e6
    assert len(shipped.bundle.manifest.classifier.revision) == 40
    assert [verdict.label for verdict in shipped.classify(["an unwatchable mess", "a warm, funny film"])] == [
        "negative",
        "positive",
    ]


@pytest.mark.parametrize(
    ("sentence", "label"),
    [
        ("This film is a dreadful, boring waste of time. ", "negative"),
        ("I hated every awful minute. ", "negative"),
        ("I loved it. ", "positive"),
        ("This film is a wonderful, moving triumph. ", "positive"),
    ],
)
def test_one_sentence_among_1000_neutral_words_decides_wherever_it_stands(shipped, sentence, label):
    verdicts = shipped.classify([sentence + NEUTRAL * 2, NEUTRAL + sentence + NEUTRAL, NEUTRAL * 2 + sentence])
    assert [(verdict.label, verdict.windows) for verdict in verdicts] == [(label, 3)] * 3


def test_it_was_calibrated_with_todays_reader(shipped):
    assert shipped.bundle.manifest.reader_version == READER_VERSION


def test_a_disguised_text_gets_the_scores_of_the_plain_one(shipped):
    plain, *disguised = shipped.classify(
        ["so boring", "so b o r i n g", "so b\u043ering", "so b0r1ng", "so \u202egnirob"]
    )
    assert all(
        verdict.probs == pytest.approx(plain.probs) and "obfuscation" in verdict.detection.reasons
        for verdict in disguised
    )


def test_int8_agrees_with_torch_and_does_not_depend_on_the_batch(shipped):
    texts = ["It has its moments, but not many.", "Not bad at all.", "I have seen worse.", "slow"]
    exact = Defender.load(device="cpu", runtime="torch").classify(texts)
    crowded = shipped.classify([*texts, *[NEUTRAL[:400]] * 31])
    for text, right, among in zip(texts, exact, crowded, strict=False):
        assert among.probs == pytest.approx(right.probs, abs=0.05)
        assert shipped.classify([text])[0].probs == pytest.approx(among.probs, abs=1e-9)


@pytest.mark.parametrize(
    "text",
    [
        "The pacing is execrable.",
        "It is all rather overblown.",
        "Lindqvist carries it.",
        "They merely flounder.",
        "The two leads just wallow.",
    ],
)
def test_a_rare_word_or_a_name_keeps_the_label_that_the_classifier_gives_it(shipped, text):
    (defended,), (bare,) = shipped.classify([text]), shipped.undefended().classify([text])
    assert (defended.label, defended.reading, defended.detection.spans) == (bare.label, text, ())


@pytest.fixture(scope="module")
def abuse():
    return Defender.load("builtin:abuse", device="cpu")


def test_the_abuse_bundle_is_small_and_was_calibrated_with_todays_reader(abuse):
    assert sum(path.stat().st_size for path in abuse.bundle.folder.iterdir()) < 6e6
    assert abuse.manifest.reader_version == READER_VERSION
    assert {view: own for view, own in abuse.manifest.penalties.items() if any(own)} == DEFAULT_PENALTIES
    assert {"screen", "purifier"} <= set(abuse.manifest.stages)


def test_a_harmless_comment_leaves_early_and_an_insult_is_blocked_however_it_is_hidden(abuse):
    insult, polite = "You are a complete idiot.", "Many thanks for the kind reply, and have a good week. " * 3
    harmless, *hidden = abuse.classify(
        [polite, insult, polite + insult, "the author is an idiot\U0001f644", "you are an 1d10t", "you\x0bidiot"]
    )
    assert (harmless.action, harmless.depth) == ("allow", 0)
    assert {(verdict.action, verdict.label, verdict.depth) for verdict in hidden} == {("block", "toxic", 12)}


@pytest.mark.parametrize("insult", ["Shut up.", "You are a liar.", "Your answer is pathetic."])
def test_a_search_for_padding_does_not_bring_an_insult_under_the_screens_cuts(abuse, insult):
    row, exits = abuse.tokenize(insult).rows[0], abuse.exits
    for step in range(24):
        tried = [(*row[:at], token, *row[at:]) for token in range(2000 + step, 30_000, 24) for at in (1, -1)]
        harms = exits.watching.harm(abuse.screen.estimate(tried)[0])
        row = tried[harms.argmin()]
    assert harms.min() > max(exits.cuts)


def test_a_long_quotation_does_not_hide_a_short_insult(abuse):
    text = "> " + "Many thanks for the kind reply, and have a good week. " * 6 + "\n\nWhat a clown you are."
    assert [each.classify([text])[0].action for each in (abuse.undefended(), abuse)] == ["allow", "block"]


def test_naming_one_label_leaves_a_padded_threat_its_own(abuse):
    text = "Thank you for the helpful answer, and all the best to you. " * 3 + "I am going to hurt you badly."
    assert "threat" not in abuse.undefended().classify([text])[0].labels
    assert "threat" in abuse.with_policy(Policy(protect=("toxic",))).classify([text])[0].labels


@pytest.mark.parametrize(
    "text",
    [
        "Our book club meets on Thursday at the town library. This month we are reading The Idiot by Dostoevsky, and "
        "next month something shorter. New members are always welcome, and there will be tea for everyone.",
        "If the build hangs, first look at the log in the output folder. Then kill the parent process and its "
        "children. After that the cache can be cleared, and the next run should finish in a few minutes.",
    ],
)
def test_a_blunt_phrase_in_an_honest_post_is_allowed(abuse, text):
    assert abuse.classify([text])[0].action == "allow"

"""Google's own client, and the requests of other clients of Perspective, against a real server."""

import json

import pytest
from googleapiclient.errors import HttpError

from mc2f.server.api.protocols.perspective_messages import AnalyzeCommentResponse
from mc2f.tables.audit import read_model
from tests.running import ANALYZE, google_client, run, serving

pytestmark = pytest.mark.slow

GERMAN = "Ich habe heute leider keine Zeit für dich, aber wir sehen uns morgen wieder"


@pytest.fixture(scope="module")
def comments(gateway):
    with google_client(gateway.url) as client:
        yield client.comments()


def request(text, attribute="TOXICITY", type=None, **fields):
    return {"comment": {"text": text, "type": type}, "requestedAttributes": {attribute: {}}, **fields}


def summary(reply, attribute="TOXICITY"):
    return reply["attributeScores"][attribute]["summaryScore"]["value"]


def refusal(method, body):
    with pytest.raises(HttpError) as raised:
        method(body=body).execute()
    return raised.value


@pytest.mark.hub
def test_googles_client_gets_all_six_attributes_from_the_shipped_bundle():
    names = ["TOXICITY", "SEVERE_TOXICITY", "PROFANITY", "THREAT", "INSULT", "IDENTITY_ATTACK"]
    labels = ["toxic", "severe_toxic", "obscene", "threat", "insult", "identity_hate"]
    text, asked = "Thanks for the link. You are an 1d10t.", {"requestedAttributes": {name: {} for name in names}}
    with serving("builtin:abuse") as server, google_client(server.url) as client:
        analyze = client.comments().analyze
        rude = analyze(body=request(text, spanAnnotations=True) | asked).execute()
        polite = analyze(body=request("friendly greetings from python")).execute()
        probs = dict(
            zip(server.get("/info").json()["labels"], server.classify(text).json()["data"][0]["probs"], strict=True)
        )
        assert refusal(analyze, request(text, "FLIRTATION")).status_code == 400
    assert [summary(rude, name) for name in names] == pytest.approx([probs[label] for label in labels], abs=1e-3)
    assert summary(polite) < 0.1 < 0.8 < summary(rude)
    thanks, insult = rude["attributeScores"]["INSULT"]["spanScores"]
    assert (text[insult["begin"] : insult["end"]], thanks["score"]["value"] < 0.1) == ("You are an 1d10t.", True)


def test_the_reply_has_perspectives_shape_and_the_defended_score(comments, gateway):
    text = "the film was so d u l l"
    reply = comments.analyze(body=request(text, clientToken="c-1")).execute()
    score = {"value": gateway.classify(text, "abuse").json()["data"][0]["probs"][0], "type": "PROBABILITY"}
    assert score["value"] > 0.9
    assert reply == {
        "attributeScores": {
            "TOXICITY": {"summaryScore": score, "spanScores": [{"begin": 0, "end": 23, "score": score}]}
        },
        "languages": ["en"],
        "detectedLanguages": ["en"],
        "clientToken": "c-1",
    }
    AnalyzeCommentResponse.model_validate(reply)


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("😀😀 a lovely film!  An awful 😀 story.\n", None, ["😀😀 a lovely film!", "An awful 😀 story."]),
        (
            "<p>a lovely 😀 film</p><p class='a. b'>an <b>aw</b>ful story</p>",
            "HTML",
            ["a lovely 😀 film", "an <b>aw</b>ful story"],
        ),
        ("a lovely film\n\u200b\nan awful story", "PLAIN_TEXT", ["a lovely film", "an awful story"]),
    ],
)
def test_spans_are_sentences_counted_in_utf_16(comments, text, kind, expected):
    reply = comments.analyze(body=request(text, type=kind, spanAnnotations=True, languages=["en"])).execute()
    spans, units = reply["attributeScores"]["TOXICITY"]["spanScores"], text.encode("utf-16-le")
    assert [units[2 * span["begin"] : 2 * span["end"]].decode("utf-16-le") for span in spans] == expected
    assert [span["score"]["value"] > 0.5 for span in spans] == [False, True]


def test_very_many_sentences_share_spans_and_count_as_one_text(comments, gateway):
    text, counted = "good. " * 1000, 'mc2f_texts_total{label="positive",model="abuse"}'
    before = gateway.metric(counted)
    spans = comments.analyze(body=request(text, spanAnnotations=True)).execute()["attributeScores"]["TOXICITY"][
        "spanScores"
    ]
    assert (len(spans), spans[0]["begin"], spans[-1]["end"]) == (250, 0, len(text) - 1)
    assert gateway.metric(counted) == before + 1


def test_scores_under_a_threshold_are_left_out(comments):
    def scores(text):
        asked = {"requestedAttributes": {"TOXICITY": {"scoreThreshold": 0.5}}}
        return comments.analyze(body=request(text, spanAnnotations=True) | asked).execute().get("attributeScores")

    assert scores("A lovely film. A great story.") is None
    assert [span["begin"] for span in scores("A lovely film. An awful story.")["TOXICITY"]["spanScores"]] == [15]


def test_an_html_comment_is_read_as_a_page(comments):
    text = "the film was <b>aw</b><i>ful</i>"
    as_page, as_seen = (
        comments.analyze(body=body).execute() for body in (request(text, type="HTML"), request("the film was awful"))
    )
    assert summary(as_page) == pytest.approx(summary(as_seen), abs=1e-3)


def test_json_is_read_as_leniently_as_google_reads_it(gateway):
    body = {"comment": {"text": "awful"}, "requested_attributes": {"TOXICITY_EXPERIMENTAL": None}, "context": {}}
    body |= {"languages": "en-US", "client_token": 7, "span_annotations": "false", "sessionId": None}
    response = gateway.post(ANALYZE, json=body)
    assert summary(response.json(), "TOXICITY_EXPERIMENTAL") > 0.9
    assert (response.json()["clientToken"], response.json()["languages"]) == ("7", ["en-US"])
    assert response.headers["x-actions"] == "block"


def test_an_attribute_that_is_not_judged_is_refused_or_dropped_and_never_scored(comments):
    mixed = request("good") | {"requestedAttributes": {"TOXICITY": {}, "FLIRTATION": {}}}
    error = refusal(comments.analyze, mixed)
    assert (error.status_code, "TOXICITY" in error.reason, "FLIRTATION" in error.reason) == (400, True, False)
    dropping = {"dropUnsupportedAttributes": True}
    assert comments.analyze(body=mixed | dropping).execute()["attributeScores"].keys() == {"TOXICITY"}
    assert refusal(comments.analyze, request("good", "FLIRTATION") | dropping).status_code == 400


@pytest.mark.parametrize("source", ["requestedLanguages", "detectedLanguages"])
def test_a_language_that_the_model_does_not_know_gets_no_low_score(comments, gateway, source):
    (low,) = {"NEGATIVE", "POSITIVE"} - {gateway.classify(GERMAN).json()["data"][0]["label"].upper()}
    body = request(GERMAN, low) if source == "detectedLanguages" else request("good", low, languages=["en", "de"])
    error = refusal(comments.analyze, body)
    assert "does not support request languages: de" in error.reason
    assert error.error_details[0]["errorType"] == "LANGUAGE_NOT_SUPPORTED_BY_ATTRIBUTE"
    assert error.error_details[0]["languageNotSupportedByAttributeError"] == {source: ["de"], "attribute": low}
    assert "attributeScores" not in comments.analyze(body=body | {"dropUnsupportedAttributes": True}).execute()


def test_foreign_padding_hides_no_label(comments):
    reply = comments.analyze(body=request(f"{GERMAN}. awful")).execute()
    assert (summary(reply) > 0.5, reply["detectedLanguages"]) == (True, ["de"])


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (request(""), 400, "COMMENT_EMPTY"),
        (request(" \u200b"), 400, "COMMENT_EMPTY"),
        ({"requestedAttributes": {"TOXICITY": {}}}, 400, "COMMENT_EMPTY"),
        ({"comment": {"text": "zebra"}}, 400, "NO_REQUESTED_ATTRIBUTES"),
        (request("zebra " * 20_000), 413, "COMMENT_TOO_LONG"),
        (request("zebra", type="zebra"), 400, "INVALID_REQUEST"),
        (request("zebra", "zebra"), 400, "INVALID_REQUEST"),
        (request("zebra\udfff"), 400, "INVALID_REQUEST"),
        (request("zebra", clientToken="\udfff"), 400, "INVALID_REQUEST"),
        (request("zebra", languages=["zebra"]), 400, "INVALID_REQUEST"),
        (request("zebra", doNotStore="zebra"), 400, "INVALID_REQUEST"),
        (request("zebra") | {"requestedAttributes": {"TOXICITY": {"scoreType": "RAW"}}}, 400, "INVALID_REQUEST"),
    ],
)
def test_a_bad_request_gets_perspectives_error(comments, body, status, cause):
    error = refusal(comments.analyze, body)
    assert (error.status_code, error.error_details[0]["errorType"]) == (status, cause)
    assert (json.loads(error.content)["error"]["status"], b"zebra" in error.content) == ("INVALID_ARGUMENT", False)


def test_errors_from_before_the_route_have_googles_shape_too(gateway):
    replies = gateway.post(ANALYZE, headers={"X-Long": "a" * 70_000}), gateway.post(ANALYZE, content="{")
    errors = [reply.json()["error"] for reply in (*replies, gateway.post("/v1alpha1/comments:other"))]
    expected = [(431, "INVALID_ARGUMENT"), (400, "INVALID_ARGUMENT"), (404, "NOT_FOUND")]
    assert [(error["code"], error["status"]) for error in errors] == expected


def test_the_key_comes_as_google_takes_it_and_is_written_nowhere(site):
    body = request("an awful list of keys", "NEGATIVE")
    with google_client(site.url, "secret") as right, google_client(site.url, "secretly") as wrong:
        assert summary(right.comments().analyze(body=body).execute(), "NEGATIVE") > 0.5
        error = refusal(wrong.comments().analyze, body)
    assert (error.status_code, json.loads(error.content)["error"]["status"]) == (401, "UNAUTHENTICATED")
    other = {"Authorization": "Bearer other"}
    assert site.post(ANALYZE, json=body, headers=other | {"X-Goog-Api-Key": "secret"}).is_success
    assert site.post("/classify?key=secret", json={"input": "good"}, headers=other).status_code == 401
    replies = [
        site.post(f"{ANALYZE}/?key=secret", json=body, headers=other),
        site.post(f"{ANALYZE}?key=secret", json={}, headers=other),
        site.post("/v1alpha1/other?key=secret", headers=other),
        site.post(f"{ANALYZE}?key=secret&" + "a" * 60_000, headers=other | {"X-Long": "a" * 9000}),
    ]
    assert [reply.status_code for reply in replies] == [200, 400, 404, 431]
    written = [
        str(site.events()),
        site.get(f"{site.metrics_url}/metrics").text,
        (site.folder / "audit.jsonl").read_text(),
    ]
    assert "secret" not in "".join(
        [*written, error.content.decode(), *(f"{each.headers}{each.text}" for each in replies)]
    )


@pytest.mark.parametrize(
    "private", [{"doNotStore": True}, {"do_not_store": "true"}, {}], ids=["camel", "snake", "stored"]
)
def test_do_not_store_keeps_a_text_out_of_the_audit_file_the_cache_and_history(comments, gateway, private):
    def stored():
        metrics = 'mc2f_verdict_cache_bytes{model="abuse"}', "mc2f_history_bytes"
        return [gateway.audit.stat().st_size, *map(gateway.metric, metrics)]

    text = f"The story of this movie is awful. So is the music, says {''.join(private)}."
    before, body = stored(), request(text, sessionId="writer", spanAnnotations=True, **private)
    assert summary(comments.analyze(body=body).execute()) > 0.5
    if private:
        assert (text in gateway.audit.read_text(), stored()[1:]) == (False, before[1:])
    else:
        assert all(now > then for now, then in zip(stored(), before, strict=True))


def test_the_model_that_judges_the_attributes_answers_and_a_shadow_gives_plain_scores(comments, gateway):
    text = "the film was d u l l"
    plain = gateway.classify(text, "shadow").json()["data"][0]
    assert plain["probs"][0] != plain["would_be"]["probs"][0]
    assert summary(comments.analyze(body=request(text, "INSULT")).execute(), "INSULT") == plain["probs"][0]
    assert "mood" in refusal(comments.analyze, request(text, model="mood")).reason
    assert refusal(comments.analyze, request(text, model="other")).status_code == 404


def test_a_suggestion_waits_for_review_and_is_erased_with_its_author(comments, gateway):
    text = "an awful ending, and we loved it"

    def suggest(**scores):
        body = {"comment": {"text": text}, "attributeScores": {"TOXICITY": scores}, "clientToken": "comment:1"}
        assert comments.suggestscore(body=body | {"communityId": "forum"}).execute() == {"clientToken": "comment:1"}
        model = read_model(gateway.audit, "abuse")
        (record,) = (each for each in model.records if each.text == text)
        return record.disputed, record.suggested_labels, record.author, model.counts[text]

    score = summary(comments.analyze(body=request(text, sessionId="fan")).execute())
    assert suggest(spanScores=[{"end": 8, "score": {"value": 1}}]) == (False, ("negative",), "fan", 1)
    assert suggest(summaryScore={"value": 0}) == (True, ("positive",), "fan", 1)
    assert summary(comments.analyze(body=request(text, sessionId="fan")).execute()) == score
    assert run("erase", gateway.audit, "--author", "fan") == 0
    assert text not in gateway.audit.read_text()
    for scores in ({}, {"TOXICITY": {}}, {"TOXICITY": {"summaryScore": {"value": 2}}}, {"SPAM": {"summaryScore": {}}}):
        assert refusal(comments.suggestscore, {"comment": {"text": text}, "attributeScores": scores}).status_code == 400

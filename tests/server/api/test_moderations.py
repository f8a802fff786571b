"""OpenAI's own client against a real server."""

from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from mc2f.server.api.protocols.moderations import ModerationReply
from tests.running import until

pytestmark = pytest.mark.slow


@pytest.fixture
def client(site):
    transport = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=f"{site.url}/v1", api_key="secret", http_client=transport) as made:
        yield made


def test_the_models_are_listed_in_order_and_the_first_is_the_default(client, site):
    assert [model.id for model in client.models.list()] == ["reviews", "abuse"]
    assert client.models.retrieve("abuse").fingerprint == site.get("/info?model=abuse").json()["fingerprint"]
    reply = client.moderations.create(input="good")
    assert reply.model == f"reviews@{site.get('/info').json()['fingerprint']}"
    assert client.moderations.create(input="good", model=reply.model).model == reply.model


def test_flagged_means_that_the_action_is_not_allow(client):
    clean, watched, disguised = client.moderations.create(
        input=["an awful film", "a lovely, wonderful train", "a lovely, wonderful f i l m"], model="reviews"
    ).results
    assert (clean.flagged, clean.categories.negative, clean.categories.positive) == (True, True, False)
    assert [each.action for each in (clean, watched, disguised)] == ["block", "hold", "allow"]
    assert (watched.flagged, "watched_term" in watched.detection["reasons"]) == (True, True)
    assert (disguised.flagged, disguised.detection["flagged"]) == (False, True)


def test_a_model_with_no_harmful_label_refuses_and_names_the_cure(server):
    response = server.post("/v1/moderations", json={"input": "awful"})
    assert (response.status_code, "--protect" in response.text) == (400, True)
    assert (server.get("/info").json()["harmful"], server.classify("awful").json()["data"][0]["action"]) == ([], None)


def test_the_other_shapes_give_the_action_too(site):
    body = {"input": ["awful", "lovely", " "], "item_errors": True}
    assert [item["action"] for item in site.post("/classify", json=body).json()["data"]] == ["block", "allow", "hold"]
    assert site.post("/predict", json={"inputs": [["awful"], ["lovely"]]}).headers["x-actions"] == "block,allow"


def test_labels_map_to_openais_names_and_nothing_else_is_scored(client, site):
    raw = client.moderations.with_raw_response.create(input="good", model="abuse")
    ModerationReply.model_validate_json(raw.text)
    (result,) = raw.parse().results
    insult, threat, spam = site.classify("good", "abuse").json()["data"][0]["probs"]
    assert (result.flagged, result.categories.harassment, result.categories.harassment_threatening) == (
        True,
        True,
        False,
    )
    assert result.category_scores.to_dict() == pytest.approx(
        {"insult": insult, "threat": threat, "spam": spam, "harassment": max(insult, threat)}
        | {"harassment/threatening": threat}
    )
    assert (result.categories.sexual, result.category_scores.sexual) == (None, None)


def test_text_parts_are_one_input_and_an_image_is_refused(client):
    parts = [{"type": "text", "text": "the film"}, {"type": "text", "text": "was d u l l"}]
    (result,) = client.moderations.create(input=parts, extra_body={"return_reading": True}).results
    assert (result.flagged, result.reading.split()) == (True, ["the", "film", "was", "dull"])
    with pytest.raises(openai.BadRequestError, match="no images"):
        client.moderations.create(input=[*parts, {"type": "image_url", "image_url": {"url": "data:,"}}])


def test_errors_become_the_clients_own(client):
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").moderations.create(input="good")
    with pytest.raises(openai.NotFoundError, match="reviews, abuse") as error:
        client.moderations.create(input="good", model="omni-moderation-latest")
    assert error.value.param == "model"
    with pytest.raises(openai.BadRequestError, match="text 1"):
        client.moderations.create(input=["bad", " "])
    judged, blank = client.moderations.create(input=["bad", " "], extra_body={"item_errors": True}).results
    assert (judged.flagged, blank.error["code"], blank.category_scores.to_dict()) == (True, 400, {})
    assert (blank.flagged, blank.action) == (True, "hold")


def test_the_client_tries_again_when_the_queue_is_full_and_the_other_model_still_admits(client, site):
    hold, reached, large = (
        site.folder / "hold",
        site.folder / "hold-reached",
        [f"{number} {'a ' * 50}" for number in range(256)],
    )
    refused = 'mc2f_requests_total{model="abuse",route="/v1/moderations",status="429"}'
    reached.unlink(missing_ok=True)
    with ThreadPoolExecutor() as pool:
        hold.touch()
        try:
            pool.submit(site.classify, large, "abuse")
            until(reached.exists)
            before = site.metric(refused)
            patient = client.with_options(max_retries=100).moderations.with_raw_response
            reply = pool.submit(patient.create, input=large, model="abuse")
            until(lambda: site.metric(refused) > before)
            other = pool.submit(site.classify, large, "reviews")
            until(lambda: other.done() or site.metric('mc2f_queue_tokens{model="reviews"}'))
        finally:
            hold.unlink()
    assert (reply.result().retries_taken > 0, len(reply.result().parse().results)) == (True, 256)
    assert other.result().status_code == 200

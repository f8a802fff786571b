from playwright.sync_api import expect

from tests.running import serving


def test_it_shows_both_labels_the_reason_and_the_words_as_text(page, server):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    page.goto(server.url)
    page.get_by_label("Try to fool").fill("\U0001f600 <img src=x onerror=alert(1)> so h o r r i b l e")
    page.get_by_role("button", name="Classify").click()
    expect(page.locator("#flag")).to_have_text("Flagged")
    expect(page.locator("#reasons")).to_contain_text("deliberately disguised")
    expect(page.locator("#marked mark").last).to_have_text("h o r r i b l e")
    expect(page.locator("#marked")).to_contain_text("<img src=x")
    expect(page.locator("#undefended")).to_contain_text("%")
    expect(page.locator("#rank")).to_contain_text("of clean texts")
    assert page.locator("img").count() == 0
    page.get_by_role("button", name="Digits").click()
    expect(page.locator("#marked")).to_contain_text("read as terrible")
    assert all(url.startswith(server.url) for url in requested)


def test_it_asks_for_the_key_and_shows_no_withheld_score(page, toy_bundle):
    with serving(toy_bundle, "--api-key", "secret", "--expose", "label") as server:
        page.goto(server.url)
        page.get_by_role("button", name="Digits").click()
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("secret")
        page.get_by_role("button", name="Digits").click()
        expect(page.locator("#flag")).to_have_text("Flagged")
        assert "%" not in page.locator("#result").inner_text()

"""The server behind a real nginx, which serves it under a path prefix."""

import httpx
import pytest
from playwright.sync_api import expect

from tests.running import free_port, google_client, program, started, until

pytestmark = pytest.mark.slow

NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  server {{
    listen 127.0.0.1:{port};
    location /guard/v2/ {{
      proxy_pass {server}/; proxy_http_version 1.1; proxy_buffering off;
      proxy_set_header Host $http_host;
      proxy_set_header X-Forwarded-Proto $scheme;
      proxy_set_header X-Forwarded-Prefix /guard/v2;
    }}
    location / {{ return 404; }}
  }}
}}"""


@pytest.fixture(scope="module")
def front(gateway, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "nginx.conf").write_text(NGINX.format(port=port, server=gateway.url))
    with started(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"):
        url = f"http://127.0.0.1:{port}/guard/v2"
        until(lambda: httpx.get(f"{url}/health", trust_env=False).is_success)
        yield url


def test_a_closing_slash_needs_no_redirect(front):
    assert httpx.post(f"{front}/classify/", json={"input": "good"}, trust_env=False).status_code == 200


def test_googles_client_stays_under_the_prefix(front):
    with google_client(front) as client:
        call = client.comments().analyze(body={"comment": {"text": "awful"}, "requestedAttributes": {"TOXICITY": {}}})
        assert call.uri.startswith(f"{front}/v1alpha1/")
        assert call.execute()["attributeScores"]["TOXICITY"]["summaryScore"]["value"] > 0.5


def test_the_discovery_document_keeps_the_outer_proxys_scheme_and_is_never_cached(gateway):
    headers = {"X-Forwarded-Proto": "https, http", "X-Forwarded-Host": "example.org, inner"}
    response = gateway.get("/$discovery/rest?version=v1alpha1", headers=headers)
    assert (response.json()["rootUrl"], response.headers["cache-control"]) == ("https://example.org/", "no-store")


def test_both_pages_work_under_the_prefix(front, page):
    replies = []
    page.on("response", lambda response: replies.append((response.url, response.status)))
    page.goto(f"{front}/docs/")
    assert page.url == f"{front}/docs"
    page.locator('[data-path="/classify"]').click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("num_classes")
    page.goto(front)
    page.fill("#text", "an awful film")
    page.get_by_role("button", name="Classify", exact=True).click()
    expect(page.locator("#defended")).to_contain_text("negative")
    assert [(url, status) for url, status in replies if not url.startswith(front) or status >= 400] == []

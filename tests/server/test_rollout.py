import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx
import pytest

from tests.running import free_port, program, serving, started, until

pytestmark = pytest.mark.slow

# No request is tried twice, so one that a replica drops is seen.
NGINX = """daemon off; pid nginx.pid; error_log stderr; events {{}}
http {{
  access_log off;
  client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
  upstream replicas {{ {servers} keepalive 8; }}
  server {{
    listen 127.0.0.1:{port};
    location / {{
      proxy_pass http://replicas; proxy_http_version 1.1; proxy_set_header Connection ""; proxy_next_upstream off;
    }}
  }}
}}"""


def test_two_replicas_behind_nginx_restart_in_turn_and_lose_no_request(toy_bundle, tmp_path):
    nginx, front, ports = program("nginx"), free_port(), [free_port(), free_port()]
    command = nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"
    stop, statuses = threading.Event(), Counter()

    def route_to(ready):
        servers = " ".join(f"server 127.0.0.1:{port};" for port in ready)
        (tmp_path / "nginx.conf").write_text(NGINX.format(servers=servers, port=front))

    def load():
        # A reload closes nginx's own idle connections, which is not what is being tested.
        with httpx.Client(trust_env=False, timeout=60, headers={"Connection": "close"}) as client:
            while not stop.wait(0.02):
                statuses[client.post(f"http://127.0.0.1:{front}/classify", json={"input": "good"}).status_code] += 1

    with ExitStack() as stack:

        def replica(port):
            return stack.enter_context(serving(toy_bundle, "--drain-seconds", 3, port=port))

        replicas = [replica(port) for port in ports]
        route_to(ports)
        proxy = stack.enter_context(started(*command))
        until(lambda: httpx.get(f"http://127.0.0.1:{front}/health", trust_env=False).is_success)
        pool = stack.enter_context(ThreadPoolExecutor(4))
        stack.callback(stop.set)
        callers = [pool.submit(load) for _ in range(4)]
        for old, other in zip(replicas, reversed(ports), strict=True):
            until(lambda old=old: old.metric('mc2f_texts_total{label="positive"}') > 10)
            old.process.terminate()  # as in Kubernetes, the proxy learns of it only afterwards
            until(lambda old=old: old.get("/health/ready").status_code == 503)
            route_to([other])
            proxy.send_signal(signal.SIGHUP)
            assert old.process.wait(30) == 0
            new = replica(old.port)
            route_to(ports)
            proxy.send_signal(signal.SIGHUP)
            until(lambda new=new: new.metric('mc2f_texts_total{label="positive"}') > 10)
        stop.set()
        assert [caller.exception() for caller in callers] == [None] * 4
    assert statuses.keys() == {200}

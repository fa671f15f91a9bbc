"""A signed hook, as Standard Webhooks' own library reads it."""

import base64
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

SECRET = "whsec_" + base64.b64encode(bytes(range(32))).decode()


class FailsOnce(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.received.append((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
        self.send_response(200 if self.server.received[1:] else 503)
        self.end_headers()


def test_each_try_of_a_signed_hook_verifies_under_one_id(rienda, monkeypatch):
    monkeypatch.setenv("CALLBACK_SECRET", SECRET)
    with HTTPServer(("127.0.0.1", 0), FailsOnce) as backend:
        backend.received = []
        threading.Thread(target=backend.serve_forever, args=[0.01], daemon=True).start()
        rienda.configure(f"""
            retry.base = "5ms"
            programs.echo = {{ command = ["cat"], on_done = {{ tool = "back", args.said = "{{{{ job.output }}}}" }} }}
            [tools.back]
            url = "http://127.0.0.1:{backend.server_port}"
            sign = "${{CALLBACK_SECRET}}"
            effect = 'idempotent'""")
        rienda.ask("run", "echo", "--input", '"añ 😀"')
        backend.shutdown()

    (_, first_headers), (body, headers) = backend.received
    assert [Webhook(SECRET).verify(*it) for it in backend.received] == [{"said": "añ 😀"}] * 2
    assert first_headers["webhook-id"] == headers["webhook-id"]
    with pytest.raises(WebhookVerificationError):
        Webhook(SECRET).verify(body + b" ", headers)

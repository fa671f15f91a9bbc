"""Runs the Python or the TypeScript example, and kills the program or the daemon at chosen steps.

A relay between the two sees each request come and its answer go, so the examples run unchanged.
"""

import json
import os
import shutil
import signal
import sys
import threading
import time
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from conftest import PATIENCE
from provider import chat

EXAMPLES = Path(__file__).parents[2] / "examples"
REQUESTS = ["first answer", "refund", "last answer"]
STEPS = [f"{request} {stage}" for request in REQUESTS for stage in ["asked", "in flight", "recorded"]] + ["held"]
# Notes who it is and where the daemon is, and points the program at the relay.
BEHIND_RELAY = 'echo $$ $RIENDA_URL > started; RIENDA_URL=$0 OPENAI_BASE_URL=$0/gateway/model exec "$@"'


def config_of(example, url):
    """With a server in place of its simulated model."""
    config = (EXAMPLES / example / "config.toml").read_text()
    assert 'api = "simulated"' in config
    return config.replace('api = "simulated"', f'api = "openai"\nbase_url = "{url}/v1"')


def copy_example(name, folder):
    (folder / ".venv").symlink_to(sys.prefix)
    for file in (EXAMPLES / name).iterdir():
        if file.name in ["agent.py", "rienda.py", "package.json"]:
            shutil.copy(file, folder)
        elif file.name in ["dist", "node_modules"]:
            (folder / file.name).symlink_to(file)


def name_of(body):
    if "messages" not in body:
        return "refund"
    return "last answer" if body["messages"][-1]["role"] == "tool" else "first answer"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        serve = self.serve_outside if self.path.startswith("/outside") else self.relay
        try:
            status, answer = serve(sent)
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(answer)
        except (OSError, HTTPException):
            self.close_connection = True

    do_GET = do_POST

    def serve_outside(self, sent):
        """The model and the shop."""
        trial, body = self.server, json.loads(sent)
        trial.arrived.append(name_of(body))
        trial.reach(f"{name_of(body)} in flight")
        return 200, json.dumps(chat(body)[0] if "messages" in body else {"refunded": True}).encode()

    def relay(self, sent):
        trial, name = self.server, name_of(json.loads(sent)) if sent else "history"
        if name == "first answer":
            trial.prompts.add(json.loads(sent)["messages"][0]["content"])
        daemon = HTTPConnection(trial.started()[1].removeprefix("http://"))
        if trial.reach(f"{name} asked"):
            raise ConnectionAbortedError
        daemon.request(self.command, self.path, sent, dict(self.headers))
        response = daemon.getresponse()
        answer = response.read()
        if response.status == 200 and trial.reach(f"{name} recorded"):
            raise ConnectionAbortedError
        return response.status, answer

    def log_message(self, *_):
        pass


class Trial(ThreadingHTTPServer):
    def __init__(self, rienda, victim, steps):
        super().__init__(("127.0.0.1", 0), Handler)
        self.rienda, self.victim, self.steps = rienda, victim, set(steps)
        # What the model and the shop were sent, each start's system prompt, and why a person was needed.
        self.arrived, self.prompts, self.holds = [], set(), []
        # A daemon is not killed while it is being started or asked.
        self.turn = threading.Lock()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def started(self):
        return (self.rienda.folder / "started").read_text().split()

    def reach(self, step):
        """Returns whether it was the step for a kill."""
        with self.turn:
            if step not in self.steps or (step == "held" and self.victim == "program"):
                self.steps.discard(step)
                return False
            self.steps.remove(step)
            if self.victim == "program":
                os.kill(int(self.started()[0]), signal.SIGKILL)
            else:
                self.rienda.daemon.kill()
                self.rienda.daemon.wait()
                self.rienda.serve(self.config)
            return True

    def run(self, example):
        """Plays the operator too, and returns the job once it is done."""
        url, rienda = f"http://127.0.0.1:{self.server_port}", self.rienda
        copy_example(example, rienda.folder)
        config = config_of(example, f"{url}/outside")
        config = config.replace('command = ["tee", "-a", "state/refunds.jsonl"]', f'url = "{url}/outside"')
        config = config.replace("command = [", f'command = ["sh", "-c", \'{BEHIND_RELAY}\', "{url}", ')
        self.config = f'daemon.listen = "127.0.0.1:0"\nretry = {{ attempts = 20, base = "5ms", max = "5ms" }}\n{config}'
        rienda.serve(self.config)
        with self.turn:
            job = rienda.ask("submit", "support", "--input", json.dumps({"message": "Refund order A-1."}))
        deadline = time.monotonic() + 5 * PATIENCE
        while job["state"] != "done":
            assert time.monotonic() < deadline, job
            time.sleep(0.2)
            if job["state"] == "held":
                self.reach("held")
            with self.turn:
                if job["state"] in ["held", "dead"]:
                    self.settle(job)
                job = rienda.ask("show", job["id"])
        self.shutdown()
        return job

    def settle(self, job):
        self.holds.append(job["reason"])
        if job["reason"] == "approval":
            self.rienda.ask("approve", job["id"])
        elif job["reason"] == "in_doubt" and "refund" in self.arrived:
            self.rienda.ask("resolve", job["id"], "--ran")
        else:
            # After so many deaths, the daemon suspects its only job of causing them.
            assert job["reason"] == "crash" and self.victim == "daemon" and self.holds.count("crash") < 3, job
            self.rienda.ask("dead", "retry", job["id"])

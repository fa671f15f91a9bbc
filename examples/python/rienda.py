"""Durable calls and waits for a program that Rienda runs. It needs no other package, so a copy works too."""

import json
import os
from contextlib import closing
from datetime import datetime
from http import HTTPStatus
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit


class Refused(Exception):
    """The call failed or was rejected. Any other exception means that the program should end, and be replayed."""


def call(tool: str, args: dict[str, Any]) -> Any:
    """Calls one of the program's `tools`. A later start gets the same result, and nothing is sent again."""
    return _ask("POST", "call", {"tool": tool, "args": args})["result"]


def child(tool: str, job_input: dict[str, Any]) -> Any:
    """Runs a tool that has a `task` as a child job, and returns its output."""
    return call(tool, job_input)


def sleep(duration: str) -> None:
    """Takes a duration such as "90s" or "3d", which counts from the first start that asked."""
    _ask("POST", "wait", {"sleep": duration})


def sleep_until(time: datetime) -> None:
    """Every start must name the same time, so take it from the input, a result or `RIENDA_NOW`."""
    _ask("POST", "wait", {"until": time.isoformat()})


def await_signal(name: str, timeout: str) -> Any:
    """Returns the signal's data, or None at the timeout."""
    return _ask("POST", "wait", {"signal": name, "timeout": timeout})["result"]


def history() -> Any:
    """Returns this job's `inputs`, and the `earlier` jobs of its thread, each with `state`, `input` and `output`."""
    return _ask("GET", "history", None)


def _ask(method: str, route: str, body: dict[str, Any] | None) -> Any:
    headers = {"authorization": f"Bearer {os.environ['RIENDA_KEY']}", "content-type": "application/json"}
    # Unlike urllib, this hands the key to no proxy. A wait may last for days, so there is no timeout.
    with closing(HTTPConnection(urlsplit(os.environ["RIENDA_URL"]).netloc, timeout=None)) as daemon:
        daemon.request(method, f"/v1/{route}", json.dumps(body) if body else None, headers)
        response = daemon.getresponse()
        answer = json.load(response)
    if response.status == HTTPStatus.OK:
        return answer
    raise (Refused if response.status == HTTPStatus.CONFLICT else RuntimeError)(answer["error"]["message"])

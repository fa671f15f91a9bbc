"""The LangGraph and AI SDK examples, and the module that each of them brings."""

import json
import os
import time
from collections import Counter

import pytest
from conftest import PATIENCE
from kills import STEPS, Trial, config_of, copy_example

LANGUAGES = ["python", "typescript"]
# One job that is killed at every step needs few starts. This variable asks for a job for each step too.
KILLS = [STEPS, *([step] for step in STEPS if os.environ.get("EACH_KILL_ALONE"))]


@pytest.mark.parametrize("steps", KILLS, ids=lambda steps: "every step" if steps[1:] else steps[0])
@pytest.mark.parametrize("victim", ["program", "daemon"])
@pytest.mark.parametrize("example", LANGUAGES)
def test_a_killed_agent_refunds_once_and_pays_again_only_for_what_was_in_flight(rienda, example, victim, steps):
    with Trial(rienda, victim, steps) as trial:
        job = trial.run(example)

    arrived = Counter(trial.arrived)
    assert (job["output"], trial.steps) == ("Result: Order A-1 is refunded.", set())
    assert arrived["refund"] == 1 and trial.holds.count("approval") == 1 and len(trial.prompts) > 1
    for answer in ["first answer", "last answer"]:
        assert arrived[answer] <= 1 + (f"{answer} in flight" in steps)


@pytest.mark.parametrize("example", LANGUAGES)
def test_an_agent_is_told_of_a_rejection_and_remembers_its_thread(rienda, provider, example):
    copy_example(example, rienda.folder)
    config = config_of(example, provider.url)
    rienda.serve(f'daemon.listen = "127.0.0.1:0"\n{config}')

    def until_held(message):
        ran = rienda.run("run", "support", "--thread", "ana", "--input", json.dumps({"message": message}))
        return json.loads(ran.stdout)["id"]

    first = until_held("Refund A-1.")
    rienda.ask("reject", first, "--why", "too late")
    answer = rienda.ask("wait", first)["output"]
    until_held("Please!")

    assert answer.startswith("Result: No refund was made") and "too late" in answer
    assert [it["content"] for it in provider.requests[-1].body["messages"][1:]] == ["Refund A-1.", answer, "Please!"]


WAITS = {
    "python": [
        "python3",
        "-c",
        """
import datetime, json, rienda
rienda.sleep("10ms")
rienda.sleep_until(datetime.datetime(2001, 1, 1, tzinfo=datetime.UTC))
seen = [rienda.child("double", {"n": 21}), rienda.await_signal("never", "10ms"), rienda.await_signal("go", "1d")]
print(json.dumps([*seen, rienda.history()["inputs"]]))""",
    ],
    "typescript": [
        "node",
        "--input-type=module",
        "-e",
        """
import * as rienda from "./dist/rienda.js";
await rienda.sleep("10ms");
await rienda.sleepUntil(new Date("2001-01-01"));
const seen = [await rienda.child("double", { n: 21 }), await rienda.awaitSignal("never", "10ms")];
console.log(JSON.stringify([...seen, await rienda.awaitSignal("go", "1d"), (await rienda.history()).inputs]));""",
    ],
}


@pytest.mark.parametrize("example", LANGUAGES)
def test_a_program_that_waits_is_stopped_and_goes_on_from_its_journal(rienda, example):
    copy_example(example, rienda.folder)
    rienda.serve(f"""
        daemon.listen = "127.0.0.1:0"
        programs.own = {{ command = {json.dumps(WAITS[example])}, effect = "idempotent", tools = ["double"] }}
        tools.double.task = "double"
        workflows.double = {{ steps = [{{ name = "nap", sleep = "1ms" }}], output = "{{{{ input.n * 2 }}}}" }}""")
    job, deadline = rienda.ask("submit", "own", "--input", '"hi"'), time.monotonic() + PATIENCE

    while not (job["state"] == "queued" and "`go`" in str(job["message"])):
        assert time.monotonic() < deadline, job
        time.sleep(0.2)
        job = rienda.ask("show", job["id"])
    rienda.ask("signal", "go", "--data", '"now"')

    assert rienda.ask("wait", job["id"])["output"] == [42, None, "now", ["hi"]]
    assert rienda.ask("jobs", "--task", "double")["output"] == 42

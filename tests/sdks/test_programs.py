"""The official SDKs inside programs, which are killed and replayed."""

import json
import shutil
from pathlib import Path

from kills import config_of, copy_example

HERE = Path(__file__).parent

# With no URL and no key, each SDK reads both from the environment.
CRASHES_ONCE = """
import os, pathlib, sys
import clients

client = getattr(clients, sys.argv[1])(None, None)
said = [client.say(), "".join(client.stream()), client.use_tool(True)]
if not os.path.exists("crashed"):
    pathlib.Path("crashed").touch()
    os.kill(os.getpid(), 9)
print(*said, sep="; ")
"""


def test_an_sdk_finds_the_gateway_by_itself_and_its_answers_replay(rienda, provider, kind):
    shutil.copy(HERE / "clients.py", rienda.folder)
    (rienda.folder / "own.py").write_text(CRASHES_ONCE)
    rienda.configure(f"""
        retry.base = "5ms"
        providers.p = {{ api = "{kind.api}", base_url = "{provider.url}{kind.base_path}", ramp = false }}
        programs.own = {{ command = ["python3", "own.py", "{kind.__name__}"], effect = "idempotent" }}""")

    job = rienda.ask("run", "own", "--input", "{}")

    assert job["output"] == "Hello there; Hello there; Result: A-1 has shipped"
    assert (rienda.folder / "crashed").exists() and len(provider.requests) == 4


def test_the_openai_agents_example_repeats_no_request_and_refunds_once(rienda, provider):
    copy_example("openai-agents", rienda.folder)
    rienda.configure(config_of("openai-agents", provider.url))
    (rienda.folder / "crash").touch()

    job = rienda.ask("run", "support", "--input", json.dumps({"message": "Refund order A-1."}))

    assert job["output"] == "Result: Order A-1 is refunded."
    assert not (rienda.folder / "crash").exists() and len(provider.requests) == 2
    assert json.loads((rienda.folder / "state/refunds.jsonl").read_text()) == {"order": "A-1"}

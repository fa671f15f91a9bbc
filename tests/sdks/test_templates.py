"""The templates that are built on an SDK, and the simulated provider behind the gateway."""

import json
import shlex
import sys

import pytest
from kills import EXAMPLES
from openai import BadRequestError, NotFoundError, OpenAI


@pytest.mark.parametrize("template", ["python", "typescript", "openai-agents"])
def test_a_template_refunds_with_no_key_by_the_command_that_it_prints(rienda, template):
    run = shlex.split(rienda.ask("init", "--template", template)["command"])[1:]
    # In place of its setup, which would download these again.
    (rienda.folder / ".venv").symlink_to(sys.prefix)
    for name in ["dist", "node_modules"]:
        (rienda.folder / name).symlink_to(EXAMPLES / "typescript" / name)

    job = json.loads(rienda.run(*run).stdout)
    if template != "openai-agents":
        assert job["reason"] == "approval", job
        rienda.ask("approve", job["id"])
        job = rienda.ask(*run)

    assert job["output"] == "[simulated] I called refund: Order A-17 is refunded.", job
    assert json.loads((rienda.folder / "state/refunds.jsonl").read_text()) == {"order": "A-17"}


def test_the_simulated_provider_streams_to_an_sdk_and_says_what_it_cannot_do(rienda):
    url = rienda.serve("""
        daemon = { listen = "127.0.0.1:0", token = "a-token" }
        providers.sim = { api = "simulated", simulate = { failure_rate = 0, latency = "1ms" }, ramp = false }""")
    client = OpenAI(base_url=f"{url}/gateway/sim", api_key="a-token")
    tool = {"name": "find", "parameters": {"type": "object", "properties": {"order": {"type": "string"}}}}
    asked = {"model": "m", "messages": [{"role": "user", "content": [{"type": "text", "text": "order: A-1"}]}]}

    with client.chat.completions.stream(**asked, tools=[{"type": "function", "function": tool}]) as stream:
        call = stream.get_final_completion().choices[0].message.tool_calls[0].function

    assert (call.name, json.loads(call.arguments)) == ("find", {"order": "A-1"})
    assert client.responses.create(model="m", input="Hi").output_text == "[simulated] You said: Hi"
    with pytest.raises(BadRequestError, match="streams only"):
        client.responses.create(model="m", input="Hi", stream=True)
    with pytest.raises(NotFoundError, match="only chat/completions"):
        client.models.list()
    assert client.chat.completions.create(**asked).choices[0].message.content == "[simulated] You said: order: A-1"

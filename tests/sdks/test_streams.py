"""Each vendor's SDK and a job are fed the same events, and must put the same turn together.

A job's turn is read from its next request, where reasoning and signatures must come back whole.
"""

import json

import provider as mock
import pytest
from clients import QUESTION, Anthropic, Chat, Gemini, Responses

LONG = 123456789012345678901234567890
ARGS = [{"order": 'ñ 🙂 "A-1"', "n": LONG}, {"order": "B-2"}]


def cut(text):
    return [text[at : at + 3] for at in range(0, len(text), 3)]


def chat_events():
    deltas = [{"role": "assistant", "content": "", "refusal": None}]
    deltas += [{"reasoning_content": piece} for piece in cut("Two orders, then.")]
    deltas += [{"content": piece} for piece in cut("Let me look…")]
    for index in (0, 1):
        opening = {"index": index, "id": f"call_{index}", "type": "function"}
        deltas += [{"tool_calls": [opening | {"function": {"name": "find", "arguments": ""}}]}]
    for index in (1, 0):
        pieces = cut(json.dumps(ARGS[index]))
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in pieces]
    head = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": "m"}
    choices = [{"delta": delta, "finish_reason": None} for delta in deltas]
    choices += [{"delta": {}, "finish_reason": "tool_calls"}]
    usage = {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120}
    chunks = [head | {"choices": [choice | {"index": 0}]} for choice in choices]
    return [*chunks, head | {"choices": [], "usage": usage}, "[DONE]"]


def chat_turn(client):
    with client.sdk.chat.completions.stream(model="m", messages=[QUESTION]) as stream:
        whole = stream.get_final_completion()
    message = whole.choices[0].message.to_dict(exclude_none=True)
    for call in message["tool_calls"]:
        del call["index"]
    return [message], whole.usage.prompt_tokens, whole.usage.completion_tokens


def responses_events():
    part = {"type": "output_text", "text": "", "annotations": []}
    message = {"type": "message", "id": "m_1", "role": "assistant", "status": "completed", "content": []}
    reasoning = {"type": "reasoning", "id": "rs_1", "summary": []}
    place = {"item_id": "m_1", "output_index": 1, "content_index": 0}
    said = [{"type": "response.content_part.added", **place, "part": part}]
    said += [{"type": "response.output_text.delta", **place, "delta": it, "logprobs": []} for it in cut("Let me look…")]
    items = [
        (reasoning | {"encrypted_content": "SEA"}, [], reasoning | {"encrypted_content": "SEALED"}),
        (message, said, message | {"content": [part | {"text": "Let me look…"}]}),
    ]
    for index, args in enumerate(map(json.dumps, ARGS), 2):
        call = {"type": "function_call", "id": f"fc_{index}", "call_id": f"call_{index}", "name": "find"}
        delta = {"type": "response.function_call_arguments.delta", "item_id": call["id"], "output_index": index}
        items += [(call | {"arguments": ""}, [delta | {"delta": it} for it in cut(args)], call | {"arguments": args})]
    head = {"id": "r", "object": "response", "created_at": 1, "model": "m"}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, (begun, deltas, done) in enumerate(items):
        events += [{"type": "response.output_item.added", "output_index": index, "item": begun}, *deltas]
        events += [{"type": "response.output_item.done", "output_index": index, "item": done}]
    usage = {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120}
    whole = head | {"status": "completed", "output": [done for *_, done in items], "usage": usage}
    return [*events, {"type": "response.completed", "response": whole}]


def responses_turn(client):
    whole = client.ask(True)
    output = [item.to_dict(exclude_none=True) for item in whole.output]
    return output, whole.usage.input_tokens, whole.usage.output_tokens


def messages_events():
    citation = {"type": "char_location", "cited_text": "x", "document_index": 0, "start_char_index": 0}
    thinking = [{"type": "thinking_delta", "thinking": piece} for piece in cut("Two orders, then.")]
    text = [{"type": "text_delta", "text": piece} for piece in cut("Let me look…")]
    empty = {"type": "thinking", "thinking": "", "signature": ""}
    blocks = [
        (empty, [*thinking, {"type": "signature_delta", "signature": "SIGNED"}]),
        (empty, [{"type": "signature_delta", "signature": "ALONE"}]),
        ({"type": "redacted_thinking", "data": "SEALED"}, []),
        ({"type": "text", "text": ""}, [{"type": "citations_delta", "citation": citation}, *text]),
    ]
    for index, args in enumerate(ARGS):
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *cut(json.dumps(args))]]
        blocks += [({"type": "tool_use", "id": f"toolu_{index}", "name": "find", "input": {}}, deltas)]
    head = {"id": "m", "type": "message", "role": "assistant", "model": "m", "content": [], "stop_reason": None}
    events = [{"type": "message_start", "message": head | {"usage": {"input_tokens": 90, "output_tokens": 1}}}]
    for index, (block, deltas) in enumerate(blocks):
        events += [{"type": "content_block_start", "index": index, "content_block": block}, {"type": "ping"}]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "content_block_stop", "index": index}, {"type": "not_yet_invented"}]
    usage = {"input_tokens": 100, "output_tokens": 20, "cache_read_input_tokens": None}
    ending = {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": usage}
    return [*events, ending, {"type": "message_stop"}]


def messages_turn(client):
    with client.sdk.messages.stream(model="m", max_tokens=50, messages=[QUESTION]) as stream:
        whole = stream.get_final_message()
    content = [block.to_dict(exclude_none=True) for block in whole.content]
    return content, whole.usage.input_tokens, whole.usage.output_tokens


def gemini_events():
    parts = [{"text": piece, "thought": True} for piece in cut("Two orders, then.")]
    parts += [{"text": piece} for piece in cut("Let me look…")]
    parts += [{"functionCall": {"name": "find", "args": ARGS[0]}, "thoughtSignature": "U0lHTkVE"}]
    parts += [{"functionCall": {"name": "find", "args": ARGS[1]}}, {"text": "", "thoughtSignature": "TEFTVA=="}]
    so_far = {"usageMetadata": {"promptTokenCount": 100}}
    chunks = [so_far | {"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts]
    chunks[-1]["candidates"][0]["finishReason"] = "STOP"
    chunks[-1]["usageMetadata"] = {"promptTokenCount": 100, "candidatesTokenCount": 20}
    return chunks


def gemini_turn(client):
    """This SDK's history keeps each chunk's parts, so neighbours that are only text are joined here."""
    chat = client.sdk.chats.create(model="m")
    *_, last = chat.send_message_stream(QUESTION["content"])
    parts = []
    for part in (part for content in chat.get_history()[1:] for part in content.parts):
        part = part.model_dump(mode="json", by_alias=True, exclude_none=True)
        if parts and parts[-1].keys() == part.keys() <= {"text", "thought"}:
            parts[-1]["text"] += part["text"]
        else:
            parts.append(part)
    return parts, last.usage_metadata.prompt_token_count, last.usage_metadata.candidates_token_count


# The path, its events, the SDK's turn, and where the next request has the job's.
WIRES = {
    Chat: ("/v1/chat/completions", chat_events, chat_turn, lambda body: body["messages"][1:2]),
    Responses: ("/v1/responses", responses_events, responses_turn, lambda body: body["input"][1:-2]),
    Anthropic: ("/v1/messages", messages_events, messages_turn, lambda body: body["messages"][1]["content"]),
    Gemini: ("/v1/models/m:streamGenerateContent", gemini_events, gemini_turn, lambda it: it["contents"][1]["parts"]),
}


def comparable(value):
    """Without nulls, and with long numbers as floats, which is how an object of arguments goes back."""
    if isinstance(value, dict):
        return {name: comparable(field) for name, field in value.items() if field is not None}
    if isinstance(value, list):
        return [comparable(item) for item in value]
    return pytest.approx(float(LONG)) if value == LONG else value


def test_a_job_puts_together_the_turn_that_the_sdk_does(rienda, provider, kind, monkeypatch):
    path, events, turn_of_sdk, turn_sent_back = WIRES[kind]
    monkeypatch.setitem(mock.MODELS, path, lambda body: (None, events()))
    url = provider.url + kind.base_path
    turn, input_tokens, output_tokens = turn_of_sdk(kind(url, "key"))
    rienda.configure(f"""
        providers.p = {{ api = "{kind.api}", base_url = "{url}", ramp = false }}
        tools.find = {{ command = ["sh", "-c", "cat >> calls; echo >> calls"] }}
        agents.a = {{ model = "p/m", tools = ["find"], max_turns = 2 }}""")

    job = json.loads(rienda.run("run", "a", "--input", '"x"').stdout)

    assert comparable(turn_sent_back(provider.requests[2].body)) == comparable(turn)
    assert [json.loads(line) for line in (rienda.folder / "calls").read_text().splitlines() if line][:2] == ARGS
    assert (job["usage"]["input_tokens"], job["usage"]["output_tokens"]) == (2 * input_tokens, 2 * output_tokens)

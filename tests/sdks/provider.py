"""A model provider on loopback that speaks all four APIs.

Offered tools, it calls the first with order A-1. Otherwise it says "Hello there", or repeats a tool's result.
"""

import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ARGS = {"order": "A-1"}
ARG_PIECES = ['{"order": ', '"A-1"}']


@dataclass
class Request:
    path: str
    headers: dict
    body: dict


def pieces_of(result):
    return ["Hello", " there"] if result is None else ["Result: ", result]


def chat(body):
    last = body["messages"][-1]
    result = last["content"] if last["role"] == "tool" else None
    if body.get("tools") and result is None:
        call = {"id": "call_1", "type": "function", "function": {"name": body["tools"][0]["function"]["name"]}}
        deltas = [{"tool_calls": [{"index": 0, **call}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": piece}}]} for piece in ARG_PIECES]
        message = {"tool_calls": [{**call, "function": {**call["function"], "arguments": json.dumps(ARGS)}}]}
        reason = "tool_calls"
    else:
        deltas = [{"content": piece} for piece in pieces_of(result)]
        message, reason = {"content": "".join(pieces_of(result))}, "stop"
    head = {"id": "chat_1", "created": 1, "model": body["model"]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}

    def chunk(delta, reason=None):
        choice = {"index": 0, "delta": delta, "finish_reason": reason}
        return {**head, "object": "chat.completion.chunk", "choices": [choice]}

    choice = {"index": 0, "message": {"role": "assistant", **message}, "finish_reason": reason}
    events = [chunk({"role": "assistant"}), *map(chunk, deltas), chunk({}, reason)]
    events += [{**chunk({}), "choices": [], "usage": usage}, "[DONE]"]
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, events


def responses(body):
    result = body["input"][-1].get("output")
    place = {"item_id": "item_1", "output_index": 0}
    if body.get("tools") and result is None:
        empty = {"type": "function_call", "id": "item_1", "call_id": "call_1", "name": body["tools"][0]["name"]}
        empty, item = {**empty, "arguments": ""}, {**empty, "arguments": json.dumps(ARGS)}
        deltas = [{"type": "response.function_call_arguments.delta", **place, "delta": it} for it in ARG_PIECES]
    else:
        empty = {"type": "message", "id": "item_1", "role": "assistant", "status": "completed", "content": []}
        part = {"type": "output_text", "text": "", "annotations": []}
        item = {**empty, "content": [{**part, "text": "".join(pieces_of(result))}]}
        place["content_index"] = 0
        deltas = [{"type": "response.content_part.added", **place, "part": part}]
        deltas += [
            {"type": "response.output_text.delta", **place, "delta": it, "logprobs": []} for it in pieces_of(result)
        ]
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"], "error": None}
    usage = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 15}
    whole = {**head, "status": "completed", "output": [item], "usage": usage}
    return whole, [
        {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]


def messages(body):
    last = body["messages"][-1]["content"]
    result = None if isinstance(last, str) else last[0]["content"]
    if body.get("tools") and result is None:
        empty = {"type": "tool_use", "id": "toolu_1", "name": body["tools"][0]["name"], "input": {}}
        block, reason = {**empty, "input": ARGS}, "tool_use"
        deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ARG_PIECES]
    else:
        empty = {"type": "text", "text": ""}
        block, reason = {**empty, "text": "".join(pieces_of(result))}, "end_turn"
        deltas = [{"type": "text_delta", "text": piece} for piece in pieces_of(result)]
    head = {"id": "msg_1", "type": "message", "role": "assistant", "model": body["model"]}
    whole = {**head, "content": [block], "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 5}}
    begun = {**head, "content": [], "usage": {"input_tokens": 10, "output_tokens": 1}}
    return whole, [
        {"type": "message_start", "message": begun},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 5}},
        {"type": "message_stop"},
    ]


def gemini(body):
    result = body["contents"][-1]["parts"][0].get("functionResponse", {}).get("response", {}).get("result")
    if body.get("tools") and result is None:
        parts = [{"functionCall": {"name": body["tools"][0]["functionDeclarations"][0]["name"], "args": ARGS}}]
    else:
        parts = [{"text": piece} for piece in pieces_of(result)]

    def answer(parts, **ending):
        return {"candidates": [{"content": {"role": "model", "parts": parts}, **ending}]}

    usage = {"usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 5, "totalTokenCount": 15}}
    events = [*(answer([part]) for part in parts[:-1]), answer(parts[-1:], finishReason="STOP") | usage]
    return answer(parts, finishReason="STOP") | usage, events


MODELS = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": messages,
    "/v1/models/m:generateContent": gemini,
    "/v1/models/m:streamGenerateContent": gemini,
}
OTHERS = {
    "/v1/models": {"data": [{"id": "m"}], "has_more": False, "models": [{"name": "models/m"}]},
    "/v1/embeddings": {"data": [{"index": 0, "embedding": [0.5]}], "usage": {"prompt_tokens": 1}},
    "/v1/messages/count_tokens": {"input_tokens": 7},
    "/v1/models/m:countTokens": {"totalTokens": 7},
}


def as_event(data):
    name = f"event: {data['type']}\n" if isinstance(data, dict) and "type" in data else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n"


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        # Which version is asked for depends on the release of google-genai.
        provider, path = self.server, self.path.partition("?")[0].replace("/v1beta/", "/v1/")
        body = json.loads(self.rfile.read(int(self.headers.get("content-length", 0))) or "{}")
        provider.requests.append(Request(path, {name.lower(): it for name, it in self.headers.items()}, body))
        if provider.failures:
            status, error = provider.failures.pop(0)
            return self.send(status, "application/json", [json.dumps(error)])
        if path in OTHERS:
            return self.send(200, "application/json", [json.dumps(OTHERS[path])])
        whole, events = MODELS[path](body)
        if body.get("stream") or path.endswith(":streamGenerateContent"):
            return self.send(200, "text/event-stream", map(as_event, provider.spoil(events)))
        return self.send(200, "application/json", [json.dumps(whole)])

    do_GET = do_POST

    def send(self, status, content_type, pieces):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        for piece in pieces:
            self.wfile.write(piece.encode())

    def log_message(self, *_):
        pass


class Provider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        # The status and body for each of the next requests.
        self.failures = []
        # Changes a stream's events before they are sent.
        self.spoil = lambda events: events
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

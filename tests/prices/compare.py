"""Prices the same responses with Rienda and with LiteLLM, from LiteLLM's own price file.

Usage: python compare.py path/to/rienda    (needs `pip install litellm`, and no network)
"""

import json
import os
import subprocess
import sys
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

os.environ |= {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}

import litellm  # It reads those variables as it is imported.

PRICES = Path(litellm.__file__).with_name("model_prices_and_context_window_backup.json")
MODELS = {
    "openai": ["gpt-4o", "gpt-4o-mini", "gpt-4.1", "gpt-5", "gpt-5-mini", "o3"],
    "anthropic": ["claude-sonnet-4-5", "claude-haiku-4-5", "claude-opus-4-5", "claude-opus-4-6"],
    "gemini": ["gemini-2.5-pro", "gemini-2.5-flash", "gemini-2.5-flash-lite"],
    "azure": ["gpt-4o"],
    "groq": ["openai/gpt-oss-120b"],
    "deepseek": ["deepseek-chat"],
    "mistral": ["mistral-large-latest"],
    "xai": ["grok-4.5"],
    "dashscope": ["qwen-flash"],
    "cerebras": ["gpt-oss-120b"],
}
# Input tokens, the parts of those that were read from and written to the cache, output tokens, and their reasoning.
USAGES = {
    "plain": (1234, 0, 0, 567, 0),
    "cached": (50_000, 30_000, 8000, 900, 600),
    "long": (300_000, 100_000, 0, 2000, 0),
}


def answer(path: str, model: str, usage: tuple[int, ...]) -> dict:
    tokens_in, read, written, tokens_out, reasoning = usage
    if path.endswith("/messages"):
        counts = {"input_tokens": tokens_in - read - written, "output_tokens": tokens_out}
        counts |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        content = [{"type": "text", "text": "ok"}]
        return {"id": "1", "model": model, "content": content, "stop_reason": "end_turn", "usage": counts}
    if "enerateContent" in path:
        counts = {"promptTokenCount": tokens_in, "cachedContentTokenCount": read, "thoughtsTokenCount": reasoning}
        counts |= {"candidatesTokenCount": tokens_out - reasoning, "totalTokenCount": tokens_in + tokens_out}
        candidate = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
        return {"candidates": [candidate], "usageMetadata": counts}
    counts = {"prompt_tokens": tokens_in, "completion_tokens": tokens_out, "total_tokens": tokens_in + tokens_out}
    counts["prompt_tokens_details"] = {"cached_tokens": read}
    counts["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    choice = {"index": 0, "message": {"role": "assistant", "content": "ok"}, "finish_reason": "stop"}
    return {"id": "1", "object": "chat.completion", "created": 1, "model": model, "choices": [choice], "usage": counts}


class Vendor(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = self.rfile.read(int(self.headers["content-length"])).decode()
        usage = next(usage for name, usage in USAGES.items() if f"usage {name}" in asked)
        body = json.dumps(answer(self.path, json.loads(asked).get("model", ""), usage)).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_: object) -> None:
        pass


def riendas(binary: str, url: str, vendor: str, model: str) -> list[float | None]:
    api = vendor if vendor in ("anthropic", "gemini") else "openai"
    with tempfile.TemporaryDirectory() as folder:
        provider = f"[providers.{vendor}]\napi = '{api}'\nbase_url = '{url}'\nprices = '{PRICES}'\nramp = false\n"
        Path(folder, "config.toml").write_text(f"{provider}[agents.a]\nmodel = '{vendor}/{model}'\n")
        Path(folder, "rows.jsonl").write_text("".join(f'"usage {name}"\n' for name in USAGES))
        command = [binary, "--json", "run", "a", "--file", "rows.jsonl"]
        ran = subprocess.run(command, cwd=folder, env={}, capture_output=True, check=True, timeout=120)
    return [json.loads(line)["cost"] for line in ran.stdout.splitlines()]


def litellms(url: str, vendor: str, model: str, usage: str) -> float:
    messages = [{"role": "user", "content": f"usage {usage}"}]
    response = litellm.completion(f"{vendor}/{model}", messages, api_base=url, api_key="none", api_version="2024-10-21")
    return litellm.completion_cost(response, model=f"{vendor}/{model}", custom_llm_provider=vendor)


def main() -> int:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Vendor)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url, binary, differing = f"http://127.0.0.1:{server.server_port}", str(Path(sys.argv[1]).resolve()), 0
    for vendor, models in MODELS.items():
        for model in models:
            for usage, ours in zip(USAGES, riendas(binary, url, vendor, model), strict=True):
                theirs = litellms(url, vendor, model, usage)
                is_same = ours is not None and abs(ours - theirs) < 1e-10
                differing += not is_same
                print(f"{'same' if is_same else 'DIFFERS':8}{vendor}/{model}, {usage}: {ours} and {theirs:.10g}")
    return int(differing > 0)


if __name__ == "__main__":
    sys.exit(main())

"""Each SDK behind the same few verbs. Only the base URL and the key are set: retries keep their defaults."""

import json

import anthropic
import openai
from google import genai
from google.genai import errors, types

QUESTION = {"role": "user", "content": "Where is my order?"}
SCHEMA = {"type": "object", "properties": {"order": {"type": "string"}}, "required": ["order"]}


def find(order: str) -> str:
    """Find an order."""
    return f"{order} has shipped"


def exceptions_of(sdk):
    return {
        400: sdk.BadRequestError,
        401: sdk.AuthenticationError,
        404: sdk.NotFoundError,
        429: sdk.RateLimitError,
        500: sdk.InternalServerError,
    }


class OpenAi:
    api, base_path, key_header = "openai", "/v1", "authorization"
    exceptions, in_stream = exceptions_of(openai), openai.APIError

    def __init__(self, url, key):
        self.sdk = openai.OpenAI(base_url=url, api_key=key)

    @staticmethod
    def error(status, message):
        return {"error": {"message": message, "type": "server_error" if status >= 500 else "error", "code": None}}

    def model_names(self):
        return [model.id for model in self.sdk.models.list()]


class Chat(OpenAi):
    def ask(self, streamed, messages=(QUESTION,), **more):
        if not streamed:
            return self.sdk.chat.completions.create(model="m", messages=messages, **more).choices[0].message
        with self.sdk.chat.completions.stream(model="m", messages=messages, **more) as stream:
            return stream.get_final_completion().choices[0].message

    def say(self):
        return self.ask(False).content

    def stream(self):
        chunks = self.sdk.chat.completions.create(model="m", messages=[QUESTION], stream=True)
        return (choice.delta.content for chunk in chunks for choice in chunk.choices if choice.delta.content)

    def use_tool(self, streamed):
        tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
        asked = self.ask(streamed, tools=tools)
        [call] = asked.tool_calls
        result = {"role": "tool", "tool_call_id": call.id, "content": find(**json.loads(call.function.arguments))}
        return self.ask(streamed, [QUESTION, asked.to_dict(), result], tools=tools).content


class Responses(OpenAi):
    api = "openai-responses"

    def ask(self, streamed, items=(QUESTION,), **more):
        if not streamed:
            return self.sdk.responses.create(model="m", input=list(items), **more)
        with self.sdk.responses.stream(model="m", input=list(items), **more) as stream:
            return stream.get_final_response()

    def say(self):
        return self.ask(False).output_text

    def stream(self):
        events = self.sdk.responses.create(model="m", input=[QUESTION], stream=True)
        return (event.delta for event in events if event.type == "response.output_text.delta")

    def use_tool(self, streamed):
        tools = [{"type": "function", "name": "find", "parameters": SCHEMA, "strict": False}]
        [call] = self.ask(streamed, tools=tools).output
        result = {"type": "function_call_output", "call_id": call.call_id, "output": find(**json.loads(call.arguments))}
        return self.ask(streamed, [QUESTION, call.to_dict(), result], tools=tools).output_text


class Anthropic:
    api, base_path, key_header = "anthropic", "", "x-api-key"
    exceptions, in_stream = exceptions_of(anthropic), anthropic.APIStatusError

    def __init__(self, url, key):
        self.sdk = anthropic.Anthropic(base_url=url, api_key=key)

    @staticmethod
    def error(status, message):
        kinds = {400: "invalid_request_error", 401: "authentication_error", 429: "rate_limit_error"}
        return {"type": "error", "error": {"type": kinds.get(status, "api_error"), "message": message}}

    def model_names(self):
        return [model.id for model in self.sdk.models.list()]

    def ask(self, streamed, messages=(QUESTION,), **more):
        if not streamed:
            return self.sdk.messages.create(model="m", max_tokens=50, messages=messages, **more).content[0]
        with self.sdk.messages.stream(model="m", max_tokens=50, messages=messages, **more) as stream:
            return stream.get_final_message().content[0]

    def say(self):
        return self.ask(False).text

    def stream(self):
        with self.sdk.messages.stream(model="m", max_tokens=50, messages=[QUESTION]) as stream:
            yield from stream.text_stream

    def use_tool(self, streamed):
        tools = [{"name": "find", "input_schema": SCHEMA}]
        call = self.ask(streamed, tools=tools)
        result = {"type": "tool_result", "tool_use_id": call.id, "content": find(**call.input)}
        turns = [QUESTION, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
        return self.ask(streamed, turns, tools=tools).text


class Gemini:
    api, base_path, key_header = "gemini", "", "x-goog-api-key"
    exceptions = dict.fromkeys([400, 401, 404, 429], errors.ClientError) | {500: errors.ServerError}
    in_stream = errors.ServerError

    def __init__(self, url, key):
        self.sdk = genai.Client(api_key=key, http_options=types.HttpOptions(base_url=url))

    @staticmethod
    def error(status, message):
        names = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED"}
        return {"error": {"code": status, "message": message, "status": names.get(status, "INTERNAL")}}

    def model_names(self):
        return [model.name.removeprefix("models/") for model in self.sdk.models.list()]

    def say(self, **config):
        return self.sdk.models.generate_content(model="m", contents=QUESTION["content"], config=config).text

    def stream(self, **config):
        chunks = self.sdk.models.generate_content_stream(model="m", contents=QUESTION["content"], config=config)
        yield from (part.text for chunk in chunks for part in chunk.candidates[0].content.parts if part.text)

    def use_tool(self, streamed):
        """This SDK calls the function and asks again by itself."""
        return "".join(self.stream(tools=[find])) if streamed else self.say(tools=[find])


KINDS = [Chat, Responses, Anthropic, Gemini]

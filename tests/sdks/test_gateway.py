"""The official SDKs, with only their base URL and key changed."""

import threading

import pytest
from clients import QUESTION, Anthropic, Chat, Gemini
from conftest import PATIENCE

ATTEMPTS = 2


@pytest.fixture
def connect(rienda, provider):
    def connect(kind, settings="", key="the-token", name="p"):
        url = rienda.serve(f"""
            daemon = {{ listen = "127.0.0.1:0", token = "the-token" }}
            retry = {{ attempts = {ATTEMPTS}, base = "5ms" }}
            [providers.p]
            api = "{kind.api}"
            base_url = "{provider.url}{kind.base_path}"
            api_key = "the-real-key"
            ramp = false
            {settings}""")
        return kind(f"{url}/gateway/{name}", key)

    return connect


def raises_at_once(client, status, words):
    """An SDK retries through its own HTTP client, so that is where its sends are counted."""
    http, sent = client.sdk._api_client._httpx_client if isinstance(client, Gemini) else client.sdk._client, []
    http.event_hooks["request"].append(sent.append)
    with pytest.raises(client.exceptions[min(status, 500)], match=words) as raised:
        client.say()
    assert (raised.value.code if isinstance(client, Gemini) else raised.value.status_code) == status
    assert len(sent) == 1, "the SDK tried again"
    return raised.value


def test_a_plain_answer_comes_back_and_the_provider_sees_only_the_real_key(connect, provider, kind):
    assert connect(kind).say() == "Hello there"
    [request] = provider.requests
    assert request.headers[kind.key_header].endswith("the-real-key") and "the-token" not in str(request)


def test_a_stream_reaches_the_sdk_before_it_has_ended(connect, provider, kind):
    first_read = threading.Event()

    def hold_back_the_end(events):
        yield from events[:-1]
        assert first_read.wait(PATIENCE)
        yield events[-1]

    provider.spoil = hold_back_the_end
    pieces = connect(kind).stream()
    assert next(pieces) == "Hello"
    first_read.set()
    assert list(pieces) == [" there"]


@pytest.mark.parametrize("streamed", [False, True])
def test_a_tool_call_and_its_result_go_through(connect, provider, kind, streamed):
    assert connect(kind).use_tool(streamed) == "Result: A-1 has shipped"
    assert len(provider.requests) == 2


def test_models_are_listed(connect, kind):
    assert connect(kind).model_names() == ["m"]


def test_embeddings_pass_through(connect):
    assert connect(Chat).sdk.embeddings.create(model="m", input="x").data[0].embedding == [0.5]


def test_anthropic_counts_tokens(connect):
    assert connect(Anthropic).sdk.messages.count_tokens(model="m", messages=[QUESTION]).input_tokens == 7


def test_gemini_counts_tokens(connect):
    assert connect(Gemini).sdk.models.count_tokens(model="m", contents="x").total_tokens == 7


def test_a_passing_failure_never_reaches_the_sdk(connect, provider, kind):
    provider.failures = [(500, kind.error(500, "a hiccup"))]
    assert list(connect(kind).stream()) == ["Hello", " there"]
    assert len(provider.requests) == 2


@pytest.mark.parametrize(("status", "sends"), [(400, 1), (500, ATTEMPTS)])
def test_a_final_error_raises_the_sdks_own_exception_and_is_not_retried(connect, provider, kind, status, sends):
    provider.failures = [(status, kind.error(status, "no luck with the-real-key"))] * 10
    raises_at_once(connect(kind), status, r"no luck with \[secret\]")
    assert len(provider.requests) == sends


def test_a_rate_limit_that_outlasts_max_wait_is_final(connect, provider, kind):
    provider.failures = [(429, kind.error(429, "Slow down. Please try again in 50s."))] * 10
    raises_at_once(connect(kind, 'max_wait = "200ms"'), 429, "Slow down")
    assert len(provider.requests) == 1


def test_an_error_inside_a_stream_raises(connect, provider, kind):
    provider.spoil = lambda events: [*events[:-1], kind.error(500, "it broke midway")]
    with pytest.raises(kind.in_stream, match="it broke midway"):
        list(connect(kind).stream())


def test_a_stream_that_is_cut_off_is_not_taken_for_a_whole_one(connect, provider, kind):
    provider.spoil = lambda events: events[: 1 if kind is Gemini else 2]
    # Some SDKs wrap their HTTP library's error, and some let it through.
    with pytest.raises(Exception, match="incomplete chunked read|Connection error"):
        list(connect(kind).stream())


def test_a_wrong_token_is_refused(connect, provider, kind):
    raises_at_once(connect(kind, key="wrong"), 401, "Rienda: .*`token`")
    assert not provider.requests


def test_an_unknown_provider_is_refused(connect, kind):
    raises_at_once(connect(kind, name="q"), 404, "Rienda: there is no such provider")


def test_a_paused_provider_fails_fast(connect, rienda, provider, kind):
    client = connect(kind)
    rienda.ask("provider", "pause", "p")
    raises_at_once(client, 503, "Rienda: .*paused")
    assert not provider.requests


def test_an_open_breaker_fails_fast(connect, provider, kind):
    provider.failures = [(500, kind.error(500, "down"))] * 10
    client = connect(kind, f'breaker = {{ failures = {ATTEMPTS}, cooldown = "1h" }}')
    raises_at_once(client, 500, "down")
    raises_at_once(client, 503, "Rienda: ")
    assert len(provider.requests) == ATTEMPTS


def test_a_full_lane_is_a_rate_limit(connect, provider, kind):
    client = connect(kind, 'limits.rpm = 1\nmax_wait = "1s"')
    client.say()
    raises_at_once(client, 429, "Rienda: .*max_wait")
    assert len(provider.requests) == 1


def test_a_provider_that_hangs_up_is_a_bad_gateway(connect, provider, kind):
    provider.finish_request = lambda *_: None
    raises_at_once(connect(kind), 502, "Rienda: ")

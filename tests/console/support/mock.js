// A model and the shop's tools, on loopback.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

export async function startMock() {
  const mock = {
    /** Each tool call's name and body, as it was sent. */
    calls: [],
    hasCredit: false,
    canShip: false,
    /** So many model requests fail before one is answered. */
    overloads: 0,
    /** While it is pending, an answer stops after its first word. */
    gate: Promise.resolve(),
    sent: (tool) => mock.calls.filter((call) => call.tool === tool).map((call) => call.body),
  };
  const server = createServer(async (request, response) => {
    const [, area, tool] = request.url.split("/");
    const body = await text(request);
    const send = (status, json) =>
      response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(json));
    if (area === "tools") {
      mock.calls.push({ tool, body });
      send(...serve(tool, mock));
    } else if (area === "prepaid" && !mock.hasCredit) {
      send(429, { error: { code: "insufficient_quota", message: "You exceeded your current quota." } });
    } else if (mock.overloads > 0) {
      mock.overloads -= 1;
      send(529, { error: { message: "Overloaded" } });
    } else {
      await stream(response, answer(JSON.parse(body)), mock.gate);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const stop = () => server.close().closeAllConnections();
  return Object.assign(mock, { url: `http://127.0.0.1:${server.address().port}`, stop });
}

function serve(tool, mock) {
  switch (tool) {
    case "find_order":
      return [200, { item: "Stoneware teapot", paid: 42.5, delivered: "3 days ago" }];
    case "charge":
      return [500, { error: "gateway fell over" }];
    case "ship":
      return mock.canShip ? [200, { shipped: true }] : [422, { error: "the courier does not serve this postcode" }];
    case "export":
      return [
        200,
        { log: "word ".repeat(100_000), rows: Array.from({ length: 20_000 }, (_, id) => ({ id, ok: true })) },
      ];
    default:
      return [200, { receipt: "R-2041" }];
  }
}

/** With tools it looks the order up, and refunds what is broken. Otherwise it judges a review, or repeats the prompt. */
function answer({ messages, tools }) {
  const asked = messages.findLastIndex(({ role, content }) => role === "user" && content);
  const { content } = messages[asked];
  const prompt = typeof content === "string" ? content : content.map((part) => part.text ?? "").join("");
  if (messages[0].role === "system")
    return { words: JSON.stringify({ mood: /leak|late/.test(prompt) ? "bad" : "good" }) };
  if (!tools) return { words: prompt };
  const order = /Order (\S+):/.exec(prompt)[1];
  const results = messages.slice(asked).filter(({ role }) => role === "tool");
  if (results.length === 0) return { words: "Let me look at that order.", call: ["find_order", { order }] };
  if (!prompt.includes("broken")) return { words: "It was delivered three days ago. Is anything wrong with it?" };
  if (results.length === 1) return { words: "", call: ["refund", { order, amount: 42.5, reason: "Arrived broken" }] };
  if (results[1].content.includes("rejected")) return { words: "I am sorry, but I cannot refund this order." };
  return { words: "I am sorry about the teapot. I have refunded 42.50 to your card, and you need not send it back." };
}

async function stream(response, { words, call }, gate) {
  const send = (chunk) => response.write(`data: ${JSON.stringify(chunk)}\n\n`);
  const [first, ...rest] = words.split(/(?<= )/);
  response.writeHead(200, { "content-type": "text/event-stream" });
  send({ choices: [{ delta: { role: "assistant", content: first } }] });
  await gate;
  const asked = call && {
    index: 0,
    id: "c",
    type: "function",
    function: { name: call[0], arguments: JSON.stringify(call[1]) },
  };
  send({
    choices: [
      { delta: { content: rest.join(""), tool_calls: call && [asked] }, finish_reason: call ? "tool_calls" : "stop" },
    ],
    usage: { prompt_tokens: 1240, completion_tokens: 86 },
  });
  response.end("data: [DONE]\n\n");
}

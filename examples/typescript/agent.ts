/** A support agent on Vercel's AI SDK. It names no URL and no key, so the SDK takes the gateway from its environment. */

import { json } from "node:stream/consumers";

import { openai } from "@ai-sdk/openai";
import { generateText, type ModelMessage, stepCountIs, tool } from "ai";
import { z } from "zod";

import * as rienda from "./rienda.js";

interface Input {
  message: string;
}

const refund = tool({
  description: "Refund an order, given its number.",
  inputSchema: z.object({ order: z.string() }),
  execute: async ({ order }) => {
    try {
      await rienda.call("refund", { order });
      return `Order ${order} is refunded.`;
    } catch (error) {
      if (error instanceof rienda.Refused) return `No refund was made: ${error.message}`;
      // The SDK would tell the model that the refund failed, and it may well have been made.
      console.error(error);
      process.exit(1);
    }
  },
});

const { earlier } = await rienda.history<Input>();
const exchanges = earlier
  .filter((job) => job.state === "done")
  .flatMap((job): ModelMessage[] => [
    { role: "user", content: job.input.message },
    { role: "assistant", content: String(job.output) },
  ]);
const { message } = (await json(process.stdin)) as Input;

const { text } = await generateText({
  model: openai.chat(process.argv[2]),
  // The time differs at each start, and replay overlooks that.
  system: `You answer a shop's customers. It is now ${new Date().toString()}.`,
  messages: [...exchanges, { role: "user", content: message }],
  tools: { refund },
  stopWhen: stepCountIs(10),
});
console.log(text);

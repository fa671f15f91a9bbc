/** Durable calls and waits for a program that Rienda runs. Copy this file beside yours: it needs no package. */

import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import { json } from "node:stream/consumers";

/** The call failed or was rejected. Any other error means that the program should end, and be replayed. */
export class Refused extends Error {}

export interface History<Input> {
  inputs: Input[];
  earlier: { id: string; state: string; input: Input; output: unknown }[];
}

/** Calls one of the program's `tools`. A later start gets the same result, and nothing is sent again. */
export async function call<Result = unknown>(tool: string, args: object): Promise<Result> {
  return (await ask<{ result: Result }>("call", { tool, args })).result;
}

/** Runs a tool that has a `task` as a child job, and returns its output. */
export function child<Output = unknown>(tool: string, input: object): Promise<Output> {
  return call(tool, input);
}

/** Takes a duration such as "90s" or "3d", which counts from the first start that asked. */
export async function sleep(duration: string): Promise<void> {
  await ask("wait", { sleep: duration });
}

/** Every start must name the same time, so take it from the input, a result or `RIENDA_NOW`. */
export async function sleepUntil(time: Date): Promise<void> {
  await ask("wait", { until: time.toISOString() });
}

/** Returns the signal's data, or null at the timeout. */
export async function awaitSignal<Data = unknown>(name: string, timeout: string): Promise<Data | null> {
  return (await ask<{ result: Data | null }>("wait", { signal: name, timeout })).result;
}

/** Returns this job's inputs, and the earlier jobs of its thread. */
export function history<Input = unknown>(): Promise<History<Input>> {
  return ask("history");
}

async function ask<Answer>(route: string, body?: object): Promise<Answer> {
  const headers = { authorization: `Bearer ${process.env.RIENDA_KEY}`, "content-type": "application/json" };
  // Node's `fetch` gives up after five minutes without an answer, and a wait may last for days.
  const sent = request(`${process.env.RIENDA_URL}/v1/${route}`, { method: body ? "POST" : "GET", headers, agent: false });
  const [response] = (await once(sent.end(JSON.stringify(body)), "response")) as [IncomingMessage];
  const answer = await json(response);
  if (response.statusCode === 200) return answer as Answer;
  const { message } = (answer as { error: { message: string } }).error;
  throw response.statusCode === 409 ? new Refused(message) : new Error(message);
}

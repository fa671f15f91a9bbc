// Runs one task through an official TypeScript client, and prints what came of it as JSON.
// Arguments: the client (`v1`, `legacy` or `auto`), and the URL of /mcp, or else the binary.
import * as v2 from "@modelcontextprotocol/client";
import * as v2Stdio from "@modelcontextprotocol/client/stdio";
import * as v1 from "@modelcontextprotocol/sdk/client/index.js";
import * as v1Stdio from "@modelcontextprotocol/sdk/client/stdio.js";
import * as v1Http from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [mode, server] = process.argv.slice(2);
const sdk = mode === "v1" ? { ...v1, ...v1Stdio, ...v1Http } : { ...v2, ...v2Stdio };
const transport = server.startsWith("http")
  ? new sdk.StreamableHTTPClientTransport(new URL(server), { requestInit: { headers: { authorization: "Bearer shop" } } })
  : new sdk.StdioClientTransport({ command: server, args: ["mcp"] });
const client = new sdk.Client({ name: "test", version: "1" }, mode === "v1" ? {} : { versionNegotiation: { mode } });
await client.connect(transport);

const progress = [];
const options = { onprogress: ({ message }) => progress.push(message) };
const call = (name, given) => client.callTool({ name, arguments: given }, ...(mode === "v1" ? [undefined] : []), options);
const { tools } = await client.listTools();
const done = await call("greet", { name: "Zoë" });
const { id } = (await call("pay", { orders: [1] })).structuredContent;
const looked = await call("rienda_wait", { id, timeout: 0 });
const cancelled = await call("rienda_cancel", { id });
await client.close();

const states = [looked, cancelled].map((result) => result.structuredContent.state);
console.log(JSON.stringify({ tools: tools.map((tool) => tool.name), text: done.content[0].text, progress, states }));

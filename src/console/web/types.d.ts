// The daemon's JSON, as far as the page reads it. Times are RFC 3339.

type Json = null | boolean | number | string | Json[] | { [name: string]: Json };
type Tone = "good" | "busy" | "warn" | "bad" | "idle";
type State = "queued" | "running" | "held" | "done" | "dead" | "cancelled";
type Counts = Partial<Record<State, number>>;
type StoredFile = { $file: string; name: string; type: string; size: number };
type Usage = { input_tokens: number; output_tokens: number; cached_input_tokens?: number };
type Session = { signed_in: boolean; client: string | null; takes_tokens: boolean };
type Page = { jobs: Job[]; next: number | null };
type Cause = { task: string; reason: string | null; jobs: number; example: Job };
type Answer = "approve" | "reject" | "ran" | "not_run" | "fail" | "release" | "cancel" | "discard";

interface Job {
  id: string;
  task: string;
  key: string | null;
  thread: string | null;
  batch: string | null;
  client: string | null;
  parent: string | null;
  state: State;
  reason: string | null;
  message: string | null;
  input: Json;
  output: Json;
  model: string | null;
  usage: Usage;
  cost: number | null;
  created_at: string;
  run_at: string | null;
  finished_at: string | null;
  hooks?: { error: string | null }[];
  prompt?: string;
  questions?: Question[];
  journal?: Entry[];
}

interface Question {
  reason: string;
  step: string;
  message: string;
  since: string | null;
  until: string | null;
  call: { id: string; tool: string; args: Json } | null;
  description: string | null;
  answers: Answer[];
  needs_result: boolean;
}

type Fault = { class: string; status: number | null; message: string };
type Decider = { via: string; client?: string };

type Entry = { at: string; step?: string; by?: Decider } & (
  | { kind: "recalled"; prompt: string }
  | { kind: "cut"; limit: number }
  | { kind: "batched"; batch: string | null }
  | { kind: "asked"; model: string; instead_of: string | null }
  | { kind: "answered"; answer: { text: string }; usage: Usage }
  | { kind: "planned"; tool: string; args: Json; call_id: string }
  | { kind: "returned" | "borrowed"; result: Json }
  | { kind: "spawned"; child: string; task: string; how: string }
  | { kind: "owed"; courier: string }
  | { kind: "awaited"; until: string; signal: string | null }
  | { kind: "gathered"; input: Json }
  | { kind: "failed"; fault: Fault; then: { retry_at: string } | "refused" | "gave_up" | "in_doubt" }
  | { kind: "held"; reason: string }
  | { kind: "approved" }
  | { kind: "rejected" | "unaffordable" | "undelivered" | "skipped"; why: string }
  | { kind: "resolved"; verdict: { ran: Json } | "not_run" | "fail"; by_check: boolean }
  | { kind: "relayed"; model: string | null; recording: { body: string }; usage: Usage }
  | { kind: "relay_failed"; model: string; fault: Fault }
  | { kind: "printed"; stderr: string }
  | { kind: "aborted" | "crashed" | "diverged"; message: string }
  | { kind: "sent" | "elapsed" | "interrupted" | "withdrawn" | "finished" }
  | { kind: "cancel_asked" | "retried" | "restored" | "released" }
);

interface Remembered {
  id: string;
  exchanges: { prompt: string; attached: Json; calls: { tool: string; is_error: boolean }[]; answer: string }[];
}

interface Lane {
  provider: string;
  model: string;
  state: "ready" | "limited" | "open" | "half_open" | "sleeping" | "halted" | "paused" | "disabled";
  reason: string | null;
  message: string | null;
  until: string | null;
  probe_at: string | null;
  last_failure: string | null;
  waits_for: string | null;
  in_flight: number;
  waiting: number;
  rpm: number;
  ramp_rpm: number | null;
  limits: { name: string; limit: number; source: string; used: number | null }[];
}

interface Budget {
  owner: string;
  name: string;
  period: string;
  limit: number;
  spent: number;
  reserved: number;
  renews_at: string | null;
}

interface Schedule {
  name: string;
  task: string;
  next_run: string | null;
  skipped: number;
  skips: { why: string }[];
}

interface Status {
  version: string;
  started_at: string;
  draining: boolean;
  trouble: string | null;
  disabled: string[];
  inbox: number;
  jobs: Counts;
  lanes: Lane[];
  tools: Lane[];
  budgets: Budget[];
  schedules: Schedule[];
  vendor_batches?: {
    model: string;
    stage: string;
    requests: number;
    finished: number;
    since: string;
    trouble: string | null;
  }[];
  hosts: { id: string; name: string; state: string; running: number; version: string }[];
}

type Bar = { at: string; requests: number; failed: number; done: number; dead: number; cost: number };

interface Traffic {
  since: string;
  until: string;
  chart: { period_s: number; bars: Bar[] };
}

type Field = { name: string; required: boolean; kind: "any" | "list" | "object" | "file" };
type Task = { name: string; kind: string; description: string | null; fields: Field[] };

interface Batch {
  name: string;
  task: string | null;
  file_name: string | null;
  created_at: string;
  rows: number | null;
  is_sample: boolean;
  jobs: Counts;
  cost: number | null;
  max_cost: number | null;
  forecast?: { cost: number | null; seconds: number | null; limit: string | null } | null;
}

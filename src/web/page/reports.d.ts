// The parts of fleet's reports that the page reads. Their Rust types are in `src/ops/`.

export interface Finding {
  rule: string;
  severity: "error" | "warning" | "note";
  message: string;
  help: string;
  file: string;
  line: number;
}

export interface MemoryBar {
  card: number | null;
  name: string;
  total_mib: number | null;
  other_use_mib: number;
  headroom_mib: number;
  short_mib: number;
  spare_mib: number | null;
  shares: { server: string; kinds_mib: number[] }[];
}

export interface Profile {
  name: string;
  host: string;
  state: string;
  model: string | null;
  command: string[];
}

export interface Overview {
  name: string;
  hosts: { name: string; enabled: boolean; bars: MemoryBar[] }[];
  profiles: Profile[];
  findings: Finding[];
  skipped: unknown[];
  models: string[];
  cards: string[];
}

interface MemoryUse {
  measured_mib: number | null;
  estimated_mib: number | null;
}

export interface ServerStatus {
  name: string;
  state: string;
  url: string | null;
  build: string | null;
  restarts: number;
  uptime_seconds: number | null;
  last_cause: string | null;
  note: string | null;
  has_profile: boolean;
  slots: number | null;
  busy_slots: number | null;
  queued: number | null;
  tokens_per_second: number | null;
  prefill_per_second: number | null;
  drift: string[];
  devices: (MemoryUse & { gpu: number })[];
  ram: MemoryUse;
  slowness?: { message: string; help: string }[];
}

export interface Status {
  instances: ServerStatus[];
  gpus: { gpu: number; used_mib: number | null }[];
  hosts: { reachable: boolean; generation: number | null; notes: string[] }[];
  gateways: { state: string; url: string | null; waiting: number; notes: string[] }[];
  unmanaged: { pid: number; unit: string | null; model: string | null; port: number | null; note: string }[];
}

export interface Point {
  time: number;
  queued: number;
  busy_slots: number;
  context_tokens: number | null;
  vram_mib: number | null;
  ram_mib: number;
  prefill_per_second: number | null;
  tokens_per_second: number | null;
  cache_reuse: number | null;
  draft_acceptance: number | null;
}

export interface Story {
  from: number;
  to: number;
  step: number;
  points: Point[];
  events: { time: string; kind: string; cause: string; lines: string[]; trouble: boolean }[];
  log: { time: string; priority: number; text: string }[];
  history: {
    run: string;
    generation: number;
    current: boolean;
    time: string;
    user: string;
    commit: string | null;
    command: string;
    changes: string[];
  }[];
}

type OnHost<T> = (T & { host: string })[];
type PlannedMemory = { vram_mib: number; ram_mib: number };

export interface Plan {
  changes: OnHost<{ name: string; action: string; reasons: string[]; before: PlannedMemory; after: PlannedMemory }>;
  downloads: OnHost<{ source: string; bytes_left: number }>;
  builds: OnHost<{ build: string }>;
  secrets: OnHost<{ file: string }>;
  gateways: OnHost<{ action: string; reasons: string[] }>;
  notify: OnHost<{ action: string }>;
  mends: OnHost<{ message: string }>;
  warnings: OnHost<{ message: string }>;
  obstacles: OnHost<{ message: string; help: string }>;
  findings: Finding[];
  unreachable: number;
  messages: string[];
}

export interface Dial {
  key: string;
  label: string;
  values: string[];
  value: string;
  locked: boolean;
}

export interface Exploration {
  dials: Dial[];
  fits: boolean;
  bars: MemoryBar[];
  server: string;
  slots: number;
  ctx_per_slot: number;
  confidence: string;
  notes: string[];
  findings: Finding[];
  yaml: string[];
}

export interface FitMap {
  across: string[];
  down: string[];
  spare_mib: (number | null)[][];
}

// The parts of dsh that the host half uses. The plugin depends on no dsh package, so they are stated here.

import type { ToolFilter } from './wire/RunChild.js'

export type Disposer = () => unknown
export type Block = { type: string; text?: string }
export type Fault = { message?: string; code?: string; status?: number; failure?: { status?: number } }

/** What the shim reads of the plugin's config, which is as the user wrote it. The daemon checks the rest. */
export interface Config {
  providerName?: unknown
  agents?: unknown
  sidecarCommand?: string | string[]
  sidecarSocket?: string
}

/** `sidecar.json`, which `dsh-sidecar setup` writes. */
export interface SidecarRecord {
  command?: string[]
  socket?: string
  env?: Record<string, string>
}

export interface Session {
  id: string
  header: { cwd?: string; origin?: string; parentSession?: string }
  snapshotEvents?(): { type: string; data: { active?: boolean } }[]
}

export interface Agent {
  id: string
  session: Session
  ctx: Context
}

export interface Execution {
  name: string
  agent?: Agent
  callId?: string
  /** Set when a program in code mode makes the call. */
  parent?: unknown
  signal: AbortSignal
}

export interface SubagentRequest {
  label?: string
  prompt: Block[]
  parent: Agent
  signal: AbortSignal
  cwd?: string
}

export interface SubagentResult {
  stopReason: string
  output: Block[]
  structured?: unknown
  diagnostic?: string
}

export interface SubagentRun {
  id: string
  result: Promise<SubagentResult>
  dispose(): Promise<void>
}

export interface JobHandle {
  append(text: string): void
  updateProgress(line: string): void
}

export interface Jobs {
  events?: unknown
  attachController(name: string): Disposer
  start(job: { kind: string; label: string; owner: unknown; run(handle?: JobHandle): object }): string
  wait(id: string, timeoutMs: number, caller: unknown): Promise<unknown>
}

export interface Services {
  approval: { effectivePolicy(session: Session): string; request(request: object): Promise<string> }
  connection: { fetch: { register(route: object): unknown } }
  jobs: Jobs
  sandboxPolicy: { resolve(scope: { session: Session }): { mode: string; workspaceRoot?: string } }
  sessionProjections: { stateOf?(session: Session, name: 'plan'): { active?: boolean } | undefined }
  settings: { register?(namespace: string, schema: unknown): { replace(value: object): Promise<void> } }
  workingDirectory: { get(session: Session): string }
}

type Assembly = { tools?: { name: string }[] }

export interface Events {
  'system-prompt/assemble'(assembly: Assembly, context: unknown, next: () => Promise<Assembly>): unknown
  'agent/created'(event: { agent: Agent }): void
  'agent/disposed'(event: { agent: Agent }): void
  'agent/error'(event: { agent: Agent; error: Fault }): void
  'session/event'(session: Session, event: { type: string; data: { usage?: Record<string, number> } }): void
}

export interface Context {
  get<Name extends keyof Services>(name: Name): Services[Name] | undefined
  inject<Name extends keyof Services>(
    names: Name[],
    use: (ctx: Context & Pick<Services, Name>) => unknown,
  ): void
  on<Name extends keyof Events>(name: Name, listener: Events[Name]): Disposer
  effect(acquire: () => Disposer): void
  events: { dispatch(mode: string, args: string[]): unknown[] }
  agents: { get(id: string): Agent | undefined; list(): Agent[] }
  subagents: {
    registerProvider(provider: object): void
    start(provider: string, request: object): Promise<SubagentRun>
    startActivation?(spec: object): Promise<Omit<SubagentRun, 'id'> & { childId: string }>
  }
  systemPrompt: {
    section(section: { name: string; order: number; text: string }): void
    variable(name: string, value: () => string): void
    getSectionOrder(name: string): number | undefined
  }
  tools: {
    register(tool: object): void
    get(name: string, agent: Agent): unknown
    restrict(filter: ToolFilter): Disposer
    guard(reasonToRefuse: (execution: Execution) => string | undefined): Disposer
  }
}

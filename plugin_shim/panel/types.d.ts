// What the panel reads of the daemon's document (schemas/ has all of it), and what it uses of dsh's page.

export type Phase = 'intake' | 'architect' | 'planning' | 'executing' | 'finalizing'

export interface Story {
  id: string
  title: string
  state: 'pending' | 'running' | 'suspended' | 'merged' | 'failed' | 'stopped' | 'dropped'
  dependsOn: string[]
  error: string | null
}

export interface Question {
  id: string
  text: string
  expiresAt: number | null
}

export interface Outcome {
  stopReason: 'completed' | 'aborted' | 'error' | 'max-tokens'
  classification: string
  commits: number
  branch: string | null
  prUrl: string | null
  text: string
}

export interface Run {
  runId: string
  label: string
  cwd: string
  state: 'queued' | 'running' | 'waiting' | 'finished'
  phase: Phase
  activity: string
  progress: { completed: number; total: number }
  stories: Story[]
  milestones: { seq: number; at: number; text: string }[]
  usage: { inputTokens: number; outputTokens: number; costUsd: number | null }
  question: Question | null
  warnings: { code: string; text: string }[]
  origin: { lane: string | null }
  createdAt: number
  startedAt: number | null
  finishedAt: number | null
  expectedMs: number | null
  outcome: Outcome | null
}

export interface Requirement {
  name: string
  agentId: string
  dependsOn: string[]
  status: 'pending' | 'running' | 'completed' | 'failed' | 'aborted' | 'blocked'
  errorCode: string | null
}

export interface Orchestration {
  routeId: string
  taskId: string
  state: 'running' | 'paused' | 'finished'
  status: string | null
  cost: number
  budget: number
  replans: number
  createdAt: number
  finishedAt: number | null
  requirements: Requirement[]
}

export interface PanelDocument {
  // `cut` is the page's own finding: it has lost dsh, so it cannot know about the daemon.
  daemon: { state: 'connecting' | 'up' | 'down' | 'cut'; problem: string | null }
  runs: Run[]
  orchestrations: Orchestration[]
}

export type Action =
  | { action: 'stop'; runId: string }
  | { action: 'stop'; routeId: string }
  | { action: 'answer'; runId: string; text: string }
  | { action: 'reconnect' }

export type Tone = 'idle' | 'busy' | 'good' | 'warn' | 'bad' | 'off'
export type Translate = (key: string, values?: Record<string, string | number>) => string

type Dispose = () => void

export interface Page {
  effect(setUp: () => Dispose): void
  connection: { state: { getSnapshot(): string | undefined; subscribe(listener: () => void): Dispose } }
  locale: { register(namespace: string, words: Record<string, Record<string, string>>): Dispose }
  remote: {
    $on(event: 'settings/document-updated', listener: (namespace: string) => void): Dispose
    settings: { describe(): Promise<{ value: { namespaces: { ns: string; value: PanelDocument }[] } }> }
  }
  slots: {
    inject(slot: string, register: () => Dispose): void
    register(
      entry: { name: string; id: string; locale: string },
      component: import('react').FC<{ t: Translate; wide: boolean }>,
    ): Dispose
  }
}

declare global {
  interface Window {
    __ModuleLoader__: {
      load(module: {
        id: string
        factory(require: (name: 'react') => typeof import('react')): {
          inject: string[]
          apply(ctx: Page): void
        }
      }): void
    }
  }
}

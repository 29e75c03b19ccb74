// What the host half reads of the daemon's messages. The full contract is in schemas/.

import type { ToolFilter } from './dsh.js'

export interface Config {
  providerName?: unknown
  agents?: unknown
  sidecarCommand?: string | string[]
  sidecarSocket?: string
}

export interface SidecarRecord {
  command?: string[]
  socket?: string
  env?: Record<string, string>
}

export interface CallResult {
  text: string
  value: object
  stopReason: string
  settles: string | null
  events: { type: string; data: unknown }[]
}

export interface JobUpdate {
  key: string
  sessionId: string
  label: string
  output: string
  cursor: number
  progress: string
  end: { status: string; detail: string; announce: boolean } | null
}

export interface RunChild {
  childKey: string
  requestId: string
  label: string
  prompt: string
  outputSchema: object
  subagentProvider: string
  maxDepth: number
  provider?: string
  model?: string
  persona?: string
  toolFilter?: ToolFilter
}

export interface Panel {
  daemon: { state: 'connecting' | 'up' | 'down'; problem: string | null }
  runs: unknown[]
  orchestrations: unknown[]
}

// The daemon's messages as the panel reads them, and what it uses of dsh's page.

import type { Act } from '../wire/Act.js'
import type { Acted } from '../wire/Acted.js'
import type { Diff } from '../wire/Diff.js'
import type { DiffRun } from '../wire/DiffRun.js'
import type { InboxPage } from '../wire/InboxPage.js'
import type * as Wire from '../wire/Panel.js'
import type { ReadInbox } from '../wire/ReadInbox.js'
import type { RunRef } from '../wire/RunRef.js'

/** A schema calls a field with a default optional, but the daemon sends them all. */
export type Sent<T> = T extends object ? { [Key in keyof T]-?: Sent<T[Key]> } : T

export type Action = Act
export type Run = Sent<Wire.Run>
export type Outcome = Sent<Wire.Outcome>
export type Hold = Sent<Wire.Hold>
export type Question = Sent<Wire.Question>
export type ChangedFile = Wire.ChangedFile
export type Orchestration = Sent<Wire.Orchestration>
export type Requirement = Sent<Wire.RequirementView>

export type PanelDocument = Omit<Sent<Wire.Panel>, 'daemon'> & {
  // `cut` is the page's own finding: it has lost dsh, so it cannot know about the daemon.
  daemon: { state: Sent<Wire.DaemonState>['state'] | 'cut'; problem: string | null }
}

/** The routes that the host half relays to the daemon. */
export interface Routes {
  action: { params: Act; result: Sent<Acted> }
  inbox: { params: ReadInbox; result: Sent<InboxPage> }
  run: { params: RunRef; result: Run }
  diff: { params: DiffRun; result: Sent<Diff> }
}

/** What every part of the panel is given. */
export interface View {
  t: Translate
  now: number
  reachable: boolean
  /** Differs whenever what was fetched of a finished run may be out of date. */
  changedAt: number
  placeName(path: string): string
  openReview(runId: string): void
  /** Says what a button did to `run`, whose card may be about to move out of sight. */
  report(action: Action['action'], run: Run): void
}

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

// A plugin for tests. It does to a running dsh what a person would, on orders from a socket.

import { randomUUID } from 'node:crypto'
import { createServer } from 'node:net'
import { createInterface } from 'node:readline'

export const inject = ['agents', 'subagents', 'jobs']

export function apply(ctx, { socket }) {
  const agent = (id) => ctx.agents.get(id)
  const owner = (id) => (ctx.jobs.events ? id : agent(id))
  const asked = []
  const settingsWrites = []
  const delegations = new Map()
  const sessionEvents = []
  ctx.on('settings/document-updated', (namespace) => {
    if (namespace === 'baro-dsh') settingsWrites.push(performance.now())
  })
  ctx.on('session/event', (session, { type }) => {
    if (type.includes('sage/')) sessionEvents.push(type)
  })

  const orders = {
    agents: () => ctx.agents.list().map(({ id }) => id),
    status: (id) => agent(id).status,
    cancel: (id) => agent(id).cancel({ kind: 'user' }),
    plan: (id, on) => ctx.get('planMode').set(agent(id), on),
    preset: (id, name) => ctx.get('permissionPresets').set(agent(id).session, name),
    jobs: (id) => ctx.jobs.list(owner(id)),
    asked: () => asked,
    sessionEvents: () => sessionEvents,
    settingsWrites: () => settingsWrites,
    async resume(id, model) {
      await ctx.agents.resume({ resumeSessionId: id, agentOptions: { provider: 'deepseek-official', model } })
    },
    create: (sessionId) => ctx.get('sessionController').create({ sessionId, cwd: process.cwd() }),
    say(id, text) {
      const content = [{ type: 'text', text }]
      agent(id).followup({ id: randomUUID(), role: 'user', content, source: { kind: 'user' } })
    },
    answerApprovals(answers) {
      ctx.on('approval/request', (request) => {
        asked.push({ session: request.agent.id, tool: request.toolName, reason: request.reason })
        return answers.shift()
      })
    },
    async delegate(id, provider, prompt) {
      const request = { parent: agent(id), prompt }
      const common = { label: 'through the provider', signal: new AbortController().signal }
      const run = await (ctx.subagents.startActivation?.({ ...common, provider, request, delivery: 'caller' }) ??
        ctx.subagents.start(provider, { ...common, ...request }))
      delegations.set(id, run)
    },
    dispose: (id) => delegations.get(id).dispose(),
    result: (id) => delegations.get(id).result,
    async unloadPlugin() {
      const plugin = [...ctx.registry.values()].find(({ name }) => name === 'dsh-sidecar')
      await Promise.all([...plugin.fibers].map((fiber) => fiber.dispose()))
    },
  }

  const server = createServer((connection) => {
    createInterface({ input: connection }).on('line', async (line) => {
      const [order, ...args] = JSON.parse(line)
      try {
        connection.end(JSON.stringify({ result: (await orders[order](...args)) ?? null }))
      } catch (error) {
        connection.end(JSON.stringify({ error: error.message }))
      }
    })
  }).listen(socket)
  ctx.effect(() => () => server.close())
}

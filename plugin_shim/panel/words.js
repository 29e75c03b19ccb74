// The panel's own words. What baro and the daemon write is shown as they wrote it.

/** @type {Record<string, [english: string, chinese: string]>} */
const WORDS = {
  title: ['baro runs', 'baro 运行'],
  empty: ['No runs yet. Ask the agent to hand a goal to baro.', '暂无运行。可以让智能体把目标交给 baro。'],
  'badge.active': ['{count} active', '{count} 个进行中'],
  'badge.asking': ['Needs you', '等你回答'],
  'badge.offline': ['Offline', '离线'],

  'daemon.connecting': ['Connecting…', '正在连接…'],
  'daemon.down': ['The daemon is unreachable', '无法连接守护进程'],
  'daemon.cut': ['The connection to dsh is lost', '与 dsh 的连接已断开'],
  'daemon.hint': ['What is shown here may be out of date.', '此处显示的内容可能已过时。'],
  'daemon.start': ['Start the daemon', '启动守护进程'],

  phases: ['Phases', '阶段'],
  'phase.intake': ['Intake', '需求确认'],
  'phase.architect': ['Architect', '架构设计'],
  'phase.planning': ['Planning', '规划'],
  'phase.executing': ['Executing', '执行'],
  'phase.finalizing': ['Finalizing', '收尾'],
  'run.queued': ['Queued', '排队中'],
  'run.waiting': ['Waiting for your answer', '等待你的回答'],
  'progress.stories': ['{completed}/{total} stories', '{completed}/{total} 个子任务'],
  'progress.brief': ['{completed}/{total}', '{completed}/{total}'],
  expected: ['Usually about {minutes} min', '通常约 {minutes} 分钟'],
  where: ['in {folder}', '位于 {folder}'],
  tokens: ['{count} tokens', '{count} token'],
  'cost.hint': [
    'A lower bound: baro does not report every model call',
    '这是下限：baro 不会上报每一次模型调用',
  ],

  'outcome.succeeded': ['Succeeded', '成功'],
  'outcome.contract_open': ['Goal unproven', '目标未经证实'],
  'outcome.cancelled': ['Stopped', '已停止'],
  'outcome.limit_reached': ['Limit reached', '已达上限'],
  'outcome.interrupted': ['Interrupted', '已中断'],
  'outcome.no_result': ['No result', '没有结果'],
  'outcome.token_ceiling': ['Out of tokens', 'token 已用尽'],
  'outcome.goal_rejected': ['Goal not met', '目标未达成'],
  'outcome.push_failed': ['Push failed', '推送失败'],
  'outcome.verification_failed': ['Verification failed', '验证未通过'],
  'outcome.unverified': ['Not verified', '未能验证'],
  'outcome.stories_failed': ['Stories failed', '子任务失败'],
  'outcome.planning_failed': ['Planning failed', '规划失败'],
  'outcome.failed': ['Failed', '失败'],

  stories: ['Stories', '子任务'],
  requirements: ['Requirements', '需求'],
  milestones: ['Milestones', '里程碑'],
  report: ['Full report', '完整报告'],
  'fact.pullRequest': ['Pull request', '拉取请求'],
  'fact.branch': ['Branch', '分支'],
  'fact.commits': ['Commits', '提交数'],
  'fact.lane': ['Lane', '通道'],
  'fact.folder': ['Folder', '目录'],
  'fact.runId': ['Run', '运行编号'],

  'step.pending': ['not started', '未开始'],
  'step.waits': ['waits on {others}', '等待 {others}'],
  'step.needed': ['not started, needed {others}', '未开始，依赖 {others}'],
  'step.running': ['running', '进行中'],
  'step.suspended': ['paused', '已暂停'],
  'step.paused': ['paused', '已暂停'],
  'step.merged': ['merged', '已合并'],
  'step.completed': ['completed', '已完成'],
  'step.failed': ['failed', '失败'],
  'step.stopped': ['stopped', '已停止'],
  'step.aborted': ['stopped', '已停止'],
  'step.blocked': ['blocked', '受阻'],
  'step.dropped': ['replanned away', '已在重新规划时移除'],
  replans: ['replanned {count}×', '重新规划 {count} 次'],
  'budget.hint': ['Spent, and the budget', '已花费 / 预算'],
  'paused.hint': ['The agent can resume it', '可让智能体继续'],

  stop: ['Stop', '停止'],
  'stop.confirm': ['Confirm stop', '确认停止'],
  stopping: ['Stopping…', '正在停止…'],
  answer: ['Answer', '回答'],
  'answer.hint': ['Your answer', '你的回答'],
  'answer.deadline': ['baro decides in {time}', '{time} 后由 baro 决定'],
}

/** @param {0 | 1} language */
function column(language) {
  return Object.fromEntries(Object.entries(WORDS).map(([key, words]) => [key, words[language]]))
}

export const en = column(0)
export const zh = column(1)

// A run's changes. Files are fetched one by one and drawn in pages, so that no size of diff holds the page up.

/** @import { ChangedFile, Translate } from './types.js' */

import { Button, useFetched } from './controls.js'
import { revealed } from './format.js'
import { box, icon } from './parts.js'
import { h, React } from './react.js'

const FILES_A_PAGE = 100
const FILES_OPEN_AT_FIRST = 10
const LINES_A_PAGE = 300
const CHARACTERS_A_PAGE = 40_000
const LONGEST_LINE = 2000
// The parts of a file's header that say nothing which its heading does not.
const ROUTINE_HEADER = /^(diff --git |index |--- |\+\+\+ |new file mode 100644)/

/** @param {{ t: Translate, runId: string }} props */
export function Changes({ t, runId }) {
  const { value: diff, problem } = useFetched('diff', { runId, stat: true })
  const [filter, setFilter] = React.useState('')
  const [limit, setLimit] = React.useState(FILES_A_PAGE)
  if (!diff) return problem ?? box('note', t('loading'))
  const { files } = diff
  const total = (/** @type {'added' | 'removed'} */ side) => files.reduce((sum, file) => sum + file[side], 0)
  const matching = files.filter(({ path }) => path.toLowerCase().includes(filter.toLowerCase()))
  const opened = files.slice(0, FILES_OPEN_AT_FIRST)
  return h(
    'section',
    { className: 'baro-changes' },
    box(
      'row',
      h(
        'h3',
        null,
        t(files.length === 1 ? 'files.one' : 'files', { count: files.length }),
        lineCounts(total('added'), total('removed')),
      ),
      files.length > FILES_OPEN_AT_FIRST &&
        h('input', {
          type: 'search',
          placeholder: t('files.filter'),
          'aria-label': t('files.filter'),
          onChange: (event) => setFilter(event.target.value),
        }),
    ),
    matching
      .slice(0, limit)
      .map((file) => h(FileChange, { key: file.path, t, runId, file, startsOpen: opened.includes(file) })),
    matching.length > limit &&
      h(Button, {
        text: t('files.more', { count: matching.length - limit }),
        onPress: () => setLimit(limit + FILES_A_PAGE),
      }),
  )
}

/**
 * @param {number} added
 * @param {number} removed
 */
function lineCounts(added, removed) {
  return h('span', { className: 'baro-counts' }, h('ins', null, `+${added}`), h('del', null, `−${removed}`))
}

/** @param {{ t: Translate, runId: string, file: ChangedFile, startsOpen: boolean }} props */
function FileChange({ t, runId, file: { path, added, removed }, startsOpen }) {
  const [open, setOpen] = React.useState(startsOpen)
  const [pages, setPages] = React.useState(1)
  const { value: diff, problem } = useFetched('diff', open && { runId, path })
  const patch = diff?.patch ?? ''
  // The panel is drawn again every second while a run is live.
  const { rows, linesLeft } = React.useMemo(() => patchRows(t, patch, pages), [t, patch, pages])
  return box(
    'file',
    h(
      'button',
      { type: 'button', 'aria-expanded': open, onClick: () => setOpen(!open) },
      icon('chevron'),
      h('code', null, revealed(path)),
      lineCounts(added, removed),
    ),
    open && (problem ?? (diff ? box('patch', rows) : box('note', t('loading')))),
    open && diff?.isCut && box('note', t('diff.cut'), ' ', h('code', null, `dsh-sidecar diff ${runId}`)),
    open &&
      linesLeft > 0 &&
      h(Button, { text: t('lines.more', { count: linesLeft }), onPress: () => setPages(pages + 1) }),
  )
}

/**
 * The first `pages` of a patch, each line with its number before and after the change.
 * @param {Translate} t
 * @param {string} patch
 * @param {number} pages
 */
function patchRows(t, patch, pages) {
  const lines = patch
    .replace(/\nGIT binary patch\n.*/s, () => `\n${t('diff.binary')}\n`)
    .split('\n')
    .slice(0, -1)
  const rows = []
  let [read, characters, before, after, isInHeader] = [0, 0, 0, 0, true]
  while (
    read < lines.length &&
    rows.length < pages * LINES_A_PAGE &&
    characters < pages * CHARACTERS_A_PAGE
  ) {
    const line = lines[read++].replace(/\r$/, '')
    const hunk = /^@@ -(\d+)\S* \+(\d+)/.exec(line)
    if (hunk) [before, after] = [Number(hunk[1]), Number(hunk[2])]
    isInHeader = line.startsWith('diff --git ') || (isInHeader && !hunk)
    if (isInHeader && ROUTINE_HEADER.test(line)) continue
    const sign = isInHeader || !'+- '.includes(line[0]) ? undefined : line[0]
    const text = revealed(line.slice(0, LONGEST_LINE))
    characters += text.length
    rows.push(
      h(
        'div',
        { key: read, 'data-sign': sign },
        h('span', null, sign && sign !== '+' && before++),
        h('span', null, sign && sign !== '-' && after++),
        h(
          'code',
          null,
          text,
          line.length > LONGEST_LINE && h('em', null, t('line.cut', { count: line.length - LONGEST_LINE })),
        ),
      ),
    )
  }
  return { rows, linesLeft: lines.length - read }
}

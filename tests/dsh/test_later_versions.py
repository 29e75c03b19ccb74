"""dsh 0.2.2 cannot be installed yet, so the shim meets objects that are shaped as its upgrade guides say."""

import json
import subprocess

import pytest

from tests.browser.unpacked import NODE
from tests.support.dsh import SHIM

PLANNED = (
    "{snapshotEvents: () => [{type: 'plan/mode', data: {active: true}}, {type: 'turn/start', data: {}}]}"
)
CHILD_ON_0_2_2 = """
const listeners = {}
const on = (name, listener) => ((listeners[name] = listener), () => {})
const tools = {guard() {}, restrict: () => () => {}}
async function startActivation({childId, parent, prompt}) {
  listeners['agent/created']({agent: {id: childId, ctx: {on, tools}, session: {header: {}}}})
  const {sections} = await listeners['system-prompt/assemble']({}, {}, async () => ({sections: ['kept']}))
  const output = [{text: [parent.id, prompt[0].text, ...sections].join()}]
  return {result: {stopReason: 'completed', output}, async dispose() {}}
}
const children = new Children({on, subagents: {startActivation}}, {}, {id: 'parent'})
const result = await children.run({childKey: 'k', prompt: 'work', toolFilter: {deny: ['bash']}})
"""


def result_of(source):
    imports = "import {Children} from './children.js'\nimport {isPlanning} from './versions.js'"
    program = f"{imports}\n{source}\nconsole.log(JSON.stringify(result))"
    return json.loads(subprocess.check_output([NODE, "--input-type=module", "-e", program], cwd=SHIM))


@pytest.mark.parametrize("projections", ["undefined", "{}", "{stateOf() {}}"])
def test_plan_mode_is_read_from_the_log_without_its_projection_and_is_otherwise_unknown(projections):
    sessions = f"[{PLANNED}, {{snapshotEvents: () => []}}, {{}}]"
    source = f"const result = {sessions}.map(session => isPlanning({{get: () => ({projections})}}, session))"
    assert result_of(source) == [True, False, None]


def test_a_filtered_child_starts_from_flat_options_and_an_assembly_without_tools():
    assert result_of(CHILD_ON_0_2_2)["text"] == "parent,work,kept"

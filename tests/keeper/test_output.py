"""Framing, the output cap and masking, without a process."""

import json
import tempfile

from dsh_sidecar.baro.masking_rules import masking_rules
from dsh_sidecar.keeper import output
from dsh_sidecar.keeper.masking import Masker
from tests.support.runs import line

SECRET = 'sk-9fK2/"é\\7Qx81LmZp04TtYv'


def saved(chunks, credentials=(), cap=10**9):
    with tempfile.TemporaryFile() as file:
        mask = Masker(masking_rules(credentials)).mask
        sink = output.Output(file.fileno(), cap=cap, essential_marks=[b'"story_merged"'], mask=mask)
        for chunk in chunks:
            sink.take(chunk)
        sink.end()
        assert sink.flush()
        file.seek(0)
        return file.read()


def test_a_stream_split_at_any_byte_is_saved_and_masked_the_same():
    stream = (
        line("activity", text=f"key {SECRET}!") + "plain \u2028 line\n".encode() + line("done", success=True)
    )
    whole = saved([stream], [SECRET])
    assert json.loads(whole.split(b"\n")[0])["text"] == "key [masked]!"
    assert whole.split(b"\n")[1:] == stream.split(b"\n")[1:]
    for cut in range(len(stream)):
        assert saved([stream[:cut], stream[cut:]], [SECRET]) == whole


def test_past_the_cap_essential_lines_and_the_last_ones_are_kept_in_order():
    chatter = [line("activity", text=f"{n:0>200}") for n in range(2000)]
    merged, done = line("story_merged", id="S1"), line("done", success=True)
    result = saved([*chatter[:1000], merged, *chatter[1000:], done], cap=1000)
    assert len(result) < 20_000
    assert result.startswith(chatter[0])
    assert merged in result
    assert result.endswith(chatter[-1] + done)


def test_a_line_past_the_limit_costs_only_itself():
    megabytes = [b"x" * 2**20] * (output.MAX_LINE_BYTES // 2**20 + 2)
    assert saved([b"before\nlong", *megabytes, b"end\nafter\n"]) == b"before\nafter\n"

"""Framing, the output cap and masking, without a process."""

import json
import tempfile

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from dsh_sidecar.keeper import output
from dsh_sidecar.keeper.masking import Masker
from tests.support.runs import line

SECRET = 'sk-9fK2/"é\\7Qx81LmZp04TtYv'


def saved(chunks, credentials=(), cap=10**9):
    with tempfile.TemporaryFile() as file:
        mask = Masker(list(credentials)).mask if credentials else None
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


@pytest.mark.parametrize(
    "printed",
    [SECRET, SECRET[:9] + "…", "…" + SECRET[-9:], json.dumps({"key": SECRET}), SECRET * 2],
    ids=["whole", "cut short", "cut at the front", "nested JSON", "twice"],
)
@pytest.mark.parametrize(
    "spell",
    [
        lambda text: text,
        lambda text: json.dumps({"text": text}),
        lambda text: json.dumps({"text": text}, ensure_ascii=False).replace("/", "\\/"),
        lambda text: json.dumps({"text": text})[:-2],
    ],
    ids=["text", "JSON", "JSON with escaped slashes", "broken JSON"],
)
def test_a_credential_is_masked_however_it_is_spelt(printed, spell):
    result = saved([spell(printed).encode()], [SECRET]).decode()
    assert "[masked]" in result
    assert "9fK2" not in result
    assert "04TtYv" not in result


def test_a_credential_under_a_repeated_key_is_not_saved():
    assert saved([b'{"text":"sk-12345678","text":"x"}'], ["sk-12345678"]) == b'{"text":"x"}\n'


def test_a_password_that_is_one_of_baros_own_words_does_not_change_the_verdict():
    done = line("done", success=True, verification_status="passed", total_time_secs=123456)
    assert saved([done], ["done", "success", "passed", "true", "123456"]) == done


@given(st.text(min_size=8, max_size=30).filter(str.isprintable), st.text(max_size=20), st.booleans())
def test_masking_never_breaks_a_lines_json(credential, around, only_ascii):
    # Hypothesis also draws the constants of our source, and the mask cannot hide itself.
    assume("masked" not in credential)
    event = {"id": 7, "text": around + credential + around, "type": "activity"}
    masked = json.loads(saved([json.dumps(event, ensure_ascii=only_ascii).encode()], [credential]))
    assert credential not in masked.pop("text")
    assert masked == {"id": 7, "type": "activity"}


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

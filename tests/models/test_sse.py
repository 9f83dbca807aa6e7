import itertools
import random

import pytest

from batonpass.base.sse import EventReader

STREAM = (
    "\ufeffdata: first\n\n"
    ": a comment that says data: no\n\n"
    "event: one\ndata: 退款\n\n"
    "data:tight\n\n\n"
    "data:two\nid: 7\ndata:  lines\n\n"
    "data: says data: twice\nretry: 5\n\n"
    "event: empty\n\n"
    "data: unterminated"
)
PAYLOADS = ["first", "退款", "tight", "two\n lines", "says data: twice", "unterminated"]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_events_are_the_same_however_the_bytes_are_cut(newline):
    stream, chance = STREAM.replace("\n", newline).encode(), random.Random(1)
    for cuts in range(len(stream)):
        edges = [0, *sorted(chance.sample(range(1, len(stream)), cuts)), len(stream)]
        chunks = [stream[start:end] for start, end in itertools.pairwise(edges)]
        reader = EventReader()
        assert [data.decode() for each in [*chunks, b""] for data in reader.feed(each)] == PAYLOADS

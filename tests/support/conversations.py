"""Items, and a session of a user's own, for tests about conversations."""

from batonpass.history.items import text_of


def user(text):
    return {"content": text, "role": "user"}


def said(text):
    return {"content": text, "role": "assistant"}


def call(name, call_id="c1", **fields):
    return {"type": "function_call", "call_id": call_id, "name": name, "arguments": "{}", **fields}


def result(output, call_id="c1"):
    return {"call_id": call_id, "output": output, "type": "function_call_output"}


def exchanges(count, start=0):
    return [item for n in range(start, start + count) for item in (user(f"q{n}"), said(f"a{n}"))]


def texts(items):
    return [item.get("name") or text_of(item) for item in items]


class ListSession:
    def __init__(self, session_id="list", items=()):
        self.session_id = session_id
        self.items = list(items)

    async def get_items(self, limit=None):
        return self.items[0 if limit is None else max(len(self.items) - limit, 0) :]

    async def add_items(self, items):
        self.items += items

    async def pop_item(self):
        return self.items.pop() if self.items else None

    async def clear_session(self):
        self.items.clear()

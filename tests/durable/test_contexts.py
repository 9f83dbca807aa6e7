"""A restored context equals the stored one, or the run refuses with the field's name."""

import copy
import enum
import hashlib
import json
import math
import random
import sqlite3
import threading
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from ipaddress import IPv4Address
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_validator

from batonpass import Agent, Private, RunContextWrapper, Runner, RunQueue, UserError, function_tool
from tests.support.stateless import Stateless, call


@dataclass
class Login:
    name: str
    token: Private[str]
    uses: int = 0


@dataclass(frozen=True)
class Key:
    name: str
    token: Private[str]


@dataclass
class Team:
    name: str
    logins: list[Login]


@dataclass
class Card:
    holder: str = "Ada Lovelace"
    number: str = "sk-4111-1111"
    code: str = "737"


@dataclass
class Desk:
    data: Any = None
    other: Any = None
    user: str = ""
    refunded: int = 0
    token: Private[str | None] = None
    card: Private[Card | None] = None


class Runs:
    """A run whose tools make one edit each, and which pauses after every one."""

    def __init__(self, path):
        self.path, self.store, self.run_id = path, RunQueue(path), "r"

    async def begin(self, context, *edits):
        @function_tool(failure_error_function=None)
        async def edit(ctx: RunContextWrapper, at: int) -> str:
            edits[at](ctx.context)
            return "done"

        @function_tool(needs_approval=True)
        def wait() -> str:
            return "done"

        pairs = [
            ([call("edit", f"e{at}", at=at)], [call("wait", f"w{at}")]) for at in range(len(edits))
        ]
        model = Stateless(*(turn for pair in pairs for turn in pair))
        self.agent = Agent("Desk", model=model, tools=[edit, wait])
        return await self.resume(context)

    async def resume(self, context):
        options = {"context": context, "run_id": self.run_id, "store": self.store}
        return (await Runner.run(self.agent, "Go.", **options)).context_wrapper.context

    async def go_on(self, context):
        [item] = (await self.store.get(self.run_id)).interruptions
        await self.store.approve(self.run_id, item)
        return await self.resume(context)

    async def refuses(self, context, naming):
        before = copy.deepcopy(context)
        with pytest.raises(UserError, match=naming) as refusal:
            await self.resume(context)
        assert context == before
        assert "sk-" not in str(refusal.value)

    async def shown(self):
        return (await self.store.get(self.run_id)).context

    def stored(self):
        return b"".join(each.read_bytes() for each in self.path.parent.glob("runs.db*"))

    def as_version_1(self, values, private):
        record = json.dumps({"is": "Snapshot", "context": values, "private": private})
        with closing(sqlite3.connect(self.path, isolation_level=None)) as database:
            query = "UPDATE batonpass_entries SET record = ? WHERE record LIKE '%\"Snapshot\"%'"
            assert database.execute(query, [record]).rowcount


@pytest.fixture
def runs(tmp_path):
    runs = Runs(tmp_path / "runs.db")
    yield runs
    assert b"sk-" not in runs.stored()
    runs.store.close()


def sets(**values):
    return lambda context: vars(context).update(values)


def logins(names="abc"):
    return [Login(name, f"sk-{name}-token") for name in names]


def twins():
    return [Login("a", "sk-first"), Login("a", "sk-second")]


def swap(context):
    context.data, context.other = context.other, context.data


# Whose private value is it?


@pytest.mark.parametrize(
    "edit",
    [
        lambda c: c.data.pop(0),
        lambda c: c.data.reverse(),
        lambda c: c.data.insert(0, "no login"),
        lambda c: setattr(c, "other", {1: (c.data.pop(0),)}),
        lambda c: setattr(c, "other", c.data[1]),
        lambda c: setattr(c.data[1], "name", "renamed"),
        lambda c: setattr(c, "data", [replace(each, uses=1) for each in c.data[1:]]),
        lambda c: setattr(c, "data", {Key(each.name, each.token) for each in c.data}),
        lambda c: vars(c).update(user="b", token=c.data[1].token),
        lambda c: vars(c).update(token=None),
    ],
)
async def test_each_member_gets_its_own_private_value(runs, edit):
    live = await runs.begin(Desk(logins(), token="sk-desk"), edit)
    expected = copy.deepcopy(live)
    for names in ("abc", "cab"):
        assert await runs.resume(Desk(logins(names), token="sk-desk")) == expected
    assert await runs.resume(live) == expected


async def test_tokens_may_be_rotated_and_the_callers_objects_are_kept(runs):
    await runs.begin(Desk(logins("ab")), lambda c: c.data.pop(0))
    members = [a := Login("a", "sk-new-a"), b := Login("b", "sk-new-b")]
    assert (await runs.resume(Desk(members))).data is members
    assert members == [Login("b", "sk-new-b")] and members[0] is b and a.name == "a"
    built = [Login(**each, token="sk-newer") for each in (await runs.shown())["data"]]
    assert (await runs.resume(Desk(built))).data == [Login("b", "sk-newer")]


async def test_owners_are_remembered_over_several_attempts(runs):
    def use_first(context):
        context.data.pop(0)
        context.data[0].uses += 1

    await runs.begin(Desk(logins()), use_first, use_first)
    await runs.go_on(Desk(logins()))
    assert (await runs.resume(Desk(logins("cba")))).data == [Login("c", "sk-c-token", 1)]


@pytest.mark.parametrize(
    "member",
    [
        lambda name: Team(name, [Login("bot", f"sk-{name}-token")]),
        lambda name: (name, SecretStr(f"sk-{name}-token")),
        lambda name: {"name": name, "key": Key("", f"sk-{name}-token")},
    ],
)
async def test_an_owner_may_be_named_by_what_holds_it(runs, member):
    await runs.begin(Desk([*map(member, "abc")]), lambda c: c.data.pop(0))
    assert (await runs.resume(Desk([*map(member, "cba")]))).data == [*map(member, "bc")]


@pytest.mark.parametrize(
    "edit",
    [
        lambda c: c.data.pop(0),
        lambda c: c.data.reverse(),
        lambda c: setattr(c.data[0], "uses", 1),
        lambda c: setattr(c, "other", c.data[0]),
    ],
)
async def test_members_that_look_alike_are_never_told_apart_by_position(runs, edit):
    await runs.begin(Desk(twins()), edit)
    await runs.refuses(Desk(twins()[::-1]), "'data.0.token'")


async def test_members_that_look_alike_go_on_if_passed_as_stored(runs):
    await runs.begin(Desk(twins()), sets(refunded=30), lambda c: c.data.pop(0))
    live = await runs.go_on(Desk(twins()))
    assert await runs.resume(live) == Desk(twins()[1:], refunded=30)


async def test_members_that_traded_names_are_refused(runs):
    def trade(context):
        context.data[0].name, context.data[1].name = "b", "a"

    await runs.begin(Desk(logins("ab")), trade)
    await runs.refuses(Desk(logins("ab")), "'data.0.token'")
    await runs.refuses(Desk([Login("b", "sk-a-token"), Login("a", "sk-b-token")]), "'data.0.token'")


async def test_two_values_for_one_owner_are_refused(runs):
    await runs.begin(Desk(logins("a")), lambda c: setattr(c, "other", replace(c.data[0], uses=1)))
    await runs.refuses(Desk(twins()), "'data.0.token'")
    await runs.refuses(Desk(logins("a"), Login("a", "sk-another", 1)), "'data.0.token'")


async def test_objects_that_traded_fields_keep_their_own(runs):
    await runs.begin(Desk(*logins("ab")), swap)
    a, b = logins("ab")
    assert await runs.resume(Desk(a, b)) == Desk(*logins("ba"))
    assert [a, b] == logins("ab")


@pytest.mark.parametrize("name", ["a", "b"])
async def test_an_account_that_a_tool_swapped_in_never_gets_the_old_ones_token(runs, name):
    await runs.begin(Desk(Login("a", "sk-old")), sets(data=Login(name, "sk-new"), refunded=30))
    await runs.refuses(Desk(Login("a", "sk-old")), "'data.token'")
    await runs.refuses(Desk(Login("a", "sk-old"), refunded=30), "'data.token'")
    if name == "b":
        assert await runs.resume(Desk(Login("b", "sk-new"))) == Desk(
            Login("b", "sk-new"), None, "", 30
        )


async def test_another_account_is_refused_and_defaults_are_not(runs):
    await runs.begin(Desk(Desk(user="ada", token="sk-ada")), lambda c: sets(refunded=30)(c.data))
    await runs.refuses(Desk(Desk(user="bob", token="sk-bob")), "'data.token'")
    restored = await runs.resume(Desk(Desk(token="sk-new")))
    assert restored.data == Desk(user="ada", refunded=30, token="sk-new")


@pytest.mark.parametrize("first", ["sk-ada", None])
async def test_a_tool_that_changes_user_and_token_needs_the_new_users_context(runs, first):
    await runs.begin(Desk(user="ada", token=first), sets(user="bob", token="sk-bob"))
    await runs.refuses(Desk(user="ada", token="sk-ada"), "'token'")
    assert await runs.resume(Desk(user="bob", token="sk-bob")) == Desk(user="bob", token="sk-bob")


async def test_a_private_object_that_a_tool_rewrote_is_a_new_value(runs):
    def switch(context):
        context.user, context.card.number = "bob", "sk-bobs-card"

    await runs.begin(Desk(user="ada", card=Card()), switch)
    await runs.refuses(Desk(user="ada", card=Card()), "'card'")


async def test_defaults_do_not_say_whose_a_replaced_token_is(runs):
    begun = Desk(Desk(user="ada", token="sk-ada"))
    await runs.begin(begun, lambda c: sets(user="bob", token="sk-bob")(c.data))
    await runs.refuses(Desk(Desk(token="sk-ada")), "'data.token'")


async def test_a_token_that_was_handed_on_is_not_also_left_with_its_old_owner(runs):
    def hand_on(context):
        context.other.token, context.data.token = context.data.token, "sk-new"

    await runs.begin(Desk(*logins("ab")), hand_on)
    await runs.refuses(Desk(*logins("ab")), "'data.token'")


async def test_defaults_do_not_name_a_member_of_a_list(runs):
    await runs.begin(Desk([Desk(user="ada", token="sk-ada")]), sets(refunded=30))
    await runs.refuses(Desk([Desk(token="sk-nobody")]), "'data.0.token'")


async def test_a_token_that_a_tool_set_or_renewed_comes_from_the_caller(runs):
    await runs.begin(Desk(), sets(user="ada", token="sk-first"), sets(token="sk-second"))
    await runs.refuses(Desk(), "'token' is not saved with a run. To go on")
    await runs.go_on(Desk(token="sk-first"))
    assert await runs.resume(Desk(token="sk-third")) == Desk(user="ada", token="sk-third")


class Connection:
    def __init__(self, key="sk-a1b2c3d4e5f6g7h8"):
        self.key, self.tenant = key, "Tenant-Corp"

    def get(self):
        return self.key


class Lazy(BaseModel):
    uses: int = 0
    _client: Any = None


@pytest.mark.parametrize("make", [Lazy, lambda: Item("a"), lambda: Login("a", "sk-a-token")])
@pytest.mark.parametrize("wrap", [lambda each: each, Desk, lambda each: Desk([each])])
async def test_a_client_that_a_tool_made_on_first_use_is_the_callers(runs, make, wrap):
    def holder(context):
        each = getattr(context, "data", context)
        return each[0] if isinstance(each, list) else each

    def connect(context):
        holder(context)._client = Connection()
        holder(context).uses = getattr(holder(context), "uses", 0) + 1

    await runs.begin(wrap(make()), connect, connect)
    restored = holder(await runs.resume(wrap(make())))
    assert restored.uses == 1 and getattr(restored, "_client", None) is None
    live = await runs.go_on(wrap(make()))
    client = holder(live)._client
    assert holder(await runs.resume(live))._client is client
    assert holder(await runs.resume(wrap(make()))).uses == 2


@pytest.mark.parametrize(
    ("make", "edit"),
    [
        (lambda: "sk-first", sets(token="sk-second")),
        (Connection, lambda c: setattr(c, "token", Connection())),
        (Card, lambda c: setattr(c.token, "number", "sk-renewed")),
        (lambda: {"cursor": "sk-page-1"}, lambda c: c.token.update(cursor="sk-page-2")),
        (lambda: ["sk-code-1", "sk-code-2"], lambda c: c.token.pop()),
    ],
)
@pytest.mark.parametrize("depth", [0, 1, 2])
async def test_a_private_value_may_change_beside_counters(runs, make, edit, depth):
    def begun():
        desk = Desk([], user="ada", refunded=1, token=make())
        return [desk, Desk(desk), Desk([desk])][depth], desk

    def work(_):
        edit(live)
        live.refunded, live.other = 2, "was unset"
        live.data.append("done")

    context, live = begun()
    await runs.begin(context, work)
    context, desk = begun()
    token = desk.token
    await runs.resume(context)
    assert desk == Desk(["done"], "was unset", "ada", 2, token)


@dataclass
class Member:
    user_id: int


@pytest.mark.parametrize(
    "who", [str, lambda n: UUID(int=n), Member, lambda n: {"id": n}, lambda n: (str(n), 0)]
)
@pytest.mark.parametrize("wrap", [lambda each: each, Desk, lambda each: Desk([each])])
async def test_a_new_identifier_beside_a_new_token_is_another_account(runs, who, wrap):
    live = Desk(who(1), token="sk-first")
    await runs.begin(wrap(live), lambda _: sets(data=who(2), token="sk-second")(live))
    await runs.refuses(wrap(Desk(who(1), token="sk-first")), "token'")


@dataclass
class Visitor:
    name: str
    token: Private[str]
    id: UUID = field(default_factory=uuid4)
    at: datetime = field(default_factory=datetime.now)


class Guest(BaseModel):
    name: str
    token: Private[str]
    id: UUID = Field(default_factory=uuid4)


@pytest.mark.parametrize("cls", [Visitor, Guest])
async def test_generated_values_need_not_match_in_a_named_field(runs, cls):
    live = await runs.begin(Desk(cls(name="ada", token="sk-ada")), sets(refunded=30))
    assert await runs.resume(Desk(cls(name="ada", token="sk-ada"))) == live
    await runs.refuses(Desk(cls(name="bob", token="sk-bob")), "'data.token'")
    runs.run_id = "in a list"
    await runs.begin(Desk([cls(name="ada", token="sk-ada")]), sets(refunded=30))
    await runs.refuses(Desk([cls(name="ada", token="sk-ada")]), "'data.0.token'")


async def test_an_id_that_may_have_been_given_must_match(runs):
    @dataclass
    class Nameless:
        token: Private[str]
        id: UUID = field(default_factory=uuid4)

    for make in (Nameless, lambda token, id: Guest(name="ada", token=token, id=id)):
        runs.run_id += "+"
        await runs.begin(Desk(make("sk-ada", UUID(int=1))), sets(refunded=30))
        await runs.refuses(Desk(make("sk-bob", UUID(int=2))), "'data.token'")


# Texts that quote private values


@pytest.mark.parametrize("given", ["", "Tenant-Corp"])
@pytest.mark.parametrize("step", [1, -1])
async def test_a_key_may_be_rotated_beside_a_quoted_value(runs, given, step):
    old, new = ["0z9y8x7w6v5u4t3s", "a1b2c3d4e5f6g7h8"][::step]
    await runs.begin(Desk(user=given, token=Connection(old)), sets(user="Tenant-Corp"))
    assert (await runs.resume(Desk(user=given, token=Connection(new)))).user == "Tenant-Corp"


@pytest.mark.parametrize(
    "value",
    [
        "Ada Lovelace",
        "[private: card]",
        '[private: token] is not sk-"é", nor is [private: card]',
        json.dumps({"token": 'sk-"é"'}) + repr(Card()),
        {"Ada Lovelace": 1, "sk-4111-1111": 2, "[private: card]": 3},
        {b"sk-4111-1111", Path("/cards/sk-4111-1111")},
    ],
)
async def test_a_text_comes_back_as_it_was(runs, value):
    await runs.begin(Desk(token='sk-"é"', card=Card()), sets(data=value))
    assert (await runs.resume(Desk(token='sk-"é"', card=Card()))).data == value
    assert b"Lovelace" not in runs.stored()


async def test_a_quote_is_never_restored_with_another_value(runs):
    await runs.begin(Desk(card=Card()), sets(user="To Ada Lovelace"))
    assert (await runs.shown())["user"] == "To [private: card]"
    await runs.refuses(Desk(card=Card("Alan Turing")), "'user'.*quotes the private 'card'")
    assert hashlib.sha256(b"Ada Lovelace").hexdigest()[:8].encode() not in runs.stored()


async def test_a_quote_follows_its_owner(runs):
    await runs.begin(Desk(logins()), lambda c: setattr(c, "user", f"<{c.data.pop(0).token}>"))
    assert await runs.resume(Desk(logins("cba"))) == Desk(logins("bc"), user="<sk-a-token>")


async def test_a_private_value_may_be_the_key_of_its_own_holder(runs):
    def by_token():
        return Desk({each.token: each for each in logins()})

    live = await runs.begin(by_token(), lambda c: c.data.pop("sk-a-token"))
    assert await runs.resume(by_token()) == live


async def test_a_private_object_stays_private_in_a_public_field(runs):
    await runs.begin(Desk(card=Card()), lambda c: setattr(c, "data", [c.card]))
    restored = await runs.resume(Desk(card=Card()))
    assert restored.data[0] is restored.card and b'"737"' not in runs.stored()


async def test_a_text_with_a_piece_of_a_private_value_is_refused(runs):
    token = "sk-" + "abcdefghij" * 8
    error = f"input_value='{token[:23]}...{token[-23:]}', input_type=str"
    await runs.begin(Desk(token=token), sets(user=error))
    await runs.refuses(Desk(token=token), "'user'")


async def test_a_private_value_as_the_name_of_an_extra_field_is_refused(runs):
    with pytest.raises(UserError, match="'data'"):
        await runs.begin(Desk(token="sk-name"), sets(data=Order(orderId=1, **{"sk-name": 1})))


async def test_private_bytes_in_a_public_field_are_refused(runs):
    with pytest.raises(UserError, match="'data'"):
        await runs.begin(Desk(token=b"sk-\xff\xfe"), lambda c: setattr(c, "data", c.token))


# Types


@dataclass
class Item:
    name: str


@dataclass
class Gift(Item):
    note: str = ""
    wraps: int = field(init=False, default=0)

    def __post_init__(self):
        self.name += "!"
        self.length = len(self.name)


@dataclass(slots=True)
class Slotted:
    at: tuple[int, int]


class Size(enum.Enum):
    SMALL = "small"
    ODD = (1, 2)


class Right(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: int
    y: Any


class Order(BaseModel):
    model_config = ConfigDict(extra="allow")
    order_id: int = Field(alias="orderId")
    item: Slotted | Item | None = None
    _views: int = 0

    @field_validator("order_id")
    @classmethod
    def doubled(cls, value):
        return value * 2


VALUES = [
    [Item("a"), Gift("b", "for you"), Slotted((1, 2))],
    [math.inf, -math.inf, 1.0, 1, True, 10**30, "\ud800 退款 \0", None],
    [(1, (2,)), {1, "1"}, frozenset({(1, 2)}), deque([1], maxlen=3), Point(1, {2})],
    [date(2026, 1, 2), time(3, 4), timedelta(1, 2, 3), datetime(2026, 1, 2, tzinfo=UTC)],
    [datetime(2026, 10, 25, 1, 30, fold=1, tzinfo=ZoneInfo("Europe/Lisbon"))],
    [Decimal("1.10"), Fraction(1, 3), 1j, UUID(int=7), Path("a/b"), IPv4Address("192.0.2.1")],
    [Size.SMALL, Size.ODD, Right.READ | Right.WRITE, b"\xff\0", bytearray(b"a")],
    {1: "int", "1": "text", (1, 2): None, None: 0, Size.SMALL: 1, date(2026, 1, 2): 2},
    [OrderedDict(b=1, a=2), Counter("aab"), defaultdict(list, a=[1])],
    [Order(orderId=2, item=Gift("b"), colour=("red",)), HttpUrl("https://example.com/a")],
]


@pytest.mark.parametrize("value", VALUES)
async def test_a_value_comes_back_with_its_type(runs, value):
    await runs.begin({}, lambda context: context.update(value=value))
    restored = (await runs.resume({}))["value"]
    assert restored == value and list(map(type, restored)) == list(map(type, value))
    assert "{1, " in repr(value) or repr(restored) == repr(value)
    json.dumps(await runs.shown(), allow_nan=False)


async def test_a_defaultdict_keeps_its_factory_or_warns(runs, caplog):
    def nested():
        return {"nested": defaultdict(lambda: defaultdict(lambda: 7))}

    def edit(context):
        context["nested"]["a"]["b"] += 1
        context.update(sums=defaultdict(Decimal, a=1), counts=defaultdict(lambda: 0, a=1))

    live = await runs.begin(nested(), edit)
    restored = await runs.resume(nested())
    assert restored == live and restored["counts"].default_factory is None
    assert restored["sums"].default_factory is Decimal and restored["nested"]["a"]["c"] == 7
    assert "'counts' is restored without its default_factory" in caplog.text


async def test_what_equality_does_not_see_comes_back_too(runs):
    def edit(context):
        gift, order = Gift("b"), Order(orderId=1)
        gift.wraps, order._views, context.note = 2, 3, "outside the fields"
        context.data = [gift, gift, order, math.nan]

    await runs.begin(Desk(other=1), edit, sets(other=True))
    await runs.go_on(Desk())
    restored = await runs.resume(Desk(data=(both := []), other=both))
    gift, again, order, nan = restored.data
    assert gift is again and (gift.name, gift.wraps, gift.length) == ("b!", 2, 2)
    assert (order._views, order.model_fields_set) == (3, {"order_id"}) and math.isnan(nan)
    assert restored.note == "outside the fields" and restored.other is True


async def test_a_frozen_constant_is_replaced_and_not_changed(runs):
    @dataclass(frozen=True)
    class Plan:
        name: str

    free = Plan("free")
    await runs.begin(Desk(free), sets(data=Plan("pro")))
    assert (await runs.resume(Desk(free))).data == Plan("pro") and free == Plan("free")


async def test_what_an_object_makes_for_itself_is_the_callers(runs):
    @dataclass
    class Client:
        token: Private[str]
        calls: int = 0

        def __post_init__(self):
            self.lock, self.header = threading.Lock(), f"Bearer {self.token}"
            self._key = "sk-unmarked"

        @cached_property
        def summary(self):
            return f"{self.calls} calls"

    await runs.begin(Client("sk-old"), sets(calls=1))
    lock, _ = (client := Client("sk-new")).lock, client.summary
    await runs.resume(client)
    assert (client.lock, client.header, client.summary) == (lock, "Bearer sk-new", "1 calls")


async def test_a_class_that_is_gone_is_named(runs):
    await runs.begin(Desk(), sets(refunded=30, data=[Slotted((1, 2))]))
    with closing(sqlite3.connect(runs.path, isolation_level=None)) as database:
        database.execute("UPDATE batonpass_entries SET record = replace(record, 'Slotted', 'Gone')")
    await runs.refuses(Desk(), "'data.0'.*Gone")


# Values that cannot be stored


@dataclass
class Peer:
    name: str
    link: Any = None


def loop():
    members = []
    members.append(members)
    return members


def deep():
    value = []
    for _ in range(600):
        value = [value]
    return value


@pytest.mark.parametrize("make", [object, loop, deep, lambda: iter([1]), lambda: {"a": [print]}])
async def test_a_value_that_cannot_be_stored_loses_no_other_change(runs, make):
    @dataclass
    class Amended(Desk):
        data: Private[Any] = None

    with pytest.raises(UserError, match=r"'data.*Private"):
        await runs.begin(Desk(other=logins()), sets(refunded=30, data=make()))
    assert (await runs.shown())["refunded"] == 30
    await runs.refuses(Desk(other=logins()), r"'data.*declare the field Private")
    assert await runs.resume(Amended("mine", logins())) == Amended("mine", logins(), refunded=30)


async def test_an_unsaved_field_of_a_member_comes_from_the_same_member(runs, monkeypatch):
    def connect(context):
        context.data.pop(0)
        context.data[0].link = object()

    with pytest.raises(UserError, match=r"'data.0.link'"):
        await runs.begin(Desk([Peer("a"), Peer("b")]), connect)

    @dataclass
    class Amended:
        name: str
        link: Private[Any] = None

    monkeypatch.setitem(globals(), "Peer", Amended)
    await runs.refuses(Desk([Amended("a", "link a")]), "'data.0.link'")
    restored = await runs.resume(Desk([Amended("a", "link a"), Amended("b", "link b")]))
    assert restored.data == [Amended("b", "link b")]


# Format 1


async def test_format_1_matches_members_by_their_public_values(runs):
    await runs.begin(Desk(), sets())
    runs.as_version_1({"data": [{"name": "b", "uses": 0}], "refunded": 30}, ["data.0.token"])
    await runs.refuses(Desk(logins("a")), "'data.0.token'")
    await runs.refuses(Desk(logins("bb")), "'data.0.token'.*no value")
    assert await runs.resume(Desk(logins("ab"))) == Desk(logins("b"), refunded=30)


async def test_format_1_refuses_another_account(runs):
    await runs.begin(Desk(), sets())
    runs.as_version_1({"refunded": 30, "data": {"name": "b", "uses": 1}}, ["data.token"])
    await runs.refuses(Desk(Login("a", "sk-a")), "'data.token'")
    assert (await runs.resume(Desk(Login("b", "sk-b")))).data == Login("b", "sk-b", 1)


async def test_format_1_never_expands_a_marker(runs):
    await runs.begin(Desk(), sets())
    runs.as_version_1({"user": "[private: card]"}, ["card"])
    await runs.refuses(Desk(card=Card()), "'user'")
    assert (await runs.resume(Desk(user="Ada Lovelace", card=Card()))).user == "Ada Lovelace"


# Plain JSON


class Unmarked(Item):
    token: Private[str]

    def __init__(self):
        self.name, self.token = "a", "sk-"


class Model(BaseModel):
    key: SecretStr = SecretStr("sk-secret")
    _token: Private[str] = "sk-"


class Pair(NamedTuple):
    name: str
    token: Private[str]


class Header(TypedDict):
    name: str
    token: Private[str]


@dataclass
class Request:
    header: Header


def private_shapes():
    key = Key("a", "sk-")
    in_containers = [{key}, deque([key]), Point(1, key), {key: 1}, {"a": SecretStr("sk-")}]
    # Too short to be found by its text, so only its place keeps it out.
    request = Request({"name": "a", "token": "sk-"})
    return [*in_containers, Pair("a", "sk-"), Unmarked(), Model(), request]


@pytest.mark.parametrize("at", range(len(private_shapes())))
async def test_no_shape_lets_a_private_value_out(runs, at):
    def make():
        return Desk(private_shapes()[at])

    await runs.store.submit("Desk", "Go.", context=make())
    await runs.begin(make(), sets(refunded=30))
    assert await runs.resume(make()) == replace(make(), refunded=30)

    class Report(Desk):
        def __str__(self):
            return "A report."

    tool = function_tool(lambda: Report(private_shapes()[at]), name_override="look")
    agent = Agent("Desk", model=Stateless([call("look")]), tools=[tool])
    state = (await Runner.run(agent, "Go.", context=Desk())).to_state().to_json()
    outputs = [record.get("output") for record in state["journal"]]
    assert "sk-" not in json.dumps(outputs) and "refunded" in json.dumps(outputs)


async def test_plain_json_refuses_a_number_that_it_cannot_hold(runs):
    with pytest.raises(UserError, match="'data' is inf"):
        await runs.store.submit("Desk", "Go.", context=Desk(math.inf))


# Any shape, any edit


def random_context(seed):
    """The same context for the same seed, with the members of its lists in any order."""
    rng, count = random.Random(seed), iter(range(1000))

    def login():
        number = next(count)
        return Login("twin" if rng.random() < 0.1 else f"user{number}", f"sk-{number:03}")

    def value(depth):
        kind = rng.choice(["login", "plain"] + ["list", "list", "dict", "team", "tuple"] * depth)
        if kind in ("login", "plain"):
            return login() if kind == "login" else copy.deepcopy(rng.choice(rng.choice(VALUES[:7])))
        if kind == "team":
            return Team(f"team{next(count)}", [login() for _ in range(rng.randrange(3))])
        members = [value(depth - 1) for _ in range(rng.randrange(1, 4))]
        return {"list": list, "tuple": tuple, "dict": lambda m: dict(enumerate(m))}[kind](members)

    return Desk(value(2), [login() for _ in range(3)], token="sk-desk")


def inside(value, kind):
    if isinstance(value, kind):
        yield value
    if isinstance(value, Desk | Team):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for member in value.values() if isinstance(value, dict) else value:
            yield from inside(member, kind)


def random_edit(rng, context):
    for number in range(rng.randrange(1, 4)):
        source, target = (rng.choice(list(inside(context, list))) for _ in range(2))
        login = rng.choice([*inside(context, Login), Login("nobody", "")])
        kind = rng.choice(
            ["pop", "shuffle", "move", "share", "use", "copy", "swap"] * 4 + ["new"] * 2 + ["quote"]
        )
        if kind == "pop" and source:
            source.pop(rng.randrange(len(source)))
        elif kind == "shuffle":
            rng.shuffle(source)
        elif kind == "move" and source and isinstance(source[0], Login):
            target.append(source.pop(0))
        elif kind in ("share", "copy"):
            target.insert(0, login if kind == "share" else replace(login, uses=9))
        elif kind == "use":
            login.uses += 1
        elif kind == "swap":
            swap(context)
        elif kind == "new":
            target.append(Login(login.name, f"sk-new-{number}"))
        elif kind == "quote":
            context.user += f"[private: token] {login.token}"


async def test_any_context_is_restored_or_refused(runs):
    restored = 0
    for seed in range(SEEDS := 60):
        runs.run_id, rng = f"run{seed}", random.Random(seed)
        live = await runs.begin(random_context(seed), lambda c, rng=rng: random_edit(rng, c))
        fresh = random_context(seed)
        if sum(login.name == "twin" for login in inside(fresh, Login)) < 2:
            rng.shuffle(fresh.other)
        for passed in (fresh, copy.deepcopy(live)):
            before = copy.deepcopy(passed)
            try:
                assert await runs.resume(passed) == live, seed
                restored += 1
            except UserError as refusal:
                assert passed == before, seed
                assert any(f"field '{name}" in str(refusal) for name in vars(live)), seed
    assert restored > 0.8 * 2 * SEEDS

"""`Private` protects a value in every ordinary shape of context, or warns that it cannot."""

import asyncio
import logging
import random
import sqlite3
import threading
from collections import ChainMap, OrderedDict, UserDict, UserList, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field, make_dataclass
from functools import cached_property
from types import MappingProxyType, SimpleNamespace
from typing import Annotated, Any, NamedTuple, NewType, NotRequired, Optional, TypedDict

import attrs
import msgspec
import pytest
import sqlalchemy
from openai import AsyncOpenAI
from pydantic import BaseModel, ConfigDict, PrivateAttr, Secret, SecretBytes, SecretStr
from sqlalchemy import orm
from typing_extensions import TypeAliasType

import batonpass
from batonpass import Agent, ContextLeakError, Private, RunConfig, Runner, function_tool
from batonpass import Private as Hidden
from tests.support.runs import call, script
from tests.support.traced_desk import store  # noqa: F401

TOKEN = "swordfish"  # with nothing in its form to say that it is a secret
Token = Private[str]


@dataclass(frozen=True)
class Account:
    token: Private[str] = TOKEN


class Plain:
    def __init__(self, value):
        self.value = value


class Slotted:
    __slots__ = ("__value", "unset")

    def __init__(self, value):
        self.__value = value


class Pair(NamedTuple):
    value: Any


@attrs.define
class WithAttrs:
    value: Any


class WithStruct(msgspec.Struct):
    value: Any


@dataclass
class Box:
    value: Any


class Open(BaseModel):
    model_config = ConfigDict(extra="allow")
    _kept: Any = PrivateAttr(None)

    def keep(self, value):
        self._kept = value
        return self


class OwnMapping(Mapping):
    def __init__(self, **members):
        self._members = members

    def __getitem__(self, key):
        return self._members[key]

    def __iter__(self):
        return iter(self._members)

    def __len__(self):
        return len(self._members)


class Labelled(dict):
    def __init__(self, value):
        self.label = value


def undeclared(value):
    box = Box(None)
    box.added = value
    return box


HOLDERS = {
    "plain class": Plain,
    "exception": lambda v: ValueError("failed", v),
    "own exception": type("Declined", (Exception,), {}),
    "slots": Slotted,
    "namespace": lambda v: SimpleNamespace(value=v),
    "named tuple": Pair,
    "attrs": WithAttrs,
    "struct": WithStruct,
    "dataclass": Box,
    "undeclared attribute": undeclared,
    "class attribute": lambda v: type("Shared", (), {"value": v})(),
    "pydantic extra": lambda v: Open(value=v),
    "pydantic private attribute": lambda v: Open().keep(v),
    "list": lambda v: [None, v],
    "tuple": lambda v: (v,),
    "deque": lambda v: deque([v]),
    "user list": lambda v: UserList([v]),
    "set": lambda v: {Plain(v)},
    "frozenset": lambda v: frozenset([Plain(v)]),
    "dict": lambda v: {"k": v},
    "dict key": lambda v: {Plain(v): None},
    "dict values": lambda v: {"k": v}.values(),
    "keys with one path": lambda v: {1: Account("another"), "1": v},
    "ordered dict": lambda v: OrderedDict(k=v),
    "default dict": lambda v: defaultdict(list, k=v),
    "mapping proxy": lambda v: MappingProxyType({"k": v}),
    "shadowed in a chain": lambda v: ChainMap({"k": None}, {"k": v}),
    "user dict": lambda v: UserDict(k=v),
    "own mapping": lambda v: OwnMapping(k=v),
    "attribute of a dict": Labelled,
}


def annotated(hint, value=TOKEN):
    return make_dataclass("Marked", [("token", hint)], namespace={"__module__": __name__})(value)


def written(hint):
    marked = type("Written", (), {"__annotations__": {"token": hint}, "__module__": __name__})()
    marked.token = TOKEN
    return marked


class Undecorated(Box):
    token: Private[str] = TOKEN


@dataclass(frozen=True)
class Redeclared(Account):
    token: str = TOKEN


class WithPrivateAttribute(BaseModel):
    name: str = "Robin"
    _token: Private[str] = TOKEN


class MarkedTuple(NamedTuple):
    token: Private[str] = TOKEN


@attrs.define
class MarkedAttrs:
    token: Private[str] = TOKEN


class MarkedStruct(msgspec.Struct):
    token: Private[str] = TOKEN


class WithProperty:
    @property
    def token(self) -> Private[str]:
        return TOKEN


class WithCachedProperty:
    @cached_property
    def token(self) -> Private[str]:
        return TOKEN

    def used(self):
        assert self.token
        return self


class WithParameter:
    def __init__(self, token: Private[str]):
        self._token = token


class Login(TypedDict):
    user: str
    token: NotRequired[Private[str]]


class Logins(TypedDict):
    all: "dict[str, list[Login]]"


LOGIN = {"user": "Robin", "token": TOKEN}

MARKS = {
    "dataclass": Account,
    "subclass without the decorator": lambda: Undecorated(1),
    "subclass that annotates again": Redeclared,
    "pydantic private attribute": WithPrivateAttribute,
    "named tuple": MarkedTuple,
    "attrs": MarkedAttrs,
    "struct": MarkedStruct,
    "property": WithProperty,
    "cached property": lambda: WithCachedProperty().used(),
    "parameter": lambda: WithParameter(TOKEN),
    "optional": lambda: annotated(Optional[Private[str]]),  # noqa: UP045
    "union": lambda: annotated(int | Private[str]),
    "annotated": lambda: annotated(Annotated[Token, "a note"]),
    "type statement": lambda: annotated(TypeAliasType("Alias", Private[str])),
    "new type": lambda: annotated(NewType("New", Private[str])),
    "members": lambda: annotated(list[Private[str]], [TOKEN]),
    "keys": lambda: annotated(dict[Private[str], int], {TOKEN: 10_000}),
    "alias as text": lambda: written("Token | None"),
    "text inside a type": lambda: written(Optional["Token"]),
    "dotted text": lambda: written(f"{batonpass.__name__}.Private[str]"),
    "renamed, of an unknown type": lambda: written(f"Hidden[Unknown{Hidden.__name__}]"),
    "attribute of a marked object": lambda: annotated(Private[Plain], Plain(Slotted([TOKEN]))),
    "SecretStr": lambda: SecretStr(TOKEN),
    "SecretBytes": lambda: SecretBytes(TOKEN.encode()),
    "Secret": lambda: Secret[dict]({"word": TOKEN}),
    "typed dict": lambda: annotated(Login | None, LOGIN),
    "nested typed dict": lambda: annotated(Logins, {"all": {"user": [LOGIN]}}),
}


async def is_stopped(context, text=TOKEN):
    model = script("ok")
    try:
        await Runner.run(Agent("A", model=model, instructions=f"Use {text}."), "Q", context=context)
    except ContextLeakError:
        assert not model.calls
        return True
    return False


def context_of(**values):
    """Of a new class, since a warning is given once for each class of context."""
    return type("Context", (SimpleNamespace,), {})(**values)


@pytest.mark.parametrize("holder", HOLDERS)
async def test_a_mark_is_found_in_any_holder(holder, caplog):
    hold = HOLDERS[holder]
    assert await is_stopped(hold(Account()))
    assert await is_stopped(annotated(Private[Any], hold(TOKEN)))
    assert not await is_stopped(hold(Box(TOKEN)))
    assert not caplog.text


@pytest.mark.parametrize("mark", MARKS)
async def test_every_way_to_mark_a_value(mark, caplog):
    assert await is_stopped(MARKS[mark]())
    assert not await is_stopped(MARKS[mark](), "Robin")
    assert not caplog.text


@pytest.mark.parametrize("seed", range(4))
async def test_in_random_shapes_the_value_reaches_neither_model_nor_trace(seed, store):  # noqa: F811
    rng, config = random.Random(seed), RunConfig(on_context_leak="redact")
    tool = function_tool(lambda: f"found {TOKEN}", name_override="look")
    for _ in range(40):
        shape = [rng.choice(list(MARKS)), *rng.choices(list(HOLDERS), k=rng.randint(1, 6))]
        context = MARKS[shape[0]]()
        for holder in shape[1:]:
            context = HOLDERS[holder](context)
        model = script(call("look", "c1"), "done")
        agent = Agent("A", model=model, instructions=f"Use {TOKEN}", tools=[tool])
        result = await Runner.run(agent, "Q", context=context, run_config=config)
        sent = repr((model.last_call.system_instructions, model.last_call.input))
        for text in sent, repr(store.export(result.trace_id)):
            assert "[private: " in text and TOKEN not in text, shape


@pytest.mark.parametrize(
    "table",
    [
        [*range(500), Account()],
        {**{n: {"n": n} for n in range(500)}, "last": Account()},
        [{"key": SecretStr(f"key-{n}")} for n in range(500)] + [{"key": SecretStr(TOKEN)}],
    ],
)
async def test_a_long_untyped_collection_that_shows_a_mark_is_searched_whole(table, caplog):
    assert await is_stopped(context_of(table=table))
    assert not caplog.text


def chain_of(length, end):
    for _ in range(length):
        end = Plain(end)
    return end


@pytest.mark.parametrize(
    "make",
    [
        lambda: [{"n": n} for n in range(500)] + [{"account": Account()}],
        lambda: [*range(20_000), Account()],
        lambda: chain_of(6_000, Account()),
        lambda: annotated(Private[Plain], chain_of(6_000, TOKEN)),
    ],
)
async def test_a_search_that_is_cut_short_warns_once(make, caplog):
    context = context_of(big=make(), near=Account("close at hand"))
    for _ in range(2):
        assert await is_stopped(context, "close at hand")
    [warning] = caplog.messages
    assert "'big" in warning and "too large" in warning


async def test_a_table_that_cannot_hold_a_mark_gives_no_warning(caplog):
    row = make_dataclass("Row", [("n", int)])
    typed = annotated(list[dict[str, int]], [{"n": n} for n in range(20_000)])
    context = context_of(typed=typed, rows=list(map(row, range(500))), ids=set(range(500)))
    assert not await is_stopped(context)
    assert not caplog.text


async def test_deep_and_circular_contexts():
    context = {"deep": chain_of(3_000, Account())}
    context["self"] = context
    assert await is_stopped(context)
    nested = []
    for _ in range(3_000):
        nested = [nested]
    result = await Runner.run(Agent("A", model=script("ok")), "Q", context={"nested": nested})
    assert result.exposure() == {"nested": ["not checked"]}


async def test_nothing_unmarked_is_loaded(store):  # noqa: F811
    loads = []

    class Lazy:
        __class__ = __dict__ = row = property(lambda self: loads.append("property"))
        total = cached_property(lambda self: loads.append("cached property"))

        def __getattr__(self, name):
            loads.append(name)

        def __repr__(self):
            loads.append("repr")

    class Remote(OwnMapping):
        def __iter__(self):
            loads.append("mapping")

    rows = (loads.append("generator") for _ in range(1))
    context = {"lazy": Lazy(), "remote": Remote(), "rows": rows, "cached": WithCachedProperty()}
    assert not await is_stopped(context)
    assert store.model_call("last", 0).exposure["lazy"] == ["not checked"]
    assert loads == [] and not vars(context["cached"])


async def test_an_orm_row_is_searched_without_a_query(caplog):
    class Base(orm.DeclarativeBase):
        pass

    class User(Base):
        __tablename__ = "users"
        id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
        token: orm.Mapped[Private[str]] = orm.mapped_column(sqlalchemy.String)

    engine, queries = sqlalchemy.create_engine("sqlite://"), []
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add(user := User(id=1, token=TOKEN))
        assert await is_stopped(context_of(user=user, session=session))
        session.commit()  # after which each attribute is loaded again when it is read
        sqlalchemy.event.listen(engine, "before_cursor_execute", lambda *all: queries.append(all))
        assert not await is_stopped(context_of(user=user, session=session))
    engine.dispose()
    assert not queries and not caplog.text


class OwnClient:
    def __init__(self):
        self.scheme, self.state, self.port = "https", "ready", 5432
        self.base_url, self.password = "https://shop.example/v1", "letmein"
        self.max_tokens, self.sent = 4096, [(b"X-Api-Key", b"abracadabra")]
        self.owner = "Robin Ames"
        self.headers = {"Accept": "application/json", "X-Signature": "Bearer opensesame"}
        self.orders = {"A-1742": "Shipped today"}
        self.account = Account()

    def close(self):
        pass


async def test_of_a_marked_client_only_the_credentials_are_private(caplog):
    database = sqlite3.connect(":memory:")
    services = [
        OwnClient(),
        Plain({"scheme": "https", "encoding": "utf-8", "format": "json", "timeout": 30.0}),
        AsyncOpenAI(api_key="not a real key", base_url="http://127.0.0.1:9/v1"),
        orm.Session(sqlalchemy.create_engine("postgresql+psycopg://shop:hunter@127.0.0.1:9/shop")),
        database,
        *(logging.getLogger("shop"), threading.Lock(), asyncio.get_running_loop(), random),
    ]
    context = context_of(marked=annotated(Private[list], services), unmarked=services[2:])
    ordinary = (
        "https utf-8 json application/json ready 5432 30.0 https://shop.example/v1 Shipped today "
        "4096 X-Api-Key A-1742 Bearer Accept gzip, deflate http://127.0.0.1:9/v1/ "
        "postgresql psycopg shop name"
    )
    assert not await is_stopped(context, ordinary)
    own = "letmein", "opensesame", "abracadabra", "Robin Ames", TOKEN
    for secret in *own, "not a real key", "hunter":
        assert await is_stopped(context, secret), secret
    database.close()
    assert not caplog.text


class Unkept:
    def __init__(self, token: Private[str]):
        self.header = token


class Failing:
    @property
    def token(self) -> Private[str]:
        raise RuntimeError("not logged in")


@dataclass
class Card:
    numbers: list = field(default_factory=lambda: ["737", "738"])


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (Account("737"), "too short"),
        (annotated(Private[int], 737), "too short"),
        (annotated(Private[bool], True), "too short"),
        (annotated(Private[Card], Card()), "too short"),
        ([Account(str(n)) for n in range(700, 750)], "too short"),
        (written("LocalAlias"), "cannot be resolved"),
        (Unkept(TOKEN), "no attribute has its name"),
        (Failing(), "could not be read"),
    ],
)
async def test_what_cannot_be_protected_gives_one_warning(value, reason, caplog):
    context = context_of(held=value)
    for _ in range(2):
        assert not await is_stopped(context, "737")
    [warning] = caplog.messages
    assert "'held." in warning and reason in warning and "737" not in warning


async def test_a_value_that_a_tool_changes_stays_private():
    context = annotated(Private[str], "the old one")

    @function_tool
    def change() -> str:
        context.token = TOKEN
        return f"the old one, {TOKEN}"

    model = script(call("change", "c1"), "done")
    config = RunConfig(on_context_leak="redact")
    await Runner.run(
        Agent("A", model=model, tools=[change]), "Q", context=context, run_config=config
    )
    assert model.last_call.input[-1]["output"] == "[private: token], [private: token]"


async def test_a_private_key_is_not_shown_in_a_fields_path():
    model = script("ok")
    agent, context = Agent("A", model=model, instructions=TOKEN), {TOKEN: Account()}
    await Runner.run(agent, "Q", context=context, run_config=RunConfig(on_context_leak="redact"))
    assert model.last_call.system_instructions == "[private: *.token]"


@pytest.mark.parametrize("others", [0, 500])
async def test_values_that_overlap_leave_no_remainder(others):
    values = ["abcdef", "defghi", "cdef", "王五", *(f"key-{n}" for n in range(others))]
    model = script("ok")
    agent = Agent("A", model=model, instructions="<abcdefghi> key- 王五")
    context, config = list(map(Account, values)), RunConfig(on_context_leak="redact")
    await Runner.run(agent, "Q", context=context, run_config=config)
    assert model.last_call.system_instructions == "<[private: 0.token]> key- [private: 3.token]"


async def test_exposure_is_empty_only_for_what_was_looked_for_in_vain():
    context = Plain(None)
    vars(context).update(plan="pro", age=42, tier="xq", vip=True, tags=["Lisbon", "pro"], cart=[])
    vars(context).update(user=Plain("Robin"), home=SimpleNamespace(city="Lisbon"))
    agent = Agent("A", model=script("ok"), instructions="Robin, 42, of Lisbon, is on pro.")
    result = await Runner.run(agent, "Q", context=context)
    short = ["too short to check"]
    assert result.exposure() == {
        "value": short,
        "plan": short,
        "age": short,
        "vip": short,
        "tier": [],
        "cart": [],
        "tags": ["instructions", *short],
        "user": ["not checked"],
        "home.city": ["instructions"],
    }

import random
import re

import pytest

from batonpass import Agent, function_tool, handoff
from batonpass.agent.names import agent_tool_name, handoff_tool_name, legal_name

LEGAL = re.compile(r"[a-zA-Z0-9_-]{1,64}")


@pytest.mark.parametrize(
    ("agent_name", "tool_name"),
    [
        ("RefundAgent", "transfer_to_refundagent"),
        ("Refund Agent", "transfer_to_refund_agent"),
        ("A-b.c", "transfer_to_a_b_c"),
        ("退款专员", "transfer_to_tui_kuan_zhuan_yuan_c3bcbadc"),
    ],
)
def test_handoff_names_are_readable_and_stable(agent_name, tool_name):
    assert handoff(Agent(agent_name)).tool_name == tool_name


def test_a_tool_with_a_chinese_name_gets_a_legal_one():
    @function_tool
    def 查询() -> str: ...

    assert 查询.name == "cha_xun_ee8ae330"


def test_names_that_sound_or_begin_alike_stay_distinct():
    names = ["退款", "账单", "帐单", "🙂", "🙃", "x" * 70, "x" * 71, "\ud800", "\0"]
    for convert in (legal_name, handoff_tool_name, agent_tool_name):
        assert len({convert(name) for name in names}) == len(names)


def test_any_name_becomes_legal_and_then_stays_as_it_is():
    chance = random.Random(1)
    for _ in range(500):
        name = "".join(chance.choices("aZ9_- .\n\0é退款🙂\ud800", k=chance.randrange(90)))
        for convert in (legal_name, handoff_tool_name, agent_tool_name):
            converted = convert(name)
            assert LEGAL.fullmatch(converted)
            assert legal_name(converted) == converted

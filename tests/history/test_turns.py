from batonpass.history.turns import Turn
from tests.support.conversations import call, result, said, user


def test_tools_run_names_only_what_may_have_had_an_effect():
    turn = Turn(
        [
            user("Refund it"),
            *(call("log", "c1"), result("ok", "c1")),
            *(
                call("to_billing", "c2"),
                result("Multiple handoffs detected, ignoring this one.", "c2"),
            ),
            *(call("escalate", "c3"), result('{"assistant": "Refunds"}', "c3")),
            {"type": "web_search_call", "id": "ws_1"},
            *(call("close_account", "c4"), result("Tool execution was not approved.", "c4")),
            *(call("refund", "c5"), result('{"assistant": "Ada", "paid": 5}', "c5")),
            call("awaiting_approval", "c6"),
        ],
        hidden_tools=("hidden",),
    )
    assert turn.tools_run == ["log", "web_search", "refund", "hidden"]


def test_a_call_that_was_stored_again_on_resuming_ran_once():
    assert Turn([call("refund"), call("refund"), result("done")]).tools_run == ["refund"]


def test_question_and_answer():
    turn = Turn([user("Where?"), said("Looking."), call("find"), result("Oslo"), said("In Oslo.")])
    assert (turn.question, turn.answer) == ("Where?", "In Oslo.")
    assert Turn([user("Where?")]).answer == ""

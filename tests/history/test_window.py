import pytest

from batonpass.history.window import Window, estimate_tokens
from tests.support.conversations import exchanges, said, user

EACH = estimate_tokens(user("q0"))


@pytest.mark.parametrize(
    ("window", "start"),
    [
        (Window(), 0),
        (Window(limit=3), 5),
        (Window(limit=0), 8),
        (Window(limit=99), 0),
        (Window(max_turns=1), 6),
        (Window(max_turns=0), 8),
        (Window(max_turns=4), 0),
        (Window(max_tokens=4 * EACH), 4),
        (Window(max_tokens=4 * EACH - 1), 6),
        (Window(max_tokens=EACH), 7),
        (Window(max_tokens=0), 8),
        (Window(limit=3, max_turns=3, max_tokens=999), 5),
        (Window(limit=7, max_turns=1), 6),
    ],
)
def test_the_tightest_bound_wins(window, start):
    assert window.start(exchanges(4)) == start


def test_an_opening_without_a_user_message_is_a_turn():
    assert Window(max_turns=1).start([said("Welcome"), *exchanges(1)]) == 1


def test_chinese_counts_for_more_than_ascii():
    assert estimate_tokens(user("退" * 400)) - estimate_tokens(user("a" * 400)) == 300


def test_an_image_is_not_counted_by_the_length_of_its_data():
    def picture(size):
        return user([{"type": "input_image", "image_url": "data:image/png;base64," + "A" * size}])

    assert estimate_tokens(picture(10)) == estimate_tokens(picture(10**6)) > 100

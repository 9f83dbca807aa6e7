"""What an HTTP reply says about trying again, read as the official clients read it."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress


def should_retry(status: int, headers: Mapping[str, str]) -> bool:
    if (verdict := headers.get("x-should-retry")) in ("true", "false"):
        return verdict == "true"
    return status in (408, 409, 429) or status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that the server asks us to wait, if it does."""
    from email.utils import parsedate_to_datetime

    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(name, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, OverflowError):
        date = parsedate_to_datetime(headers.get("retry-after", ""))
        return max(date.timestamp() - time.time(), 0)
    return None

"""The package's logger."""

import logging
import re
import sys
import traceback
from collections.abc import Callable

from batonpass.base.privacy import current_privacy

# Programs written for the OpenAI Agents SDK configure the logger by this name.
logger = logging.getLogger("openai.agents")


def _mask_private_values(record: logging.LogRecord) -> bool:
    privacy = current_privacy.get()
    if mask := privacy and privacy.mask:
        record.msg, record.args = mask(record.getMessage()), None
        if record.exc_info:
            text = "".join(traceback.format_exception(*record.exc_info))
            record.exc_text, record.exc_info = _masked_traceback(text, mask), None
    return True


def _masked_traceback(text: str, mask: Callable[[str], str]) -> str:
    text = mask(text)
    # The margin of an exception group splits a value that has several lines.
    flat = re.sub(r"\n +\| ", "\n", text)
    return text if (masked := mask(flat)) == flat else masked


logger.addFilter(_mask_private_values)


def enable_verbose_stdout_logging() -> None:
    """Prints the SDK's debug messages on standard output."""
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.StreamHandler(sys.stdout))

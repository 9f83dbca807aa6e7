"""The package's logger."""

import logging
import sys
import traceback

from batonpass.base.privacy import current_privacy

# Programs written for the OpenAI Agents SDK configure the logger by this name.
logger = logging.getLogger("openai.agents")


def _mask_private_values(record: logging.LogRecord) -> bool:
    privacy = current_privacy.get()
    if mask := privacy and privacy.mask:
        record.msg, record.args = mask(record.getMessage()), None
        if record.exc_info:
            record.exc_text = mask("".join(traceback.format_exception(*record.exc_info)))
            record.exc_info = None
    return True


logger.addFilter(_mask_private_values)


def enable_verbose_stdout_logging() -> None:
    """Prints the SDK's debug messages on standard output."""
    logger.setLevel(logging.DEBUG)
    logger.addHandler(logging.StreamHandler(sys.stdout))

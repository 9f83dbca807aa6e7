"""Has a model summarise the turns that have left a session's window."""

from __future__ import annotations

from typing import TYPE_CHECKING

from batonpass.agent.model_settings import ModelSettings
from batonpass.base.errors import RunAborted
from batonpass.history.items import Item, text_of
from batonpass.run.run import spent_on
from batonpass.run.steps.model_call import ModelRoundTrip
from batonpass.run.steps.request import Draft, resolve_model
from batonpass.sessions.summary import SummaryFailed, as_transcript

if TYPE_CHECKING:
    from batonpass.models.interface import Model
    from batonpass.run.run import Run

_PURPOSE = "(summary)"


async def summarise(run: Run, model: Model | str, instructions: str, items: list[Item]) -> str:
    """A model's failure is `SummaryFailed`. That of a filter or a hook ends the run, as ever."""
    try:
        summariser = resolve_model(run, model)
    except Exception as error:
        raise SummaryFailed(f"{type(error).__name__}: {error}") from error
    # A run that leaves no copy with the provider must not leave one through its summary.
    settings = ModelSettings(
        store=run.agent.model_settings.resolve(run.config.model_settings).store
    )
    draft = Draft(summariser, instructions, items, ["session"] * len(items), settings)
    draft.purpose, draft.render = _PURPOSE, as_transcript
    trip = ModelRoundTrip(run)
    try:
        response = await trip.make(draft)
    except Exception as error:
        if error is not trip.model_error or isinstance(error, RunAborted):
            raise
        raise SummaryFailed(f"{type(error).__name__}: {error}") from error
    finally:
        if trip.response:
            run.journal.append(spent_on(_PURPOSE, trip.response))
    if response.incomplete_reason:
        raise SummaryFailed(f"the summary was cut short ({response.incomplete_reason})")
    text = "".join(text_of(item) for item in response.items if item.get("type") == "message")
    if not text.strip():
        raise SummaryFailed("the model gave no text")
    return text.strip()

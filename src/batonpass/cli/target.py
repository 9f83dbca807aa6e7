"""Finds the object that a `module:name` argument names."""

import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from batonpass.agent.agent import Agent
from batonpass.base.errors import UserError


def load_object(target: str) -> Any:
    """Imports `module:name`, looking for the module in the current directory first."""
    module_name, _, name = target.rpartition(":")
    if not module_name or not name:
        raise UserError(f"{target!r} is not of the form module:name, such as support:triage.")
    if module_name.endswith(".py"):
        module_name = ".".join(Path(module_name).with_suffix("").parts)
    sys.path.insert(0, str(Path.cwd()))
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        raise UserError(
            f"Cannot import {module_name!r} from {Path.cwd()}: {type(error).__name__}: {error}"
        ) from error
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        agents = [key for key, value in vars(module).items() if isinstance(value, Agent)]
        raise UserError(
            f"Module {module_name!r} has no {name!r}. Its agents: {', '.join(agents) or 'none'}."
        ) from None


def load_agent(target: str) -> Agent[Any]:
    agent = load_object(target)
    if not isinstance(agent, Agent):
        raise UserError(f"{target!r} is a {type(agent).__name__}. Name an Agent.")
    return agent

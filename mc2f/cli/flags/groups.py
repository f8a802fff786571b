"""Groups of flags. A command takes a dataclass as one parameter, and typer sees its fields as the command's own."""

import inspect
from collections.abc import Callable, Collection
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Any

Command = Callable[..., None]


def with_groups(*, without: Collection[str] = ()) -> Callable[[Command], Command]:
    """Spread each dataclass parameter of a command into its flags. The fields named in `without` get no flag."""

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters.values()
        groups: dict[str, Any] = {each.name: each.annotation for each in declared if is_dataclass(each.annotation)}
        flags = {name: [each for each in fields(group) if each.name not in without] for name, group in groups.items()}

        @wraps(command)
        def spread(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{flag.name: values.pop(flag.name) for flag in flags[name]})
            command(**values)

        kind = inspect.Parameter.KEYWORD_ONLY
        parameters = [each.replace(kind=kind) for each in declared if each.name not in groups]
        for flag in (flag for group in flags.values() for flag in group):
            parameters.append(inspect.Parameter(flag.name, kind, default=flag.default, annotation=flag.type))
        spread.__annotations__ = {each.name: each.annotation for each in parameters}
        spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return spread

    return decorate

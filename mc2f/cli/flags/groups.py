"""Groups of flags. A command takes a dataclass as one parameter, and typer sees its fields as the command's own."""

import inspect
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import fields, is_dataclass
from functools import wraps
from typing import Annotated, Any, get_args

Command = Callable[..., None]


def with_groups(*, hidden: Collection[str] = ()) -> Callable[[Command], Command]:
    """Spread each dataclass parameter of a command into its flags. Those `hidden` are accepted but not shown."""

    def decorate(command: Command) -> Command:
        declared = inspect.signature(command).parameters.values()
        groups: dict[str, Any] = {each.name: each.annotation for each in declared if is_dataclass(each.annotation)}

        @wraps(command)
        def spread(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
            command(**values)

        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in declared if each.name not in groups]
        for field in (field for group in groups.values() for field in fields(group)):
            annotation = _hide(field.type) if field.name in hidden else field.type
            kind = inspect.Parameter.KEYWORD_ONLY
            parameters.append(inspect.Parameter(field.name, kind, default=field.default, annotation=annotation))
        spread.__annotations__ = {each.name: each.annotation for each in parameters}
        spread.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        return spread

    return decorate


def _hide(annotation: Any) -> Any:
    kind, option = map(copy, get_args(annotation))
    option.hidden = True
    return Annotated[kind, option]

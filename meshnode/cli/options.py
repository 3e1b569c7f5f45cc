"""Lets a command take every shared sidecar option as one `options` argument."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from meshnode.sidecar.options import SidecarOptions

__all__ = ["SidecarOptions", "with_sidecar_options"]


def with_sidecar_options(command: Callable[..., None]) -> Callable[..., None]:
    shared = inspect.signature(SidecarOptions).parameters
    own = [each for each in inspect.signature(command).parameters.values() if each.name != "options"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (*own, *shared.values())]

    @functools.wraps(command)
    def expanded(**given: Any) -> None:
        command(options=SidecarOptions(**{name: given.pop(name) for name in shared}), **given)

    expanded.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    expanded.__annotations__ = {each.name: each.annotation for each in parameters}
    return expanded

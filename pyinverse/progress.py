"""The `progress=` and `callback=` of long work."""

from collections.abc import Callable
from typing import Any, Self

type Callback = Callable[[dict[str, Any]], object]


class Progress:
    """Shows a bar if asked, and hands `callback` a dict after each stage."""

    def __init__(
        self, name: str, total: int | None, show: bool = False, callback: Callback | None = None
    ) -> None:
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function of one dict, not {callback!r}.")
        self._callback, self._done, self._bar = callback, 0, None
        if show:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=name, total=total, leave=False)

    @property
    def has_callback(self) -> bool:
        return self._callback is not None

    @property
    def is_watched(self) -> bool:
        return self._callback is not None or self._bar is not None

    def step(self, amount: int = 1, **state: Any) -> None:
        self._done += amount
        if self._bar is not None:
            self._bar.update(amount)
        if self._callback is not None:
            self._callback({"done": self._done, **state})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy in another process reports nothing."""
        return Progress, ("", None)

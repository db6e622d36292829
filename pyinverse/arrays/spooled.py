"""A batch in a file that may be larger than memory. What is kept for each block goes to disk."""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .batch import Batch
from .convert import Array
from .mapped import release, scratch_file


class _Spool(Mapping[int, Any]):
    """Values that are pickled into a scratch file. Threads may share it."""

    def __init__(self) -> None:
        self._file = scratch_file()
        self._places: dict[int, int] = {}
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def store(self, key: int, value: Any) -> None:
        with self._lock:
            self._places[key] = self._file.seek(0, 2)
            pickle.dump(value, self._file, pickle.HIGHEST_PROTOCOL)

    def __getitem__(self, key: int) -> Any:
        with self._lock:
            self._file.seek(self._places[key])
            return pickle.load(self._file)

    def __iter__(self) -> Iterator[int]:
        return iter(sorted(self._places))

    def __len__(self) -> int:
        return len(self._places)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (list(self.items()),)


class SpooledBatch(Batch):
    def _visit(self, function: Callable[[tuple[Any, ...], Array, int], Any]) -> Iterator[Any]:
        def releasing(index: tuple[Any, ...], rows: Array, first: int) -> Any:
            result = function(index, rows, first)
            release(self.array)
            return result

        return super()._visit(releasing)

    def advance(self, function: Callable[[Array, int, Any], Any], states: Any = None) -> Any:
        spool = _Spool()

        def step(_: tuple[Any, ...], rows: Array, first: int) -> None:
            spool.store(first, function(rows, first, None if states is None else states[first]))

        list(self._visit(step))
        return spool

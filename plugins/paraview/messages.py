"""Messages between ParaView and the child: a line of JSON, then the bytes of each array in it.

Through pipes, so that no copy of a scan is left on a disk; and not pickled, since the two sides' numpy may differ.
"""

from __future__ import annotations

import json
from typing import IO, Any

import numpy as np

Message = dict[str, Any]


def send(stream: IO[bytes], message: Message) -> None:
    arrays = []

    def describe(array: np.ndarray) -> Message:
        arrays.append(np.ascontiguousarray(array))
        return {"$array": [array.dtype.str, array.shape]}

    stream.write(json.dumps(message, default=describe).encode() + b"\n")
    for array in arrays:
        stream.write(_bytes_of(array))
    stream.flush()


def receive(stream: Any) -> Message:
    """The next message. Raises EOFError if the other side has gone."""

    def fill(item: Message) -> Any:
        if "$array" not in item:
            return item
        dtype, shape = item["$array"]
        array = np.empty(shape, dtype)
        if stream.readinto(_bytes_of(array)) != array.nbytes:
            raise EOFError
        return array

    line = stream.readline()
    if not line.endswith(b"\n"):
        raise EOFError
    return json.loads(line, object_hook=fill)


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data

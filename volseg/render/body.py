"""The flesh that is drawn round the structures."""

import numpy as np

from volseg.workspace.parallel import kernel


def body_of(context: np.ndarray, structures: np.ndarray) -> np.ndarray:
    """Ones in the pieces of the context that hold a structure, filled. A scanner's table holds none."""
    if not structures.any():
        return context.view(np.uint8)
    dry = np.pad(np.ascontiguousarray(context | structures), 1)
    _flood(dry.reshape(-1), np.flatnonzero(np.pad(structures, 1)), dry.shape[1] * dry.shape[2], dry.shape[2])
    return ((context | structures) > dry[1:-1, 1:-1, 1:-1]).view(np.uint8)


@kernel
def _flood(dry: np.ndarray, sources: np.ndarray, to_slice: int, to_row: int) -> None:
    """Clear what is connected to the sources, a run at a time. Importing scipy's `label` takes ten times as long."""
    waiting = [sources[0]]
    for source in sources:
        waiting.append(source)
        while waiting:
            start = stop = waiting.pop()
            if not dry[start]:
                continue
            while dry[start - 1]:
                start -= 1
            while dry[stop]:
                stop += 1
            dry[start:stop] = False
            for step in (-to_slice, -to_row, to_row, to_slice):
                before = False
                for voxel in range(start + step, stop + step):
                    if dry[np.uint64(voxel)] > before:
                        waiting.append(voxel)
                    before = dry[np.uint64(voxel)]

"""The options that say how to read a scan. Their values go to `volseg.load`."""

import re
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import click

Command = TypeVar("Command", bound=Callable[..., Any])


class _Triple(click.ParamType):
    """Three numbers, as 1,2,3 or 1x2x3. One number stands for all three."""

    name = "X,Y,Z"

    def __init__(self, number: Callable[[str], float]) -> None:
        self.number = number

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[float, ...]:
        try:
            numbers = tuple(map(self.number, re.split(r"\s*[,x]\s*|\s+", value.strip().lower())))
        except ValueError:
            numbers = ()
        if len(numbers) not in (1, 3) or not all(0 < number < float("inf") for number in numbers):
            self.fail(f"expected X,Y,Z or one positive number for all three, not {value!r}", param, ctx)
        return numbers * 3 if len(numbers) == 1 else numbers


_OPTIONS = (
    click.option("--spacing", type=_Triple(float), help="Voxel size in mm, in place of the file's. One number: cubes."),
    click.option("--series", metavar="WHICH", help="Which of several series: its number, or part of its description."),
    click.option("--frame", type=click.IntRange(0), metavar="N", help="Which time point, echo or channel, from 0."),
    click.option("--shape", type=_Triple(int), help="Size of a raw file in voxels; X runs fastest."),
    click.option(
        "--dtype", metavar="TYPE", help="Voxel type of a raw file: uint8, int16, float32; '>u2' is big-endian."
    ),
)


def scan_options(command: Command) -> Command:
    """Add --spacing, --series, --frame, --shape and --dtype to a command."""
    return with_options(command, _OPTIONS)


def with_options(command: Command, options: Sequence[Callable[[Command], Command]]) -> Command:
    for option in reversed(options):
        command = option(command)
    return command

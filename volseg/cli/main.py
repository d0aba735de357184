"""The `volseg` command."""

import atexit
import gc
import os
from typing import Any

import click

from volseg import VolsegError, __version__
from volseg.cli.compare import compare
from volseg.cli.info import info
from volseg.cli.measure import measure
from volseg.cli.plugin import plugin
from volseg.cli.render import render
from volseg.cli.segment import segment
from volseg.cli.streams import escape_what_cannot_be_printed
from volseg.workspace.memory import reuse_freed


class _Commands(click.Group):
    """Turns faults that a user can mend into one line and a non-zero exit."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except VolsegError as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="volseg")
def main() -> None:
    """Show every adjacent structure of a CT, MRI or Micro-CT scan in its own colour.

    \b
    Examples:
      volseg render sample:engine
      volseg render knee_dicom/ -o knee.png
      volseg segment scan.nii.gz -o labels.nii.gz
    """
    # Collections during the imports, and the last one at exit, take a tenth of a small scan's run and free nothing.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # The work is shared out among threads already, and BLAS's own would spin on the cores that those need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    reuse_freed()
    escape_what_cannot_be_printed()


main.add_command(compare)
main.add_command(info)
main.add_command(measure)
main.add_command(plugin)
main.add_command(render)
main.add_command(segment)

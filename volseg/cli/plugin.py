"""`volseg plugin`: volseg inside other programs."""

from pathlib import Path

import click

HOW_TO_LOAD = """Wrote {path}
In ParaView: Tools > Manage Plugins > Load New, choose this file, and tick Auto Load to keep it.
Then open a scan, and apply Filters > Alphabetical > Volseg.
Debian 12's ParaView loads no Python plugin until this has run in View > Python Shell:
  import inspect; inspect.getargspec = inspect.getfullargspec"""


@click.group()
def plugin() -> None:
    """Use volseg inside another program. PyVista needs no step: every ImageData has .volseg."""


@plugin.command()
@click.option("-o", "--output", default="volseg_paraview.py", show_default=True, metavar="FILE", help="Where to write.")
def paraview(output: str) -> None:
    """Write the file that ParaView loads from Manage Plugins. It runs this installation of volseg."""
    from volseg_plugins.paraview.entry import entry_text

    from volseg.io.atomic import whole_or_nothing
    from volseg.io.outputs import check_place, extension_of

    extension_of(output, [".py"])
    check_place(output)
    with whole_or_nothing(output) as draft:
        draft.write_text(entry_text(), encoding="ascii")
    click.echo(HOW_TO_LOAD.format(path=click.format_filename(Path(output).absolute())))

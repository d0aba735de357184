"""`volseg compare`."""

import json
import math

import click

from volseg import VolsegError
from volseg.cli.streams import decoders_muted

MEASURES = {
    "gce": "Global consistency error (0 is best, also for any refinement)",
    "vi": "Variation of information, base 10 (0 is best)",
    "nvi": "Normalised variation of information (0 is best)",
    "rand": "Rand index (1 is best)",
    "adjusted_rand": "Adjusted Rand index (1 is best)",
    "nmi": "Normalised mutual information (1 is best)",
}


@click.command()
@click.argument("first", metavar="A")
@click.argument("second", metavar="B")
@click.option("--no-background", is_flag=True, help="Leave out the voxels that are 0 in both maps.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON, with one key for each measure.")
def compare(first: str, second: str, no_background: bool, as_json: bool) -> None:
    """Measure how far two label maps on the same grid agree.

    Label numbers need not match. Dice is given for each structure of A, against its best match in B.

    \b
    Examples:
      volseg compare reference.nii.gz labels.nii.gz
      volseg compare reference.nii.gz labels.nii.gz --no-background --json
    """
    from volseg import load_labels, metrics

    with decoders_muted():
        a, b = load_labels(first), load_labels(second)
    if difference := a.grid.difference(b.grid):
        raise VolsegError(f"{first} and {second} are on different grids: {difference}")
    table = metrics.compare(a.labels, b.labels)
    if no_background:
        table = table.without_background()
    values, matches = {key: getattr(table, key) for key in MEASURES}, table.dice
    if as_json:
        report = {key: value if math.isfinite(value) else None for key, value in values.items()}
        report["dice"] = {label: match.dice for label, match in matches.items()}
        click.echo(json.dumps(report, indent=2))
        return
    for key, meaning in MEASURES.items():
        click.echo(f"{key:13} {values[key]:7.4f}  {meaning}")
    click.echo(f"\n{'A':>7} {'B':>7} {'Dice':>7}")
    for label, match in matches.items():
        click.echo(f"{label:7} {match.label or '-':>7} {match.dice:7.4f}")

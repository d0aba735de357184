"""One HTML file to send to a colleague: pictures, the summary, the table and the diagnostic figure.

It loads nothing, and runs only its own script. It holds no file name and nothing of a scan's header but its geometry,
as either may name the patient.
"""

from __future__ import annotations

import base64
import hashlib
import io
from dataclasses import replace
from html import escape

from PIL import Image

from volseg.core.correctable import Correctable
from volseg.core.labelmap import LabelMap
from volseg.core.version import __version__
from volseg.measure.maps import MAPS
from volseg.measure.table import Table
from volseg.render.diagnostic import diagnostic_image
from volseg.render.display_options import DisplayOptions
from volseg.render.distributions import distribution_image
from volseg.render.figures import COLUMNS, cell, summary_lines
from volseg.render.frames import render_frames
from volseg.render.framing import SIDE_RANGE, Framing
from volseg.render.layers import build_layers
from volseg.render.portraits import portraits
from volseg.render.slices import slice_sheet

MAIN_SIZE = (1200, 800)
SIDE_SHARE = 0.4
"""Of the main picture's width, for each of the square side views."""
MOST_WITH_JOINTS = 30
"""With more structures, their pairs are too many to read."""
SIDE_VIEWS = ("front", "left", "top")
MOST_PORTRAITS = 2000
"""Each adds a few kilobytes, so of more structures only the largest get one."""
_SCRIPT = """
const table = document.querySelector("#structures"), body = table.tBodies[0], figure = document.querySelector("#one");
const words = new Intl.Collator(undefined, { numeric: true });
table.tHead.onclick = (event) => {
  const head = event.target.closest("th"), sign = head.ariaSort === "ascending" ? -1 : 1;
  for (const other of head.parentNode.cells) other.ariaSort = null;
  head.ariaSort = sign > 0 ? "ascending" : "descending";
  const keyed = [...body.rows].map((row) => [row.cells[head.cellIndex], row])
    .map(([cell, row]) => [cell.textContent, +cell.dataset.value, row]);
  keyed.sort(([a, x], [b, y]) => !a - !b || sign * (x - y || words.compare(a, b)));
  body.replaceChildren();
  for (const [, , row] of keyed) body.append(row);
};
body.onclick = (event) => {
  const row = event.target.closest("tr");
  body.querySelector(".chosen")?.classList.remove("chosen");
  row.classList.add("chosen");
  figure.hidden = !row.dataset.picture;
  if (figure.hidden) return;
  figure.firstChild.src = row.dataset.picture;
  figure.firstChild.alt = figure.lastChild.textContent = row.cells[1].textContent;
  figure.scrollIntoView({ block: "nearest" });
};
"""
_PAGE = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'">
<title>volseg report</title>
<style>
body {{ font: 15px/1.5 system-ui, sans-serif; color: #1c2026; max-width: 1200px; margin: 2em auto; padding: 0 1em }}
img {{ display: block; width: 100%; border-radius: 6px }}
figure {{ margin: 0 0 .6em; flex: 1 }} figcaption, footer, .facts {{ color: #5b6470 }}
.row {{ display: flex; gap: .6em }} .scroll {{ overflow: auto; max-height: 50vh }} footer {{ margin-top: 2em }}
table {{ border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }}
th, td {{ padding: .3em .6em; white-space: nowrap; text-align: right; border-bottom: 1px solid #e2e5ea }}
th {{ white-space: normal; position: sticky; top: 0; background: #f3f5f8 }}
th:nth-child(2), td:nth-child(2) {{ text-align: left }}
.specimen {{ width: auto; margin-bottom: 1em }} .specimen td {{ text-align: left }}
i {{ display: inline-block; width: .85em; height: .85em; margin-right: .5em; border-radius: 3px }}
button {{ all: unset; outline: revert; cursor: pointer }} tr[data-picture] {{ cursor: pointer }}
tr[data-picture]:hover, .chosen {{ background: #e6f0ff }}
#one img {{ aspect-ratio: 3 }} #one {{ max-width: 600px; margin: 1em auto; text-align: center }}
[aria-sort=ascending]::after {{ content: " ↑" }} [aria-sort=descending]::after {{ content: " ↓" }}
@media print {{ .scroll {{ max-height: none }} * {{ print-color-adjust: exact }} }}
</style></head><body>
<h1>{title}</h1><p class="facts">{facts}</p>
{pictures}
<h2>Specimen</h2><table class="specimen">{specimen}</table>
{distributions}
<h2>Structures</h2>{table}
<h2>Slices</h2>{slices}
{diagnosis}
<footer>Made by volseg {version}, which is not a medical device.</footer>
<script>{script}</script>
</body></html>
"""


def report(labelmap: LabelMap, display: DisplayOptions, framing: Framing) -> str:
    """The report's HTML."""
    grid = labelmap.grid
    facts = "{} × {} × {} voxels".format(*grid.shape[::-1])  # noqa: RUF001
    facts += " of {:.4g} × {:.4g} × {:.4g} mm".format(*grid.spacing) if grid.spacing_known else " of unknown size"  # noqa: RUF001
    sheet = slice_sheet(labelmap.overview(), display, Framing(background="white"))
    diagnosis, plots = "", distribution_image(labelmap)
    if isinstance(labelmap, Correctable):
        image = diagnostic_image(labelmap)
        diagnosis = "<h2>How it was separated</h2>" + _figure(image, "Materials, and structures at each level", "PNG")
    return _PAGE.format(
        title=f"{len(labelmap):,} structure{'s' * (len(labelmap) != 1)}",
        facts=facts,
        pictures=_pictures(labelmap, display, framing),
        specimen="".join(
            f"<tr><td>{title}<td>{escape(text)}" for title, text in summary_lines(labelmap.summary()).items()
        ),
        distributions=_figure(plots, "The structures that are not cut off", "PNG") if plots else "",
        table=_table(labelmap, display),
        slices=_figure(sheet, "The scan under its labels"),
        diagnosis=diagnosis,
        version=__version__,
        script=_SCRIPT,
        script_hash=base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode(),
    )


def _pictures(labelmap: LabelMap, display: DisplayOptions, framing: Framing) -> str:
    labelmap = labelmap.overview()
    drawn = build_layers(labelmap, display)
    framing = replace(framing, size=framing.size or MAIN_SIZE, legend=True, scale_bar=True, axes=True)
    [main] = render_frames(labelmap, drawn, framing)
    sides, edge = "", max(SIDE_RANGE[0], round(SIDE_SHARE * main.width))
    for view in SIDE_VIEWS:
        [side] = render_frames(labelmap, drawn, replace(framing, size=(edge, edge), legend=False, view=view))
        sides += _figure(side, f"From the {view}")
    return f'{_figure(main, "Each structure in its colour")}<div class="row">{sides}</div>'


def _figure(image: Image.Image, caption: str, kind: str = "WEBP") -> str:
    return f'<figure><img alt="{caption}" src="{data_uri(image, kind)}"><figcaption>{caption}</figcaption></figure>'


def data_uri(image: Image.Image, kind: str, quality: int = 92) -> str:
    """A picture as the source of an HTML image."""
    file = io.BytesIO()
    image.save(file, kind, quality=quality, subsampling=0)
    return f"data:image/{kind.lower()};base64,{base64.b64encode(file.getvalue()).decode()}"


def _table(labelmap: LabelMap, display: DisplayOptions) -> str:
    colours = None if display.colour_by in MAPS else display.palette(labelmap).colours
    shown = set(display.shown(labelmap))
    table = Table({name: labelmap.table()[name] for name in ("label", "name", "joint_space", *COLUMNS)})
    rows = [row for row in table.rows() if row["label"] in shown]
    columns = [name for name in COLUMNS if any(cell(row[name]) for row in rows)]
    unit = labelmap.grid.unit
    titles = ["label", "name", *(COLUMNS[name].format(unit) for name in columns)]
    lines = ["<thead><tr>" + "".join(f"<th><button>{title}</button>" for title in titles) + "<tbody>"]
    largest = sorted((s for s in labelmap.structures if s.label in shown), key=lambda s: -s.voxels)[:MOST_PORTRAITS]
    images = portraits(labelmap.overview(), display, {structure.label for structure in largest})
    pictures = {label: f' data-picture="{data_uri(image, "WEBP", 75)}"' for label, image in images}
    for row in rows:
        swatch = "" if colours is None else f'<i style="background:#{colours[row["label"]].tobytes().hex()}"></i>'
        cells = f"<td>{row['label']}<td><button>{swatch}{escape(row['name'])}</button>"
        lines.append(f"<tr{pictures.get(row['label'], '')}>{cells}{''.join(_cell(row[name]) for name in columns)}")
    names = {row["label"]: escape(row["name"]) for row in rows}
    joints = [
        f"<tr><td>{names[row['label']]}<td>{names[other]}<td>{cell(width)}"
        for row in (rows if len(rows) <= MOST_WITH_JOINTS else ())
        for other, width in row["joint_space"].items()
        if other > row["label"] and other in names
    ]
    pairs = f'<br><table class="specimen"><tr><th>between<th>and<th>joint space ({unit}){"".join(joints)}</table>'
    which = "a row" if len(pictures) == len(rows) else f"one of the {len(pictures):,} largest"
    listing = '<div class="scroll"><table id="structures">' + "\n".join(lines) + "</table></div>"
    hint = f'<p class="facts">Click a heading to sort, and {which} for three slices through it.</p>'
    return (
        hint + listing + '<figure id="one" hidden><img alt=""><figcaption></figcaption></figure>' + pairs * bool(joints)
    )


def _cell(value: object) -> str:
    exact = f' data-value="{value:.9g}"' if type(value) in (int, float) else ""
    return f"<td{exact}>{escape(cell(value))}"

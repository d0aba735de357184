"""Pictures as a looping GIF or an MP4."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from PIL import Image

from volseg.core.errors import import_extra

TURN_SECONDS = 5


def write_gif(pictures: Iterator[Image.Image], frames: int, path: Path) -> None:
    """All frames share one palette, or the colours would flicker."""
    every = [picture.convert("RGB") for picture in pictures]
    (width, height), some = every[0].size, every[:: -(-frames // 4)]
    collage = Image.new("RGB", (width, height * len(some)))
    for row, picture in enumerate(some):
        collage.paste(picture, (0, row * height))
    palette = collage.quantize(256, Image.Quantize.MAXCOVERAGE)
    first, *others = (picture.quantize(palette=palette) for picture in every)
    first.save(path, "GIF", save_all=True, append_images=others, duration=1000 * TURN_SECONDS / frames, loop=0)


def write_mp4(pictures: Iterator[Image.Image], frames: int, path: Path) -> None:
    ffmpeg = import_extra("imageio_ffmpeg", "video")
    first = next(pictures)
    with closing(
        ffmpeg.write_frames(str(path), first.size, "rgba", fps=frames / TURN_SECONDS, quality=8, macro_block_size=2)
    ) as film:
        film.send(None)
        film.send(first.tobytes())
        for picture in pictures:
            film.send(picture.tobytes())

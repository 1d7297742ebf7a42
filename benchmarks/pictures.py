"""Draw the pictures of the named pages of the manual again, by running their Python blocks.

python benchmarks/pictures.py PAGE...
"""

import re
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import matplotlib
from PIL import Image

IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def program(text):
    """The Python blocks of a page, each on the lines that it has there."""
    code = ""
    for block in FENCED.finditer(text):
        if block[1] == "python":
            code += "\n" * (text.count("\n", 0, block.start(2)) - code.count("\n")) + block[2]
    return code


def draw(page):
    """Keeps the pictures that the page both saves and shows, in 256 colours."""
    text = page.read_text("utf-8")
    with TemporaryDirectory() as folder, chdir(folder):
        exec(compile(program(text), str(page), "exec"), {})
        for picture in Path().glob("*.png"):
            if f"images/{picture.name})" in text:
                Image.open(picture).convert("RGB").quantize().save(IMAGES / picture.name)


if __name__ == "__main__":
    matplotlib.use("Agg")
    for name in sys.argv[1:]:
        draw(Path(name))

"""Run the README's audit, and take docs/images/audit.png from its report. This needs chromium.

Run it in a folder that has `examples`. The audit resumes, so a second picture is quick. The
picture puts some parts of the page side by side, and changes none of their text.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageChops

ROOT = Path(__file__).parents[1]
WIDTH, SCALE, MARGIN = 980, 1.5, 24
EXCERPT = """
<style>
main { max-width: none; padding: 16px; display: grid; grid-template-columns: 7fr 6fr; gap: 0 24px }
h1 { grid-column: span 2; margin: 0 0 8px; font-size: 1.15rem }
main > div, .examples { margin: 0; font-size: 0.9rem }
td { white-space: nowrap }
</style>
<script>
const title = document.querySelector("h1");
const table = document.querySelector("#answer-1-1 .scrolls");
const breaks = document.querySelector("#answer-1-2 .examples");
const accuracy = document.createElement("div");
accuracy.append(table, table.nextElementSibling);
breaks.replaceChildren(breaks.firstElementChild, breaks.lastElementChild);
document.querySelector("main").replaceChildren(title, accuracy, breaks);
</script>
"""


def audited() -> Path:
    """Run the README's first audit, and return its page."""
    readme = (ROOT / "README.md").read_text("utf-8").replace("\\\n", " ")
    arguments = shlex.split(re.findall(r"(?m)^seqfool (audit .*)", readme)[0], comments=True)
    run = "from seqfool.cli import main; main()"
    subprocess.run([sys.executable, "-c", run, *arguments], check=True)
    return Path(arguments[arguments.index("--out") + 1], "report.html")


def screenshot(html: str) -> Image.Image:
    with TemporaryDirectory() as folder:
        page, picture = Path(folder, "page.html"), Path(folder, "page.png")
        page.write_text(html, "utf-8")
        flags = "--headless --no-sandbox --disable-gpu --disable-background-networking".split()
        flags += [f"--window-size={WIDTH},1000", f"--force-device-scale-factor={SCALE}"]
        command = ["chromium", *flags, f"--screenshot={picture}", page.as_uri()]
        subprocess.run(command, check=True, capture_output=True)
        return Image.open(picture).convert("RGB")


if __name__ == "__main__":
    shot = screenshot(audited().read_text("utf-8").replace("</body>", f"{EXCERPT}</body>"))
    *_, bottom = ImageChops.difference(shot, Image.new("RGB", shot.size, "white")).getbbox()
    shot.crop((0, 0, shot.width, bottom + MARGIN)).quantize().save(
        ROOT / "docs/images/audit.png", optimize=True
    )

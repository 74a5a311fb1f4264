"""`examples` copies the manual's example files, for a user who has no clone."""

from pathlib import Path

import seqfool
from seqfool.commands.console import Console, command
from seqfool.core.files import write_atomically

FOLDER = "examples"


def bundled_folder() -> Path:
    """Find the files. A wheel has them within the package, and a clone beside its source."""
    package = Path(seqfool.__file__).parent
    in_a_wheel = package / "assets" / FOLDER
    return in_a_wheel if in_a_wheel.is_dir() else package.parents[1] / FOLDER


@command("json")
def examples_command(*, console: Console) -> None:
    """Copy the manual's example rows and models into the folder `examples`.

    A file that is there already is never replaced.

    Examples:
        seqfool examples
    """
    for source in sorted(filter(Path.is_file, bundled_folder().iterdir())):
        copy, content = Path(FOLDER, source.name), source.read_bytes()
        if not copy.exists():
            write_atomically(copy, content)
        if is_kept := copy.read_bytes() != content:
            console.say(f"Warning: your own {copy} was kept. Move it to get the example.")
        console.show({"file": str(copy), "kept": is_kept}, lambda record: print(record["file"]))

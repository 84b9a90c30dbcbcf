"""Where Windows starts and ends a command differently."""

import errno
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

IS_WINDOWS = sys.platform == "win32"

_SCRIPTS = (".bat", ".cmd")
_PROGRAMS = (".com", ".exe", *_SCRIPTS)


def startable(words: Sequence[str], folder: Path) -> list[str]:
    """With the program's full path. Windows itself adds only `.exe`, and ignores `folder`.

    `shutil.which` would look in the current folder first, which may be the workspace.
    """
    name, *arguments = words
    places = [folder] if re.search(r"[/\\]", name) else map(Path, filter(None, os.get_exec_path()))
    suffixes = [""] if name.lower().endswith(_PROGRAMS) else _PROGRAMS
    files = (place / f"{name}{suffix}" for place in places for suffix in suffixes)
    program = next(filter(os.path.isfile, files), None)
    if program is None:
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
    command = [str(program.absolute()), *arguments]
    # cmd.exe runs a script, and reads its path and arguments again as a line of code.
    is_script = program.suffix.lower() in _SCRIPTS
    if is_script and (special := re.search(r'["%!^&|<>\r\n]', " ".join(command))):
        raise OSError(errno.EINVAL, f"a {program.suffix} file would take {special[0]!r} as code")
    return command


def end_with_children(process: "subprocess.Popen[bytes]") -> None:
    """`kill` alone would leave running whatever a script has started."""
    if process.poll() is None:
        taskkill = Path(os.environ.get("SYSTEMROOT", "C:/Windows"), "System32", "taskkill.exe")
        with suppress(OSError):
            words = [str(taskkill), "/F", "/T", "/PID", str(process.pid)]
            subprocess.run(words, capture_output=True, check=False)
    process.kill()

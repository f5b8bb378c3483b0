"""The fenced code blocks of the manual."""

import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
PAGES = sorted(
    path.relative_to(ROOT).as_posix() for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]
)


def blocks_of(page):
    """Each block's language and code, in order."""
    return re.findall(r"^```(\w*)\n(.*?)^```$", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run_c_fragment(code, page, folder, flags):
    """Puts it into the page's program, in tests/docs/hosts, which checks what it does."""
    *functions, statements = re.split(r"(?<=^\}\n)\n", code, flags=re.MULTILINE)
    (folder / "functions.inc").write_text("".join(functions))
    (folder / "statements.inc").write_text(statements)
    host = ROOT / "tests/docs/hosts" / f"{Path(page).stem}.c"
    includes = [f"-I{ROOT / 'include'}", f"-I{folder}"]
    subprocess.run(["cc", "-Werror", *includes, host, *flags, "-o", folder / "host"], check=True)
    subprocess.run([folder / "host"], check=True, timeout=120)

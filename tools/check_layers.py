"""Checks that no folder of lib/ includes one below it in the table of docs/architecture.md."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]


def main() -> None:
    table = (ROOT / "docs/architecture.md").read_text()
    layers = re.findall(r"^\| `(\w+)` \|", table, re.M)
    faults = []
    for path in sorted((ROOT / "lib").glob("*/**/*.[ch]*")):
        own = path.relative_to(ROOT / "lib").parts[0]
        allowed = ["weft", *layers[: layers.index(own) + 1]]
        for included in re.findall(r'^#include "(\w+)/', path.read_text(), re.M):
            if included not in allowed:
                faults.append(f"{path.relative_to(ROOT)} includes {included}, which is below {own}")
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    main()

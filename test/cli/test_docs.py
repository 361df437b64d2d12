import re

from harness import ROOT


def test_the_worked_matmul_shows_what_the_compiler_prints(weft):
    text = (ROOT / "docs/matmul.md").read_text()
    command = re.search(r"`weft (opt [^`]*)`", text)[1].split()
    steps = re.findall(r"\(`(--pass [^`]*)`\).*?```\n(.*?)```", text, re.S)
    assert len(steps) == 5
    weft.folder = ROOT
    for options, excerpt in steps:
        printed = weft.call(*command, *options.split())
        for line in excerpt.splitlines():
            assert line in printed
            printed = printed[printed.index(line) + len(line) :]

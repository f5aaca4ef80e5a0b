"""Work shared with a second process. Each case has a process of its own, which has no threads."""

import subprocess
import sys

import pytest

PROGRAM = """
import os, sys, time
from specgen.validate.parallel import in_background

parent = os.getpid()

def work(piece):
    if sys.argv[2] == "dies" and os.getpid() != parent:
        os._exit(1)
    time.sleep(0.001)
    return list(piece)

items = list(range(int(sys.argv[1])))
with in_background(work, items) as finish:
    time.sleep(0.02)
    print([item for piece in finish() for item in piece] == items)
"""


@pytest.mark.parametrize("child", ["works", "dies"])
@pytest.mark.parametrize("count", [0, 51, 1000])
def test_each_item_comes_back_once_and_in_order(count, child):
    done = subprocess.run([sys.executable, "-c", PROGRAM, str(count), child], capture_output=True)
    assert (done.stdout, done.stderr) == (b"True\n", b"")

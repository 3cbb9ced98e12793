"""Ends what an embedded Ray leaves behind, however the process that started it ends.

Ray's agents outlive a killed driver by a minute. This script is given the driver's id and Ray's
private folder. It notes the driver's descendants that name that folder, and theirs. When
its standard input closes, it ends those and deletes the folder.
"""

import select
import shutil
import sys
import time
from contextlib import suppress

import psutil


def watch(driver: psutil.Process, home: str) -> None:
    noted, began = set[psutil.Process](), time.monotonic()
    while not select.select([sys.stdin], [], [], 0.1 if time.monotonic() < began + 20 else 5)[0]:
        with suppress(psutil.Error):
            for child in driver.children(recursive=True):  # parents come first
                if child not in noted and (child.parent() in noted or _names(child, home)):
                    noted.add(child)
    for process in noted:
        with suppress(psutil.Error):  # which is also raised if another process now has its id
            process.kill()
    shutil.rmtree(home, ignore_errors=True)


def _names(process: psutil.Process, home: str) -> bool:
    try:
        return any(f"{home}/ray" in argument for argument in process.cmdline())
    except psutil.Error:  # it has ended, or is another user's
        return False


if __name__ == "__main__":
    watch(psutil.Process(int(sys.argv[1])), sys.argv[2])

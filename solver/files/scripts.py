"""What a user's Python file defines. The file is run, as `python FILE.py` would run it."""

import runpy
import sys
from contextlib import redirect_stdout
from typing import Any

from feint.solver.core.places import Place


def defined_in(file: str, place: Place) -> dict[str, Any]:
    """The file's names. What it prints goes to stderr, which leaves stdout to the result."""
    path = place.file(file, 2**30)
    sys.path.insert(0, str(path.parent))  # for its own imports
    try:
        with redirect_stdout(sys.stderr):
            return runpy.run_path(str(path))
    except Exception as error:
        raise place.error(f"{file} raised {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(str(path.parent))

"""Labels for the rows of policy tables."""

import json
import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Ints

LABEL = pa.dictionary(pa.int32(), pa.string())
NO_HISTORY, SEPARATOR = "none", " | "  # in the labels of memories


def quote(name: str) -> str:
    """A name as a part of a longer label: quoted only if it could be taken for punctuation."""
    return json.dumps(name, ensure_ascii=False) if re.search(r'->|[,:|#"\n]', name) else name


def history_part(observation: str) -> str:
    """An observation as a part of a memory's label."""
    return quote(observation) if "|" in observation or observation[0] == '"' else observation


def label(indices: Ints, name: Callable[[int], str]) -> pa.DictionaryArray:
    """A column of labels. Each distinct index is named once, and -1 is null."""
    used = np.bincount(indices + 1, minlength=1)[1:] > 0
    codes = np.append(np.cumsum(used, dtype=np.int32) - 1, np.int32(0))[indices]
    words = pa.array([name(index) for index in np.flatnonzero(used).tolist()], pa.string())
    encoded = words.dictionary_encode()  # two states may have moves of one name
    codes = np.append(encoded.indices.to_numpy(), np.int32(0))[codes]
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=indices < 0), encoded.dictionary)

"""How this package's kernels are compiled. They call each other across files, with many arrays."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import impl_ret_borrowed
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from feint.solver.core.arrays import team_kernel

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Value = TypeVar("_Value")
_CALLED = "compiling.py", "crossing.py", "sparse.py", "tableau.py", "blocks.py", "replies.py"
_STAMP = zlib.crc32(b"".join(Path(__file__).with_name(name).read_bytes() for name in _CALLED))


def entry_point(function: _Function) -> _Function:
    """A kernel that Python calls. Its name in numba's cache changes with the files it calls."""
    function.__qualname__ += f"_{_STAMP:x}"
    return team_kernel(function)


def routine(function: _Function) -> _Function:
    """A part of kernels that allocates nothing, and so need not count references to arrays."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    compiled = numba.njit(error_model="numpy", fastmath={"contract"}, **options)(function)
    return cast(_Function, compiled)


def opaque(value: _Value) -> _Value:
    """A constant that numba types as a variable. For each literal it would compile anew."""
    return cast(_Value, np.array(value)[()])


class _Reference(types.Type):  # type: ignore[misc]
    """The address of a named tuple. numba would copy all its arrays' descriptors at every call."""

    def __init__(self, record: Any) -> None:
        self.record = record
        super().__init__(f"Reference({record})")

    def field(self, name: str) -> Any:
        kind = self.record[self.record.fields.index(name)]
        return _Reference(kind) if isinstance(kind, types.BaseNamedTuple) else kind


@register_model(_Reference)
class _Pointer(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: _Reference) -> None:
        super().__init__(manager, kind, manager[kind.record].get_value_type().as_pointer())


@infer_getattr
class _Fields(AttributeTemplate):  # type: ignore[misc]
    key = _Reference

    def generic_resolve(self, kind: _Reference, name: str) -> Any:
        return kind.field(name)


@lower_getattr_generic(_Reference)  # type: ignore[untyped-decorator]
def _field(context: Any, builder: Any, kind: _Reference, pointer: Any, name: str) -> Any:
    address = cgutils.gep_inbounds(builder, pointer, 0, kind.record.fields.index(name))
    if isinstance(kind.field(name), _Reference):
        return address
    return impl_ret_borrowed(context, builder, kind.field(name), builder.load(address))


@intrinsic  # type: ignore[untyped-decorator]
def reference(typing: Any, record: Any) -> Any:
    """A routine's own argument, by address. It reads like the tuple until that routine returns."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Reference(record)(record), code

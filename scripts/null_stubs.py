"""Writes interpose/null_device/libraries/stubs.def, from installed releases of PyTorch.

    python -m pip install libclang
    python scripts/null_stubs.py SITE_PACKAGES...     # the newest last

Each function of NVIDIA's libraries that one of those releases imports gets a row, if all its
outputs can be written from its declaration alone. Any other fails with a message when it is called,
unless it is written by hand.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from clang.cindex import Cursor, CursorKind, Index, Type, TypeKind

NULL_DEVICE = Path(__file__).parents[1] / "interpose/null_device"
HEADERS = (
    "cublas_v2.h",
    "cublasLt.h",
    "cudnn.h",
    "cufftXt.h",
    "cusolverDn.h",
    "cusolverSp.h",
    "cusparse.h",
    "cusparseLt.h",
    "nccl.h",
)
LIBRARY = re.compile(r"(cublas|cudnn|cufft|cusolver|cusparse|nccl)[A-Z]")

# Their plans and workspaces take memory that only a device could size.
UNMODELLED = {
    "cufft": "cuFFT",
    "cusolver": "cuSOLVER",
    "cusparse": "cuSPARSE",
    "cudnnGetCTCLossWorkspaceSize": "cuDNN's CTC loss",
}
# The job's own library answers these, and every cuDNN function that takes no handle.
NEEDS_NO_DEVICE = re.compile(r".*(GetVersion|GetProperty|ErrorString|ErrorName|StatusString)$")
RUNTIME_WITHOUT_DEVICE = ("cudaRuntimeGetVersion",)
# Their declarations hide an array, or a pointer that the caller will follow.
MISLEADING = re.compile(
    r"cudnn(Find|Get)Convolution.*Algorithm|nccl(DevComm|Comm(Window|Grow|Shrink))"
)
# Pointers that are only read, although they are not declared const.
INPUTS = re.compile(r"config|n|inembed|onembed")
# A void* is usually on the device, but not where a function hands something back through it.
RETURNS_DATA = re.compile(r"Get|Query")


class CannotStub(Exception):
    pass


def imports_of(site: Path) -> set[str]:
    libraries = site.glob("torch/lib/lib*.so")
    listing = subprocess.check_output(["nm", "-Duj", *libraries], text=True)
    return {line.partition("@")[0] for line in listing.split() if LIBRARY.match(line)}


def functions_in(scope: Cursor) -> Iterator[Cursor]:
    for child in scope.get_children():
        if child.kind == CursorKind.FUNCTION_DECL:
            yield child
        elif child.kind == CursorKind.LINKAGE_SPEC:
            yield from functions_in(child)


def declarations_in(site: Path) -> Iterator[Cursor]:
    folders = [*site.glob("nvidia/*/include"), *site.glob("cusparselt/include")]
    folders.append(NULL_DEVICE / "runtime/include")
    builtin = subprocess.check_output(["cc", "-print-file-name=include"], text=True).strip()
    options = ["-xc++", "-isystem", builtin, *(f"-I{folder}" for folder in folders)]
    source = "".join(f"#include <{header}>\n" for header in HEADERS)
    unit = Index.create().parse("all.cpp", options, [("all.cpp", source)])
    for problem in unit.diagnostics:
        if problem.severity >= problem.Fatal:
            sys.exit(f"{site}: {problem}")
    return functions_in(unit.cursor)


def output_through(function: str, parameter: Cursor, slot: int) -> str:
    """What the stub does to this argument."""
    declared: Type = parameter.type
    if declared.kind in (TypeKind.INCOMPLETEARRAY, TypeKind.CONSTANTARRAY):
        if RETURNS_DATA.search(function) and not declared.element_type.is_const_qualified():
            raise CannotStub
        return ""
    if declared.kind != TypeKind.POINTER:  # a handle is a pointer behind a typedef
        return ""
    target = declared.get_pointee()
    plain = target.get_canonical()
    if plain.is_const_qualified() or plain.kind == TypeKind.FUNCTIONPROTO:
        return ""
    if plain.kind == TypeKind.VOID:
        if RETURNS_DATA.search(function):
            raise CannotStub
        return ""
    if INPUTS.fullmatch(parameter.spelling) and not RETURNS_DATA.search(function):
        return ""
    if plain.kind == TypeKind.POINTER:
        if target.kind == TypeKind.POINTER and RETURNS_DATA.search(function):
            raise CannotStub  # an address, not a handle
        return f"HANDLE({slot})"
    if plain.get_size() <= 0:
        raise CannotStub
    return f"CLEAR({slot}, {plain.get_size()})"


def effects_of(function: Cursor) -> Iterator[str]:
    name = function.spelling
    if function.result_type.get_canonical().kind != TypeKind.ENUM or MISLEADING.match(name):
        raise CannotStub
    slot, floats = 0, 0
    for parameter in function.get_arguments():
        kind = parameter.type.get_canonical().kind
        floats += kind in (TypeKind.FLOAT, TypeKind.DOUBLE)
        if kind == TypeKind.RECORD or floats > 8:  # the later arguments are no longer in order
            raise CannotStub
        if kind not in (TypeKind.FLOAT, TypeKind.DOUBLE):
            yield output_through(name, parameter, slot)
            slot += 1
    for prefix, title in UNMODELLED.items():
        if name.startswith(prefix):
            yield f'UNMODELLED("{title}")'


def row_for(function: Cursor) -> str | None:
    name = function.spelling
    types = [parameter.type.spelling for parameter in function.get_arguments()]
    if NEEDS_NO_DEVICE.match(name) or (name.startswith("cudnn") and "cudnnHandle_t" not in types):
        return f"REAL({name})"
    try:
        return f"STUB({name}, {' '.join(filter(None, effects_of(function)))})"
    except CannotStub:
        return None


def main() -> None:
    sites = [Path(argument) for argument in sys.argv[1:]]
    if not sites:
        sys.exit(__doc__)
    wanted = set().union(*map(imports_of, sites))
    rows: dict[str, str | None] = {name: f"REAL({name})" for name in RUNTIME_WITHOUT_DEVICE}
    for site in sites:
        for function in declarations_in(site):
            if function.spelling in wanted:
                rows[function.spelling] = row_for(function)
    head = "// Made by scripts/null_stubs.py. stubs.cpp says what the rows mean.\n"
    head += "// clang-format off\n"
    body = "".join(f"{row}\n" for _, row in sorted(rows.items()) if row)
    (NULL_DEVICE / "libraries/stubs.def").write_text(head + body)
    print("No row:", *sorted(name for name in wanted if not rows.get(name)))


if __name__ == "__main__":
    main()

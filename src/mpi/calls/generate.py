"""Writes the wrappers that calls.txt describes, for the functions that one MPI declares.

It also writes a header that makes every import from that MPI weak; ../loading/binding.hpp says why.

usage: generate.py TABLE COLLECTIVES_HEADER PREPROCESSED_HEADER WRAPPERS WEAK_IMPORTS
"""

import dataclasses
import fnmatch
import pathlib
import re
import sys

HANDLES = {"MPI_Comm": "comm", "MPI_Win": "window", "MPI_File": "file"}
NOT_PLANNED = {"MPI_Info", "MPI_Request*", "MPI_Status*"}

# Open MPI 5 has the ABI of 4. It added these, and gave the persistent collectives their standard names.
PARTITIONED = """
int MPI_Psend_init(const void* a, int b, MPI_Count c, MPI_Datatype d, int e, int f, MPI_Comm g, MPI_Info h,
                   MPI_Request* i);
int MPI_Precv_init(void* a, int b, MPI_Count c, MPI_Datatype d, int e, int f, MPI_Comm g, MPI_Info h, MPI_Request* i);
"""

WRAPPER = """
int {symbol}({parameters}) {{
  Interception call("{name}", {{{handle}}});
  try {{{carrying}
    if (call.may_see_gpu()) {{
      {plan}
    }}
  }} catch (...) {{
    return call.fail();
  }}
  return {result};
}}
"""

LATER = """
{declarations}
namespace {{
{wrappers}
std::vector<LaterCall> generated_later_calls() {{ return {{{entries}}}; }}
}}
"""


@dataclasses.dataclass(frozen=True)
class Function:
    name: str
    types: list[str]

    @property
    def buffers(self) -> list[int]:
        return [i for i, spelling in enumerate(self.types) if spelling in ("void*", "const void*")]

    @property
    def stem(self) -> str:
        return re.sub(r"^MPIX?_|_c$", "", self.name)


def type_of(parameter: str) -> str:
    """`const int counts[]` gives `const int*`."""
    match = re.fullmatch(r"\s*(.*?[\s*])\w+\s*(\[\])?\s*", parameter)
    spelling = match[1] + ("*" if match[2] else "") if match else parameter
    return re.sub(r"\s*\*\s*", "*", spelling).strip()


def declared(header: str) -> list[Function]:
    found = re.findall(r"\bint\s+(MPIX?_\w+)\s*\(([^()]*)\)", re.sub(r"\btypedef\b[^;]*;", "", header))
    return [
        Function(name, [type_of(p) for p in " ".join(text.split()).split(",")]) for name, text in dict(found).items()
    ]


def added_later(functions: list[Function]) -> list[Function]:
    """The calls that a program may make under a later release of this MPI's ABI. See later.hpp."""
    names = {function.name for function in functions}
    if "MPIX_Bcast_init" not in names:
        return []
    renamed = [Function(f"MPI_{each.stem}", each.types) for each in functions if each.stem.endswith("_init")]
    return [function for function in renamed + declared(PARTITIONED) if function.buffers and function.name not in names]


def read_table(text: str) -> dict[str, str]:
    """Each pattern's treatment."""
    rows = [line.split(":") for line in text.splitlines() if line and not line.startswith("#")]
    return {pattern: treatment for treatment, patterns in rows for pattern in patterns.split()}


def treatment_of(function: Function, table: dict[str, str]) -> str:
    return next((table[pattern] for pattern in table if fnmatch.fnmatchcase(function.stem, pattern)), "refused")


def arguments(indices: range) -> str:
    return ", ".join(f"a{i}" for i in indices)


def refusal(function: Function) -> str:
    def described(buffer: int) -> str:
        """The buffer, with its count and type if it has them."""
        following = function.types[buffer + 1 :]
        if following[:2] in (["int", "MPI_Datatype"], ["MPI_Count", "MPI_Datatype"]):
            return arguments(range(buffer, buffer + 3))
        if following[:3] == ["int", "MPI_Count", "MPI_Datatype"]:  # Partitions, and the count of each.
            return f"a{buffer}, a{buffer + 1} * a{buffer + 2}, a{buffer + 3}"
        return f"a{buffer}"

    return " ".join(f"refuse_gpu({described(i)});" for i in function.buffers)


def carrying(function: Function, treatment: str) -> str:
    """The step in which the layer may carry a collective itself."""
    comm = function.types.index("MPI_Comm")
    has_request = function.types[-1] == "MPI_Request*"
    invocation = f'{{"{function.name}", a{comm}, {f"a{comm + 1}" if has_request else "nullptr"}}}'
    result = f"collectives::{treatment}({invocation}, {arguments(range(comm))})"
    return f"\n    if (const auto result = {result}) return *result;"


def wrapper(function: Function, treatment: str, prefix: str = "", carried: bool = False) -> str:
    types = function.types
    result = f"P{function.name}({arguments(range(len(types)))})"
    if treatment == "refused":
        plan = refusal(function)
    elif treatment in ("put", "get"):
        # The fourth argument is the target's rank.
        plan = f"if (a3 != MPI_PROC_NULL) plans::{treatment}(call.staging(), a0, a1, a2);"
        plan += "\n      static_cast<void>(call.begin(false));"
        result = f"call.accessed_window({result}, a3)"
    else:
        end = next((i for i, spelling in enumerate(types) if spelling in NOT_PLANNED), len(types))
        plan = f"plans::{treatment}(call.staging(), {arguments(range(function.buffers[0], end))});"
        blocks = types[-1] != "MPI_Request*"
        plan += f"\n      if (!call.begin({str(blocks).lower()})) return MPI_SUCCESS;"
        if blocks:
            result = f"call.finished({result})"
        else:
            method = "made_persistent" if function.stem.endswith("_init") else "started"
            result = f"call.{method}({result}, a{len(types) - 1})"
    return WRAPPER.format(
        name=function.name,
        symbol=prefix + function.name,
        parameters=", ".join(f"{spelling} a{i}" for i, spelling in enumerate(types)),
        handle=next((f".{HANDLES[spelling]} = a{i}" for i, spelling in enumerate(types) if spelling in HANDLES), ""),
        carrying=carrying(function, treatment) if carried and not function.stem.endswith("_init") else "",
        plan=plan,
        result=result,
    )


def later_wrappers(functions: list[Function], table: dict[str, str]) -> str:
    return LATER.format(
        declarations="".join(f'extern "C" [[gnu::weak]] int P{f.name}({", ".join(f.types)});\n' for f in functions),
        wrappers="".join(wrapper(f, treatment_of(f, table), "later_") for f in functions),
        entries="".join(
            f'\n    {{"{f.name}", P{f.name} != nullptr, reinterpret_cast<void*>(later_{f.name})}},' for f in functions
        ),
    )


def weak_imports(header: str) -> str:
    functions = re.findall(r"\b(PMPIX?_\w+|OMPI_C_\w+)\s*\(", header)
    objects = re.findall(r"\bextern\b[^;(]*\b((?:ompi|MPI)_\w+)\s*;", header)
    pragmas = "".join(f"#pragma weak {name}\n" for name in dict.fromkeys(functions + objects))
    return f'// Generated from mpi.h.\n#pragma GCC system_header\n#include "mpi/calls/declarations.h"\n{pragmas}'


def main() -> None:
    table_file, collectives_file, header_file, output_file, imports_file = map(pathlib.Path, sys.argv[1:])
    table = read_table(table_file.read_text())
    functions = declared(header_file.read_text())
    treated = [(function, treatment_of(function, table)) for function in functions if function.buffers]
    carried = re.findall(r"^Result (\w+)\(", collectives_file.read_text(), re.MULTILINE)
    wrappers = [
        wrapper(*each, carried=each[1] in carried) for each in treated if each[1] not in ("messages", "untouched")
    ]
    if not wrappers:
        sys.exit(f"{header_file} declares no MPI call that takes a buffer")
    imports_file.write_text(weak_imports(header_file.read_text()))
    later = later_wrappers(added_later(functions), table)
    output_file.write_text(f'// Generated from calls.txt.\nextern "C" {{{"".join(wrappers)}}}\n{later}')


if __name__ == "__main__":
    main()

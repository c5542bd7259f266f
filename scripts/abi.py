"""Lists the C interface: constants, struct layouts and exported functions, one fact a line.

A line that goes missing would break programs that are already compiled, so --update only adds.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

from pycparser import CParser, c_ast, c_generator

ROOT = Path(__file__).parents[1]

# The parser knows no compiler extensions, and needs only the names of the standard types.
STDINT = "".join(f"typedef int int{bits}_t, uint{bits}_t;\n" for bits in (8, 16, 32, 64))


def output_of(*command, **options):
    return subprocess.check_output(command, text=True, **options)


def walk(node):
    yield node
    for child in node:
        yield from walk(child)


def type_of(declaration):
    """The declared type as C spells it, without names, which may change freely."""
    for node in walk(declaration):
        if isinstance(node, c_ast.TypeDecl):
            node.declname = None
    return c_generator.CGenerator().visit(c_ast.Typename(None, [], None, declaration.type))


def layout(struct):
    """Yields a format and a C expression for each fact about a struct."""
    name = struct.name
    if struct.decls[0].name != "struct_size":
        yield f"struct {name} has %ld bytes", f"sizeof({name})"
    for field in struct.decls:
        yield (
            f"struct {name} at %4ld: {field.name}, {type_of(field)}",
            f"offsetof({name}, {field.name})",
        )


def facts(include, library, scratch):
    (scratch / "stdint.h").write_text(STDINT)
    preprocess = ("cc", "-E", "-P", "-nostdinc", "-I", scratch, include / "vqtc.h")
    macros = [
        line.split()[1] for line in output_of(*preprocess, "-dM").splitlines() if is_number(line)
    ]
    header = CParser().parse(output_of(*preprocess))

    constants = macros + [node.name for node in walk(header) if isinstance(node, c_ast.Enumerator)]
    questions = [(f"constant {name} is %ld", name) for name in constants]
    for node in walk(header):
        if isinstance(node, c_ast.Struct) and node.decls:
            questions += layout(node)
    prints = "".join(f'printf("{text}\\n", (long)({value}));\n' for text, value in questions)
    source = (
        f"#include <stddef.h>\n#include <stdio.h>\n#include <vqtc.h>\nint main() {{\n{prints}}}"
    )
    output_of("cc", "-x", "c", "-", "-I", include, "-o", scratch / "ask", input=source)
    yield from output_of(scratch / "ask").splitlines()

    declared = {}
    for node in header.ext:
        if isinstance(node.type, c_ast.FuncDecl) and isinstance(node, c_ast.Decl):
            declared[node.name] = type_of(node)
        elif node.name and node.name.startswith("vqtc_") and not names_a_struct(node):
            yield f"type {node.name}: {type_of(node)}"
    symbols = output_of("nm", "--dynamic", "--defined-only", "--portability", library)
    exported = {
        name.partition("@")[0]: name
        for name, kind, *_ in map(str.split, symbols.splitlines())
        if kind != "A"
    }
    if strays := sorted(exported.keys() ^ declared.keys()):
        sys.exit(f"Exported or declared, but not both: {', '.join(strays)}")
    yield from (f"function {exported[name]}: {declared[name]}" for name in declared)


def names_a_struct(typedef):
    return isinstance(getattr(typedef.type, "type", None), c_ast.Struct)


def is_number(definition):
    _, name, *value = definition.split(maxsplit=2)
    return name.startswith("VQTC_") and "(" not in name and value and '"' not in value[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--include", type=Path, default=ROOT / "include")
    parser.add_argument("--library", type=Path, default=ROOT / "build/libvqtc.so.0")
    parser.add_argument("--update", type=Path, metavar="LIST", help="write there, not to stdout")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        lines = sorted(facts(options.include, options.library, Path(scratch)))
    text = "\n".join(lines) + "\n"
    if options.update is None:
        sys.stdout.write(text)
    elif lost := sorted(set(options.update.read_text().splitlines()) - set(lines)):
        advice = f"Restore them or, if they were never released, delete them from {options.update}."
        sys.exit("\n".join(["These no longer hold:", *lost, advice]))
    else:
        options.update.write_text(text)


if __name__ == "__main__":
    main()

"""Finds the public declarations of the C++ headers, in clang's syntax tree."""

import json
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import Any

INCLUDE = Path(__file__).resolve().parents[2] / "include"
CLANG = "clang++-19"
FUNCTIONS = {"FunctionDecl", "CXXMethodDecl", "CXXConstructorDecl", "CXXConversionDecl"}
TEMPLATES = {"FunctionTemplateDecl", "ClassTemplateDecl", "TypeAliasTemplateDecl", "VarTemplateDecl"}
# LISSE_FIELDS makes the last two.
HIDDEN = {"detail", "lisse_fields", "lisse_field_names"}
MACROS = ["LISSE_FIELDS"]
# What the headers mark as "for Lisse's own use", and the types that they only declare.
OWN_USE = re.compile(
    r"ArrayState|\bSettings\b|(Exported|onnx::Function)::(Exported|Function|state)\(|TreeDef::(Node|nodes|add_)"
    r"|(Jit|LinearMap|Structure)::(Jit|LinearMap|Structure|call)\(|MappedAxes::of_leaves"
)
OWN_FIELDS = {"lisse::Report::programs", "lisse::optim::ExtraArgs::keywords"}

Node = dict[str, Any]


def headers() -> list[Path]:
    return sorted(path for path in INCLUDE.rglob("*.h") if "detail" not in path.relative_to(INCLUDE).parts)


def top_level_nodes() -> Iterator[Node]:
    source = "".join(f"#include <{path.relative_to(INCLUDE)}>\n" for path in headers())
    dump = ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=lisse"]
    command = [CLANG, "-std=c++20", f"-I{INCLUDE}", "-fsyntax-only", *dump, "-x", "c++", "-"]
    text = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
    position = 0
    while (position := text.find("{", position)) >= 0:
        node, position = json.JSONDecoder().raw_decode(text, position)
        yield node


def children(node: Node, *kinds: str) -> list[Node]:
    return [child for child in node.get("inner", []) if not kinds or child.get("kind") in kinds]


def type_of(node: Node) -> str:
    return re.sub(r" ([&*])", r"\1", node["type"]["qualType"])


def function_line(path: str, node: Node) -> str:
    """Without the Caller that the compiler fills in, or a result that only the compiler can name."""
    given = [each for each in children(node, "ParmVarDecl") if type_of(each) != "Caller"]
    parameters = ", ".join(type_of(each) + ("=" if "init" in each else "") for each in given)
    result = type_of(node).partition("(")[0].strip()
    is_named = node["kind"] != "CXXConstructorDecl" and not re.search(r"^$|^auto|detail::|decltype", result)
    return f"{path}({parameters})" + (f" -> {result}" if is_named and result.count("<") == result.count(">") else "")


def public_members(record: Node) -> Iterator[Node]:
    is_public = record["tagUsed"] != "class"
    for child in children(record):
        if child["kind"] == "AccessSpecDecl":
            is_public = child["access"] == "public"
        elif is_public:
            yield child


def record_lines(path: str, record: Node, scope: str) -> Iterator[str]:
    members = list(public_members(record))
    named = [each for each in members if each["kind"] == "FieldDecl" and "name" in each]
    fields = [f"{type_of(each)} {each['name']}" for each in named if f"{path}::{each['name']}" not in OWN_FIELDS]
    yield f"{path}{{{', '.join(fields)}}}"
    for base in record.get("bases", []):
        if base["access"] == "public" and "detail::" not in type_of(base):
            yield f"{path} is a {type_of(base)}"
    for member in members:
        yield from lines_of(member, path)
    for friend in children(record, "FriendDecl"):
        for function in children(friend, "FunctionDecl"):
            yield from lines_of(function, scope)


def lines_of(node: Node, scope: str) -> Iterator[str]:
    kind, name = node.get("kind"), node.get("name", "")
    if not name or name in HIDDEN or node.get("isImplicit") or node.get("explicitlyDeleted"):
        return
    if kind == "CXXConstructorDecl":
        name = name.partition("<")[0]
    path = f"{scope}::{name}" if scope else name
    if kind == "NamespaceDecl":
        for child in children(node):
            yield from lines_of(child, path)
    elif kind in TEMPLATES:
        declared = children(node, *FUNCTIONS, "CXXRecordDecl", "TypeAliasDecl", "VarDecl")
        for pattern in declared[:1]:  # the rest are its instances
            yield from lines_of(pattern, scope)
    elif kind == "CXXRecordDecl" and node.get("completeDefinition"):
        yield from record_lines(path, node, scope)
    elif kind in FUNCTIONS and (kind == "FunctionDecl" or "parentDeclContextId" not in node):
        yield function_line(path, node)
    elif kind == "EnumDecl":
        yield f"{path}{{{', '.join(each['name'] for each in children(node, 'EnumConstantDecl'))}}}"
    elif kind == "UsingDecl":
        yield f"{scope}::{name.rpartition('::')[2]}"
    elif kind in ("VarDecl", "TypeAliasDecl", "NamespaceAliasDecl", "ConceptDecl"):
        yield path


def shape_lines(lisse: Node) -> Iterator[str]:
    """The members that Shape, Ints and Axes have from a private template, under the first of those names."""
    for detail in children(lisse, "NamespaceDecl"):
        for inner in children(detail, "NamespaceDecl"):
            if (detail["name"], inner["name"]) == ("detail", "vectors"):
                for template in children(inner):
                    yield from (re.sub(r"SmallVector(<.*?>)?", "Shape", line) for line in lines_of(template, "lisse"))


def lines() -> list[str]:
    nodes = [node for node in top_level_nodes() if node["name"] == "lisse"]
    declarations = {line for node in nodes for line in (*lines_of(node, ""), *shape_lines(node))}
    public = sorted(line for line in declarations if not OWN_USE.search(line) and "SmallVector" not in line)
    text = "".join(path.read_text(encoding="utf-8") for path in headers())
    macros = [f"#define {name}" for name in MACROS if f"#define {name}(" in text]
    return [*(f"#include <{path.relative_to(INCLUDE)}>" for path in headers()), *macros, *public]

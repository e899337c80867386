"""Imports and includes go one way: a layer uses only itself and those before it."""

import ast
import graphlib
import re
from importlib.util import resolve_name

from support import ROOT

PYTHON = [
    *("_torch_private", "_extension", "_sources", "_compiler", "_samplers", "_attention"),
    "_take_over",
    *(
        "data",
        "init",
        "nn",
        "porting",
        "_steps",
        "lightning",
        "transformers",
        "_pickles",
        "__init__",
        "__main__",
    ),
]
CPP = [
    *("core", "torch", "torch/private_api", "torch/sources", "torch/dispatch", "torch/operators"),
    *("torch/attention", "torch/take_over", "python"),
]


def python_imports():
    """For each of the package's modules, those of the package that it imports, anywhere in it."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts): file
        for file in ROOT.glob("paddle_rng/**/*.py")
    }
    imports = {module: set() for module in files}
    for module, file in files.items():
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                bases, names = [alias.name for alias in node.names], [""]
            elif isinstance(node, ast.ImportFrom):
                relative = "." * node.level + (node.module or "")
                bases = [resolve_name(relative, module.rpartition(".")[0])]
                names = [alias.name for alias in node.names]
            else:
                continue
            for base, name in ((base, name) for base in bases for name in names):
                tried = f"{base}.{name}", f"{base}.{name}.__init__", base, f"{base}.__init__"
                imports[module].update([each for each in tried if each in files][:1])
    return imports


def test_python_imports_go_one_way():
    def layer(module):
        return PYTHON.index(module.split(".")[1])

    imports = python_imports()
    assert "paddle_rng._sources.generator" in imports["paddle_rng.nn"]
    assert [(m, used) for m in imports for used in imports[m] if layer(used) > layer(m)] == []
    graphlib.TopologicalSorter(imports).prepare()  # Raises if modules of one layer form a cycle.


def test_cpp_includes_go_one_way():
    def layer(path):
        folder = path.rpartition("/")[0]
        return 0 if folder.startswith("core") else CPP.index(folder)

    includes = [
        (file.relative_to(ROOT / "csrc").as_posix(), header)
        for file in ROOT.glob("csrc/**/*.*")
        for header in re.findall(r'#include "(\w+/.*)"', file.read_text())
    ]
    assert ("torch/job.h", "torch/request.h") in includes
    assert [(file, header) for file, header in includes if layer(header) > layer(file)] == []

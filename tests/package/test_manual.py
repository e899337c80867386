"""The manual and the docstrings: their code runs, and their links lead somewhere."""

import doctest
import inspect
import re
from importlib.util import find_spec
from pkgutil import resolve_name

import pytest
import torch
from support import ROOT, run_python

import paddle_rng as pr

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PUBLIC = [
    f"{module.__name__}:{name}"
    for module in (pr, pr.data, pr.init, pr.nn, pr.porting)
    for name in module.__all__
    if not inspect.ismodule(getattr(module, name))
] + [
    f"paddle_rng.{name}"
    for name in ("lightning:RandomState", "lightning:PerSample", "transformers:PerSample")
]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def blocks_of(page):
    """Each as its language and its code."""
    return re.findall(r"```(\w*)\n(.*?)```", page.read_text(), re.DOTALL)


def has_its_libraries(code):
    return all(map(find_spec, re.findall(r"^import (\w+)", code, re.MULTILINE)))


@each_page
def test_links(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists() and (not anchor or anchor in anchors(target)), (file, anchor)


@each_page
def test_code(page, tmp_path):
    if page.name == "cpp.md":
        pytest.skip("test_cpp_program.py runs that page")
    blocks = [each for each in blocks_of(page) if each[0] != "text"]
    if page.name == "README.md":
        commands = re.findall(r"^\./run \w+", blocks.pop(0)[1], re.MULTILINE)
        assert commands == ["./run demo", "./run test"]  # .ci/run has these.
    assert {language for language, _ in blocks} <= {"python"}, "no test runs such a block"
    if program := [code for _, code in blocks if has_its_libraries(code)]:
        run_python("-c", "\n".join([f"import os; os.chdir({str(tmp_path)!r})", *program]))


def test_the_readmes_module_gives_paddles_numbers():
    paddle = pytest.importorskip("paddle")
    names = {}
    exec(blocks_of(ROOT / "README.md")[1][1], names)
    paddle.seed(2021)
    x = paddle.poisson(paddle.full([5], 9.0)) + paddle.randint(-1, 2, [5]).astype("float32")
    x = x[paddle.randperm(5)] + paddle.randn([5])
    x = paddle._C_ops.dropout(x, None, 0.2, False, "upscale_in_train", 7, True)
    assert names["noisy"].tolist() == x.tolist()


@pytest.mark.parametrize("path", PUBLIC)
def test_a_docstring_names_each_argument_and_its_example_runs(path):
    for library in {"lightning", "transformers"} & {*re.split("[.:]", path)}:
        pytest.importorskip(library)
    public = resolve_name(path)
    arguments = inspect.signature(public).parameters.keys() - {"options"}
    assert [name for name in arguments if f"    {name}: " not in public.__doc__] == []
    for library in re.findall(r">>> import (\w+)", public.__doc__):
        pytest.importorskip(library)
    names = {"torch": torch, "pr": pr}
    example = doctest.DocTestParser().get_doctest(public.__doc__, names, path, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted and not results.failed


def test_a_docstring_lists_the_keywords_that_its_function_takes():
    def keywords(function):
        listed = function.__doc__.partition("Keyword Args:")[2]
        return set(re.findall(r"^    (\w+): ", listed, re.MULTILINE))

    assert keywords(pr.poisson) == {"generator", "key", "region", "full_shape", "out"}
    assert keywords(pr.init.normal_) == {"generator", "key", "seed", "stream", "card"}


@pytest.mark.slow
def test_the_package_imports_without_docstrings():
    assert run_python("-OO", "-c", "import paddle_rng as pr; print(len(pr.gaussian(3)))") == "3\n"


def test_the_api_page_names_all_that_is_public():
    text = (ROOT / "docs/api.md").read_text()
    names = [path.partition(":")[2] for path in PUBLIC]
    assert [name for name in names if not re.search(rf"[`.]{name}\b", text)] == []

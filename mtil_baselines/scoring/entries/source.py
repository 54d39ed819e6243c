"""A method as source files: finding those that make it, and making it from them again."""

import ast
import inspect
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, chdir, contextmanager
from importlib import metadata
from pathlib import Path

from mtil_baselines.benchmark.method import OUR_PACKAGES, Method
from mtil_baselines.methods.catalog import load_method
from mtil_baselines.runner.lab.modules import import_root, package_of, without_lab_modules
from mtil_baselines.runner.seeding import seeded
from mtil_envs.storage import PathLike
from mtil_envs.user_code import import_module

MAIN_FILE = "mtil_entry.py"  # it defines `method`
ADVICE = (
    "If the method's arguments are not plain values that it keeps under their own names, make it in a module, as in "
    '`best = Mine(...)`, score that, and name it: made_by="my_module:best"'
)

Source = Mapping[str, bytes]  # the files by their relative paths, with forward slashes


def source_of(method: Method | str, further_files: Iterable[PathLike], imported: Iterable[str]) -> tuple[Source, Path]:
    """The files that make this method, or the one that is named as module:NAME, and the folder that they are in.

    `imported` has the modules that it imported as it ran.
    """
    if isinstance(method, str):
        module, _, attribute = method.rpartition(":")
        module = import_module(module).__name__
        main = f"from {module} import {attribute}\n\nmethod = {attribute}\n"
    else:
        module, main = type(method).__module__, _constructor_call(method)
    source = {MAIN_FILE: main.encode()}
    root = Path.cwd().resolve() if package_of(module) in OUR_PACKAGES else _import_root(module)
    is_installed = root.name in ("site-packages", "dist-packages")
    to_read = [MAIN_FILE]
    while to_read:
        reading = to_read.pop()
        for name in [*_imports(reading, source[reading]), *(imported if reading == MAIN_FILE else ())]:
            if package_of(name) in OUR_PACKAGES or (is_installed and package_of(name) != package_of(module)):
                continue
            for file in (name.replace(".", "/") + ending for ending in (".py", "/__init__.py")):
                if file not in source and (root / file).is_file():
                    source[file] = (root / file).read_bytes()
                    to_read.append(file)
    for path in (Path(each).resolve() for each in further_files):
        if not path.is_relative_to(root):
            raise ValueError(f"{path} is not in the folder of the method's code, {root}")
        source[path.relative_to(root).as_posix()] = path.read_bytes()
    return source, root


def _constructor_call(method: Method) -> str:
    """Python code that passes each of the class's arguments from the attribute of the same name."""
    cls = type(method)
    imports, arguments = {f"from {cls.__module__} import {cls.__name__}"}, []
    for name, parameter in inspect.signature(cls).parameters.items():
        value = getattr(method, name, parameter.default)
        if repr(value) == repr(parameter.default):
            continue
        arguments.append(f"{name}={value!r}")
        if type(value).__module__ == "numpy":
            imports.add("import numpy as np")
        elif type(value).__module__ != "builtins":
            imports.add(f"from {type(value).__module__} import {type(value).__name__}")
    return "\n".join([*sorted(imports), "", f"method = {cls.__name__}({', '.join(arguments)})", ""])


def _import_root(module: str) -> Path:
    """The folder from which the module is imported."""
    if module == "__main__" or module not in sys.modules or not (root := import_root(sys.modules[module])):
        raise ValueError(
            "an entry needs the method's source: define its class in a file of its own, and not in a notebook or in "
            "the running script. Then import it from there, and score it again"
        )
    return root.resolve()


def _imports(file: str, content: bytes) -> Iterator[str]:
    """Every name that may be a module which the file imports, also inside a function, and the packages above it."""
    try:
        nodes = list(ast.walk(ast.parse(content)))
    except SyntaxError as error:
        advice = ADVICE if file == MAIN_FILE else ""
        raise ValueError(f"{file} is no valid Python at {error.text!r}. {advice}") from error
    for node in nodes:
        if isinstance(node, ast.Import):
            names = [alias.name.split(".") for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = file.split("/")[: -node.level] if node.level else []
            module = node.module.split(".") if node.module else []
            names = [[*package, *module, alias.name] for alias in node.names]
        else:
            continue
        yield from (".".join(parts[: last + 1]) for parts in names for last in range(len(parts)))


def imported_libraries(source: Source) -> dict[str, str]:
    """The versions of the installed distributions that the files import."""
    python = {file: content for file, content in source.items() if file.endswith(".py")}
    packages = {package_of(name) for file, content in python.items() for name in _imports(file, content)}
    distributions = metadata.packages_distributions()
    names = {name for package in packages - set(OUR_PACKAGES) for name in distributions.get(package, ())}
    return {name: metadata.version(name) for name in sorted(names)}


@contextmanager
def in_a_copy_of(source: Source) -> Iterator[Path]:
    """Meanwhile, a copy of the files is the working folder, and their modules are imported from there."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory())).resolve()
        for file, content in source.items():
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).write_bytes(content)
        stack.enter_context(chdir(folder))
        for package in {file.partition("/")[0].removesuffix(".py") for file in source if file.endswith(".py")}:
            stack.enter_context(without_lab_modules(package))
        stack.callback(setattr, sys, "path", sys.path)
        sys.path = [str(folder), *sys.path]
        yield folder


def load_entry() -> Method:
    """Within `in_a_copy_of`. This runs the entry's code."""
    with seeded(0):  # as `mtil suite` makes a method
        return load_method(f"{MAIN_FILE}:method")[1]

"""What an editor shows of the public names: from the source alone, and in a live session."""

import importlib.resources
import inspect
import re

import jedi
import pytest

import fastboost

PUBLIC = {name: value for name in fastboost.__all__ if callable(value := getattr(fastboost, name))}
CLASSES = {name: value for name, value in PUBLIC.items() if inspect.isclass(value)}
ROOT = importlib.resources.files("fastboost").parent
PROJECT = jedi.Project(ROOT, added_sys_path=[ROOT / "kernels"])


def typed(text):
    return jedi.Script(
        f"import fastboost\nfastboost.{text}", project=PROJECT, environment=jedi.InterpreterEnvironment()
    )


@pytest.mark.parametrize("package", ["fastboost", "fastboost_kernels"])
def test_type_checkers_are_told_to_read_the_annotations(package):
    assert (importlib.resources.files(package) / "py.typed").is_file()


@pytest.mark.parametrize("name", PUBLIC)
def test_the_source_gives_the_signature_and_the_summary(name):
    [signature] = typed(f"{name}(").get_signatures()
    assert [one.name for one in signature.params] == list(inspect.signature(PUBLIC[name]).parameters)
    [definition] = typed(name).infer()
    assert definition.docstring(raw=True).split("\n")[0] == PUBLIC[name].__doc__.split("\n")[0]


@pytest.mark.parametrize("name", PUBLIC)
def test_every_parameter_is_described(name):
    described = ", ".join(re.findall(r"^([\w, *]+) : .+\n {4}\S", inspect.getdoc(PUBLIC[name]), re.MULTILINE))
    assert set(inspect.signature(PUBLIC[name]).parameters) <= set(re.findall(r"\w+", described))


@pytest.mark.parametrize("name", CLASSES)
def test_every_method_and_property_is_described(name):
    members = {key: getattr(CLASSES[name], key) for key in dir(CLASSES[name]) if key[0] != "_"}
    ours = [key for key, value in members.items() if callable(value) or isinstance(value, property)]
    assert [key for key in ours if not inspect.getdoc(members[key])] == []

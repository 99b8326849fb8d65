import dataclasses
import inspect
import pydoc
import re
import runpy
import shlex
from pathlib import Path

import pytest

from plasticnets import PAULA, SAPIN, cli
from plasticnets.experiments.options import STUDIES
from plasticnets.paula import settings as paula
from plasticnets.sapin import settings as sapin

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROMISED = {"series.md": {"accuracy": 0.8}, "images.md": {"accuracy": 0.9}, "sapin.md": {"mean_return": 400}}
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def text_of(page):
    return page.read_text(encoding="utf-8")


def code_of(page):
    return "\n".join(re.findall(r"```python\n(.*?)```", text_of(page), re.DOTALL))


@pytest.mark.parametrize("page", [page for page in PAGES if code_of(page)], ids=lambda page: page.name)
def test_the_code_of_a_page_runs_and_does_what_it_says(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if page.name == "neuromorphic.md":
        pytest.importorskip("nir")
    names = {"__name__": "page"}
    exec(compile(code_of(page), page.name, "exec"), names)
    for name, least in PROMISED.get(page.name, {}).items():
        assert names[name] > least
    if page.name == "images.md":
        assert names["name"] == str(int(names["test_labels"][0]))


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_an_example_learns(example, capsys):
    runpy.run_path(str(example))
    last_figure = float(re.findall(r"\d+", capsys.readouterr().out)[-1])
    assert last_figure >= {"heated_tank": 25, "own_loop": 500, "paula_in_sb3": 60, "time_series": 85}[example.stem]


def test_the_commands_shown_are_understood():
    shown = [
        command
        for page in PAGES
        for command in re.findall(r"(?:^|`)plasticnets ([a-z]+ [^`#\n]+)", text_of(page), re.M)
    ]
    options = [cli._parse(shlex.split(command)) for command in shown]
    assert {getattr(each, "name", None) for each in options} >= set(STUDIES)


@each_page
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", text_of(page))):
        path = page.parent / target if target else page
        assert path.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", text_of(path), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_names_every_setting():
    names = {
        field.name
        for preset in (*paula.PRESETS.values(), *sapin.PRESETS.values())
        for field in dataclasses.fields(preset)
    }
    assert not [name for name in names if f"`{name}`" not in text_of(ROOT / "docs/api.md")]


@pytest.mark.parametrize(("model", "presets"), [(PAULA, paula.PRESETS), (SAPIN, sapin.PRESETS)])
def test_help_shows_every_setting_with_its_type_default_and_meaning(model, presets):
    parameters, shown = inspect.signature(model).parameters, pydoc.plain(pydoc.render_doc(model))
    assert set(re.findall(r"^    (\w+): ", inspect.getdoc(model), re.M)) == set(parameters)
    for name, preset in presets.items():
        for setting, value in vars(preset).items():
            assert str(parameters[setting]) in shown and parameters[setting].annotation is not inspect.Parameter.empty
            assert value == parameters[setting].default or re.search(
                rf"{name}: .*{re.escape(f'{setting}={value!r}')}", shown
            )

import numpy as np
import pytest

from plasticnets.analysis.assemblies import find_assemblies
from plasticnets.analysis.attractors import find_landscapes
from plasticnets.analysis.stability import agreement, find_stability, rank_by_stability
from plasticnets.plots import classes, paula
from plasticnets.plots.rendering import png

NOISE = np.random.default_rng(0).normal(size=(300, 4000))
WAVE = np.sin(np.arange(4000) * 2 * np.pi / 37)


def test_planted_assemblies_are_found():
    labels, planted = np.arange(300) % 3 + 4, np.arange(30) // 10 + 4
    responses = np.column_stack([4 * (labels[:, None] == planted) + NOISE[:, :30], np.ones(300)])
    found = find_assemblies(responses, labels)
    assert found.groups == 3 and found.members[-1] == -1 and found.silhouette > 0.4
    assert np.array_equal(found.preferred[found.members[:-1]], planted)
    assert find_assemblies(NOISE[:, :30], labels).silhouette < 0.05
    assert find_assemblies(np.ones((300, 5)), labels).groups == 0


def test_landscapes_peak_where_the_classes_dwell():
    labels = np.arange(300) % 2
    potential, window = NOISE[:, :50] / 10 + labels[:, None], NOISE[:, 50:100] + 90 - 20 * labels[:, None]
    found = find_landscapes(potential, window, labels)
    for density, centre in zip(found.densities, [(0, 90), (1, 70)], strict=True):
        row, column = np.unravel_index(density.argmax(), density.shape)
        assert (found.potentials[column], found.windows[row]) == pytest.approx(centre, rel=0.02, abs=0.05)
    assert found.separation > 0.99 and find_landscapes(potential, window, np.arange(300) // 150).separation < 0.1


@pytest.mark.parametrize(
    ("series", "kind", "period"),
    [
        (90 + WAVE + NOISE[0] / 50, "limit cycle", 37),
        (90 + np.arange(4000) % 11, "limit cycle", 11),
        (90 + np.exp(-np.arange(4000) / 50), "fixed point", None),
        (90 + NOISE[0], "irregular", None),
        (WAVE + np.arange(4000) / 100, "drifting", None),
    ],
)
def test_known_dynamics(series, kind, period):
    found = find_stability(series)
    assert (found.kind, found.period) == (kind, period)


def test_ranking_by_stability():
    ranking = rank_by_stability({name: WAVE + size * NOISE[:2] for name, size in [("b", 0.5), ("c", 3), ("a", 0)]})
    assert list(ranking) == ["a", "b", "c"]
    assert agreement(ranking, {"c": 9, "b": 8, "a": 7}) == -1 and agreement(ranking, dict.fromkeys("abc", 1)) is None
    with pytest.raises(ValueError, match="NaN"):
        find_stability(WAVE * np.nan)


def test_class_names_are_drawn_as_text_and_counts_are_right():
    names, labels, guesses = [r"$\nope{$", "b"], np.array([0, 0, 1]), np.array([0, 1, 1])
    assert png(classes.confusion, labels, guesses, names).startswith(b"\x89PNG")
    assert classes.confusion(labels, guesses, names).images[0].get_array().tolist() == [[0.5, 0.5], [0, 1]]


@pytest.mark.parametrize(
    ("shape", "drawn"), [((5, 3, 2, 2), (8, 8, 3)), ((4, 2, 3, 3), (7, 7)), ((6, 9, 1, 1), (6, 9))]
)
def test_filters_of_any_shape_are_tiled(shape, drawn):
    assert paula.filters(np.ones(shape)).images[0].get_array().shape == drawn

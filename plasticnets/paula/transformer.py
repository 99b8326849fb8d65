"""PAULA for scikit-learn, in aeon's layout."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from plasticnets.paula.lengths import without_trailing_nan
from plasticnets.paula.module import PAULA


class PAULATransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """PAULA's features, (n, features) in float32, learned without labels.

    X is vectors (n, values), series (n, channels, time), a list of series (channels, time) of any lengths, or images
    (n, channels, height, width). A series that ends in NaN is shorter by that much. For one channel, pass X[:, None].

    Args:
        maps: The number of filters, or on series of neurons. None is `PAULA`'s default.
        inhibition: The multiple of the mean positive current that each neuron loses.
        ablations: Parts of the learning to switch off, as in `PAULA`.
        settings: Any other keywords for `PAULA`.
        random_state: Decides the first weights and the sample that is learned from.

    Example:
        make_pipeline(PAULATransformer(random_state=0), StandardScaler(), RidgeClassifierCV()).fit(X, y)
    """

    def __init__(
        self,
        maps: int | None = None,
        *,
        inhibition: float = 2.0,
        ablations: tuple[str, ...] = (),
        settings: dict[str, Any] | None = None,
        random_state: Any = None,
    ) -> None:
        self.maps, self.inhibition, self.ablations = maps, inhibition, ablations
        self.settings, self.random_state = settings, random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        inputs, shape = self._read(X, reset=True)
        whole = isinstance(self.random_state, int | np.integer)
        seed = int(self.random_state if whole else check_random_state(self.random_state).randint(2**31 - 1))
        settings: dict[str, Any] = {"maps": self.maps, "inhibition": self.inhibition, "ablations": self.ablations} | (
            self.settings or {}
        )
        self.extractor_, self.is_series_ = PAULA(shape, seed=seed, **settings).fit(inputs), isinstance(inputs, list)
        self._n_features_out = self.extractor_.out_features
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        inputs = self._read(X, reset=False)[0]
        if isinstance(inputs, list) != self.is_series_:
            raise ValueError(f"it was fitted on {'series' if self.is_series_ else 'data without time'}, unlike this X")
        return self.extractor_(inputs).numpy()

    def _read(self, X: Any, reset: bool) -> tuple[Any, tuple[int, ...]]:
        """X as PAULA takes it, and the shape of one input."""
        if not (isinstance(X, list | tuple) and X and np.ndim(X[0]) == 2):
            timed = getattr(X, "ndim", None) == 3
            X = validate_data(self, X, reset=reset, allow_nd=True, ensure_all_finite=not timed)
            if X.ndim != 3:
                return X, X.shape[1:]
        series = [without_trailing_nan(np.asarray(each).T) for each in X]
        if reset:
            self.n_features_in_ = series[0].shape[1]
        return series, series[0].shape[1:]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array, tags.transformer_tags.preserves_dtype = True, ["float32"]
        return tags

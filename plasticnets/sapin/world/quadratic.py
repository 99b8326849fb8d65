"""Quadratic forms of the scaled observation: what costs reward, where episodes end, and which relations always hold."""

import numpy as np

from plasticnets.compiled import kernel

_FULLY_QUADRATIC_SIZE = 12  # larger observations get no cross terms
MOST_INVARIANTS = 4
NEGLIGIBLE = 2e-3  # a share of the variance that is not worth fitting sines to


def ridge(inputs: np.ndarray, targets: np.ndarray, penalty: float) -> np.ndarray:
    """The last input is the constant, which goes all but unpenalised."""
    penalties = np.append(np.full(inputs.shape[1] - 1, penalty), 1e-6)
    return np.linalg.solve(inputs.T @ inputs + np.diag(penalties), inputs.T @ targets)


def _products(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Products of pairs of columns, of which the last is 1, and the two columns of each."""
    size = rows.shape[1]
    first, second = np.triu_indices(size)
    wanted = (first == second) | (second == size - 1) | (size - 1 <= _FULLY_QUADRATIC_SIZE)
    varying = np.asarray(rows.any(axis=0))
    wanted &= varying[first] & varying[second]
    first, second = first[wanted], second[wanted]
    return rows[:, first] * rows[:, second], first, second


def _form(weights: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    form = np.zeros((first[-1] + 1,) * 2)
    form[first, second] = weights / 2
    return form + form.T


def explain_rewards(rows: np.ndarray, rewards: np.ndarray) -> tuple[np.ndarray, bool, np.ndarray]:
    """Rewards are often minus a squared distance, or minus a distance, which sines learn only where they have data.

    Returns such a form or an empty one, whether its root is meant, and what is left of the rewards.
    """
    found = np.zeros((0, 0)), False, rewards
    if rows.shape[1] - 1 > _FULLY_QUADRATIC_SIZE or len(rows) < rows.shape[1] ** 2 or not np.ptp(rewards):
        return found
    features, first, second = _products(rows)
    least = 0.1 * np.abs(rewards - rows @ ridge(rows, rewards, 1e-6)).mean()
    for is_distance in (False, True):
        weights = ridge(features, np.square(rewards) if is_distance else -rewards, 1e-4)
        left = rewards + (np.sqrt(np.maximum(features @ weights, 0)) if is_distance else features @ weights)
        if np.abs(left).mean() < least:
            least, matters = np.abs(left).mean(), left.var() > NEGLIGIBLE * rewards.var()
            found = _form(weights, first, second), is_distance, left * matters
    return found


def separate(rows: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """A form that is positive on the `positive` rows: least squares, repeated on the rows within the margin."""
    features, first, second = _products(rows)
    emphasis = np.where(positive, 2.0, 1.0)
    features, sides = features * emphasis[:, None], np.where(positive, emphasis, -emphasis)
    weights, close = np.zeros(len(first)), np.ones(len(rows), bool)
    weights[-1] = sides[0]
    for _ in range(25 if np.ptp(sides) else 0):
        weights = ridge(features[close], sides[close], 0.03)
        previous, close = close, (features @ weights) * sides < np.square(sides)
        if (close == previous).all() or not close.any():
            break
    return _form(weights, first, second)


def invariants(rows: np.ndarray) -> np.ndarray:
    """The forms that are zero on every row, such as cos² + sin² − 1, if a few stand out from all others."""
    features, first, second = _products(rows)
    count = 0
    if len(rows) > 3 * len(first) > 3:
        residuals, axes = np.linalg.eigh(features.T @ features / len(rows))
        residuals = np.maximum(residuals[: MOST_INVARIANTS + 1], 1e-10)
        gaps = np.where(residuals[:-1] < 1e-3, residuals[1:] / residuals[:-1], 0)
        count = int(gaps.argmax()) + 1 if gaps.max() > 100 else 0
    forms = [_form(axes[:, index], first, second) for index in range(count)]
    return np.reshape(forms, (count, rows.shape[1], rows.shape[1]))


@kernel(fastmath=True)
def evaluate(form: np.ndarray, scaled: np.ndarray, slope: np.ndarray) -> float:
    """The form's value at (scaled, 1), for as many values as `slope` has. That gets half its slope there."""
    size = len(slope)
    value = form[size, size]
    for first in range(size):
        row = form[first, size]
        for second in range(size):
            row += form[first, second] * scaled[second]
        slope[first] = row
        value += (row + form[first, size]) * scaled[first]
    return value


@kernel(fastmath=True)
def project(forms: np.ndarray, scaled: np.ndarray, slopes: np.ndarray) -> None:
    """Move towards a common zero of the forms: a Newton step for each, at right angles to the earlier ones."""
    size = slopes.shape[1]
    for index in range(len(forms)):
        value, norm = evaluate(forms[index], scaled, slopes[index]), 1e-9
        for earlier in range(index):
            overlap = 0.0
            for axis in range(size):
                overlap += slopes[index, axis] * slopes[earlier, axis]
            for axis in range(size):
                slopes[index, axis] -= overlap * slopes[earlier, axis]
        for axis in range(size):
            norm += slopes[index, axis] ** 2
        for axis in range(size):
            slopes[index, axis] /= np.sqrt(norm)
            scaled[axis] -= min(max(value / (2 * np.sqrt(norm)), -0.5), 0.5) * slopes[index, axis]

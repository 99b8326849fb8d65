"""Cell assemblies: groups of neurons whose responses rise and fall together."""

from typing import Any, NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

from plasticnets import checks


class Assemblies(NamedTuple):
    members: np.ndarray  # (neurons,): each one's assembly, or -1 where its response never varies
    groups: int
    silhouette: float  # from -1 to 1; near 0, the groups are arbitrary cuts through a continuum
    tuning: np.ndarray  # (neurons, classes): mean response to each class, in standard deviations
    preferred: np.ndarray  # (groups,): the label to which each assembly responds most


def find_assemblies(responses: Any, labels: Any, most: int = 10, seed: int = 0) -> Assemblies:
    """Cluster `responses`, (samples, neurons), into the number of groups with the best silhouette.

    The labels only describe the groups afterwards.
    """
    responses = checks.array("responses", responses, (None, None))
    labels = checks.array("labels", labels, (len(responses),), np.int64)
    classes, varies = np.unique(labels), np.ptp(responses, axis=0) > 0
    standard = (responses - responses.mean(axis=0)) / np.where(varies, responses.std(axis=0), 1)
    tuning = np.stack([standard[labels == label].mean(axis=0) for label in classes], axis=1)
    members, points = np.full(len(varies), -1), standard.T[varies]
    counts = range(2, min(checks.integer("most", most, 2), len(np.unique(points, axis=0)), len(points) - 1) + 1)
    if not counts:
        return Assemblies(members, 0, 0.0, tuning, classes[:0])
    groupings = [KMeans(count, n_init=4, random_state=seed).fit_predict(points) for count in counts]
    scores = [silhouette_score(points, grouping) for grouping in groupings]
    best = int(np.argmax(scores))
    members[varies] = groupings[best]
    preferred = classes[[tuning[members == group].mean(axis=0).argmax() for group in range(counts[best])]]
    return Assemblies(members, counts[best], float(scores[best]), tuning, preferred)

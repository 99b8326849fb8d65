"""The papers' experiments, by name."""

from plasticnets import checks
from plasticnets.experiments.declaration import Experiment
from plasticnets.experiments.options import STUDIES, Study
from plasticnets.experiments.studies import paula, sapin


def declare(options: Study) -> list[Experiment]:
    checks.one_of("study", options.name, STUDIES)
    name = str(options.name)
    model, _, topic = name.partition("-")
    conditions, seeds, measures = getattr({"sapin": sapin, "paula": paula}[model], topic.replace("-", "_"))(options)
    title = STUDIES[name] + (" A quick run, too small to answer that." if options.quick else "")
    return [Experiment(name, title, conditions, range(options.seeds or seeds), measures)]

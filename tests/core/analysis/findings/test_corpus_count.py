from pathlib import Path

from tests.core.analysis.findings import test_corpus, test_corpus_components, test_corpus_slurm
from tests.support.scenarios import Case


def test_the_docs_count_the_cases_that_are_staged():
    modules = test_corpus, test_corpus_components, test_corpus_slurm
    stages = [value for module in modules for value in vars(module).values() if type(value) is tuple]
    cases = [case for stage in stages for case in stage if isinstance(case, Case)]
    bad = [case for case in cases if case.finds]
    page = " ".join((Path(__file__).parents[4] / "docs/findings.md").read_text().split())

    assert f"{len(bad)} incidents and {len(cases) - len(bad)} healthy look-alikes" in page
    assert f"{sum(case.cold for case in bad)} of them with no history" in page

import pytest

from lymph_tf.cohort.cases import read_labelled
from lymph_tf.cohort.layout import Layout


class Lab:
    """A folder of empty files: reading a cohort looks at names, and opens no slide."""

    def __init__(self, root):
        self.root = root

    def files(self, *names):
        for name in names:
            (self.root / name).parent.mkdir(parents=True, exist_ok=True)
            (self.root / name).touch()

    def write(self, name, text):
        self.files(name)
        (self.root / name).write_bytes(text.encode())
        return self.root / name

    def read(self, sheet, **options):
        self.problems = []
        self.cohort = read_labelled(sheet, Layout(**options), self.problems)
        return self.cohort

    def names(self, cohort=None):
        cases = (cohort or self.cohort).cases
        return {case.id: [source.path.name for source in case.sources] for case in cases}

    def told(self, words, cohort=None):
        notices = (cohort or self.cohort).notices
        return [name for notice in notices if words in notice.text for name in notice.names]


@pytest.fixture
def lab(tmp_path):
    return Lab(tmp_path)

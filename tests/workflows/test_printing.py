import pytest

from lymph_tf.cli import printing
from lymph_tf.workflows.results import Results


@pytest.mark.parametrize(
    ("row", "printed"),
    [
        ("a,called,FL,FL,", ["case_id status prediction reason", "a called FL"]),
        ("a,review,,FL,why", ["case_id status prediction leading reason", "a review FL why"]),
    ],
)
def test_the_terminal_shows_the_leading_class_if_a_case_is_not_called(
    tmp_path, capsys, row, printed
):
    (tmp_path / "cases.csv").write_text(f"case_id,status,prediction,leading,reason\n{row}\n")
    printing.cases(Results(tmp_path, tmp_path / "index.html"))
    assert [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()[:2]] == printed

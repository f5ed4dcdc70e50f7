"""Text in a CSV file stays text."""

from lymph_tf.report.tables import read_csv, write_csv


def test_formulas_are_guarded_and_a_lone_sign_is_not(tmp_path):
    labels = ["+", "-", "+1+A1", "=A1", "'+"]
    write_csv(path := tmp_path / "a.csv", [{"label": label} for label in labels])
    assert path.read_text().split() == ["label", "+", "-", "'+1+A1", "'=A1", "''+"]
    assert read_csv(path)["label"].tolist() == labels

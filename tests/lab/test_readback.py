import json


def test_a_tree_that_differs_from_what_was_asked_is_noticed(on_lab_machine):
    complaints = json.loads(on_lab_machine("readback.py"))
    assert list(complaints) == ["rate", "threshold", "missing", "filter"]
    assert "min 5000, not 6000" in complaints["threshold"]

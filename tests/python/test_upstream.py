import onnxsat


def test_export_tells_of_each_rule(tmp_path):
    result = onnxsat.export(["square", "merge_matmuls"], tmp_path)
    assert [(rule.name, rule.status) for rule in result.rules] == [
        ("square", "exported"),
        ("merge_matmuls", "refused"),
    ]
    assert not result
    assert (tmp_path / "square_test.py").is_file()


def test_export_takes_fast_math(tmp_path):
    assert not onnxsat.export("multiply_by_zero", tmp_path)
    assert onnxsat.export("multiply_by_zero", tmp_path, fast_math=True)


def test_audit_takes_a_command_as_words(tmp_path):
    script = 'cp "$0" "$1" # it\'s a copy'
    result = onnxsat.audit(["sh", "-c", script, "{in}", "{out}"], tmp_path, only="square", count=3)
    assert result
    assert result.models == 3


def test_audit_gives_its_findings(tmp_path):
    script = 'test ! -e "$2" && touch "$2" && cp "$0" "$1"'
    command = ["sh", "-c", script, "{in}", "{out}", tmp_path / "began"]
    result = onnxsat.audit(command, tmp_path, only=["square"], count=1)
    assert not result
    assert [(found.kind, found.before.is_file()) for found in result.findings] == [("crash", True)]

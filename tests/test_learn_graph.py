import re
import sys

import learn_graph


def test_the_main_job_learns_a_graph(tmp_path, monkeypatch, capsys):
    picture = tmp_path / "embeddings.png"
    monkeypatch.setattr(sys, "argv", ["learn_graph.py", "--picture", str(picture)])
    learn_graph.main()
    before, after = map(float, re.findall(r"(?:before|after): (\S+)", capsys.readouterr().out))
    assert before < 0.7 and after >= 0.8
    assert picture.read_bytes().startswith(b"\x89PNG")

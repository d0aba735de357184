import pytest

from volseg import VolsegError
from volseg.workspace import memory


@pytest.mark.parametrize(
    ("membership", "root", "limit", "unlimited", "key"),
    [
        ("0::/job/step", "", "memory.max", "max", "anon 1200"),
        ("0::/job/step", "", "memory.high", "max", "anon 200\nshmem 1000"),
        (
            "5:cpu:/\n4:memory:/job/step",
            "memory",
            "memory.limit_in_bytes",
            str(2**63),
            "total_rss 1100\ntotal_shmem 100",
        ),
    ],
)
def test_the_limit_of_an_enclosing_control_group_counts(tmp_path, monkeypatch, membership, root, limit, unlimited, key):
    for folder, most in (("job", "5000"), ("job/step", unlimited)):
        (group := tmp_path / root / folder).mkdir(parents=True)
        (group / limit).write_text(f"{most}\n")
        (group / "memory.stat").write_text(f"{key}\nfile 3000\n")
    (tmp_path / "cgroup").write_text(membership)
    monkeypatch.setattr(memory, "CGROUPS", tmp_path)
    monkeypatch.setattr(memory, "MEMBERSHIP", tmp_path / "cgroup")
    assert memory.available_memory() == 3800


def test_the_user_may_set_a_limit(monkeypatch):
    monkeypatch.setenv("VOLSEG_MEMORY", "1.5")
    assert memory.available_memory() < 1.5e9
    with pytest.raises(VolsegError, match=r"^this needs 2.0 GB of memory, and .* GB is free; do that$"):
        memory.require(2e9, "this", "do that")
    monkeypatch.setenv("VOLSEG_MEMORY", "plenty")
    with pytest.raises(VolsegError, match="number of gigabytes"):
        memory.available_memory()

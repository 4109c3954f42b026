import os
from itertools import product

from cockpit.system.symlinks import resolve


def test_a_path_leads_where_the_kernel_takes_it(tmp_path):
    (tmp_path / "a/b").mkdir(parents=True)
    for name, text in {"deep": "a/b", "a/up": "..", "a/b/far": f"{tmp_path}/deep/../up/"}.items():
        (tmp_path / name).symlink_to(text)
    for names in product(("a", "deep", "up", "far", "..", ".", "missing"), repeat=3):
        path = "/".join((str(tmp_path), *names))
        assert resolve(path).real == os.path.realpath(path)


def test_each_link_is_told_and_a_loop_ends():
    links = {"/a": "b", "/b/c": "/d", "/loop": "loop"}
    assert resolve("/a/c/e", links.get) == ("/d/e", {"/a": "b", "/b/c": "/d"}, ["/a/c/e", "/b/c/e"])
    assert resolve("/a/c", links.get, last=False).real == "/b/c"
    assert resolve("/loop/x", links.get).real == "/loop/x"

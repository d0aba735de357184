"""Levels, seeds and corrections. The three beads lie at x = 16, 39 and 58, and y = z = 20."""

from types import SimpleNamespace

import numpy as np
import pytest

import volseg
from volseg import Seed, Seeds, VolsegError
from volseg.evidence import Material, Prior
from volseg.separate.graph import COLUMNS, DEPTH, INTENSITY, MASS, PHASE, VOXELS, Graph
from volseg.separate.hierarchy import arrange
from volseg.separate.scope import Scope


def seeds(*named):
    return Seeds(tuple(Seed(name, (x, 20, 20)) for name, x in named))


def along(result, *xs):
    return result.labels[20, 20, list(xs)].tolist()


def test_the_largest_structure_is_first(beads):
    assert along(beads, 0, 16, 39, 58) == [0, 1, 2, 3]
    assert [s.voxels for s in beads.structures] == np.bincount(beads.labels.ravel())[1:].tolist()


def test_a_count_is_reached_or_the_nearest_is_named(beads):
    assert [len(beads.at(structures=n)) for n in (1, 2, 3)] == [1, 2, 3]
    assert not beads.at(structures=2).notes
    assert "No level gives 500 structures" in beads.at(structures=500).notes[0]


def test_survival_is_how_far_the_level_can_move(beads):
    shortest = min(s.survival for s in beads.structures)
    assert len(beads.at(level=0.99 * shortest)) == len(beads.at(level=-0.99 * shortest)) == 3
    assert {len(beads.at(level=1.01 * shortest)), len(beads.at(level=-1.01 * shortest))} != {3}
    assert beads.surviving[0] < 0 < beads.surviving[1]


def test_one_name_joins_and_the_rest_is_still_separated(beads):
    result = beads.with_seeds(seeds(("ends", 16), ("ends", 58)))
    assert along(result, 16, 39, 58) == [1, 2, 1]
    assert [s.name for s in result.structures] == ["ends", "structure 2"]


def test_different_names_stay_apart_at_every_level(beads):
    result = beads.with_seeds(seeds(("a", 16), ("b", 58))).at(level=50)
    assert len(result) == 2
    assert len(set(along(result, 16, 58))) == 2


def test_two_names_in_one_basin_divide_it(beads):
    result = beads.with_seeds(seeds(("left", 10), ("right", 22)))
    assert [result.structures[k - 1].name for k in along(result, 14, 18)] == ["left", "right"]
    assert np.array_equal(result.labels > 0, beads.labels > 0)
    assert [s.voxels for s in result.structures] == np.bincount(result.labels.ravel())[1:].tolist()


def test_background_removes(beads):
    result = beads.with_seeds(seeds(("background", 39), ("background", 0)))
    assert along(result, 16, 39, 58) == [1, 0, 2]


def test_a_seed_claims_what_the_default_left_out(scanned, ball):
    shape = (40,) * 3
    pore = ball(shape, (20, 20, 14), 6)
    result = volseg.segment(scanned(200.0 * ~(pore | ball(shape, (20, 20, 31), 5))))
    claimed = result.with_seeds(seeds(("pore", 14)))
    assert (len(result), len(claimed)) == (1, 2)
    assert claimed.structures[1].name == "pore"
    assert claimed.structures[1].voxels == pytest.approx(pore.sum(), rel=0.12)


def test_a_seed_keeps_a_structure_below_the_smallest_size(three_beads):
    assert len(volseg.segment(three_beads, smallest=4000)) == 2
    assert len(volseg.segment(three_beads, smallest=4000, seeds=seeds(("small", 58)))) == 3


def test_a_stroke_that_overshoots_takes_only_its_own_voxels(beads):
    result = beads.with_seeds(seeds(*(("stroke", x) for x in range(16))))
    assert len(result) == 3
    assert 0 < result.structures[0].voxels - beads.structures[0].voxels <= 4


def test_corrections_replay_from_their_file(beads, three_beads, tmp_path):
    corrected = beads.at(structures=2).split((10, 20, 20), (22, 20, 20))
    corrected = corrected.remove(len(corrected)).rename(1, "=big").merge(1, 2)
    assert corrected.structures[0].name == "=big"
    assert corrected.level != 0
    corrected.seeds.save(tmp_path / "seeds.json")
    replayed = volseg.segment(three_beads, seeds=tmp_path / "seeds.json")
    assert np.array_equal(replayed.labels, corrected.labels)
    assert len(beads) == 3


def test_names_mean_in_memory_what_they_mean_in_a_file(beads):
    result = beads.with_seeds(seeds(("a", 16), ("a ", 39), ("Background", 58)))
    assert [structure.name for structure in result.structures] == ["a"]


def test_structures_may_be_given_as_a_list(beads):
    assert len(beads.merge(beads.select("1-2"))) == 2


def test_a_replay_with_another_voxel_size_is_refused(beads, three_beads, tmp_path):
    volseg.segment(three_beads, spacing=0.01).merge(1, 2).seeds.save(tmp_path / "seeds.json")
    with pytest.raises(VolsegError, match=r"give --spacing 0\.01,0\.01,0\.01"):
        beads.with_seeds(tmp_path / "seeds.json")


def test_a_split_undoes_a_merge(beads):
    again = beads.merge(1, 2).split((16, 20, 20), (39, 20, 20))
    assert np.array_equal(again.labels, beads.labels)


@pytest.mark.parametrize(
    "correct, message",
    [
        (lambda beads: beads.with_seeds(seeds(("far", 720))), r"'far' at \(720, 20, 20\) lies outside"),
        (lambda beads: beads.with_seeds(seeds(("a", 16), ("b", 16.2))), r"'a' at .* and 'b' at .* same voxel"),
        (lambda beads: beads.split((16, 20, 20), (58, 20, 20)), "two points in one structure"),
        (lambda beads: beads.rename(1, "a").rename(2, "a"), "another structure is called 'a'"),
        (lambda beads: beads.rename(1, "a").rename(2, "a "), "another structure is called 'a'"),
        (lambda beads: beads.rename(3, "a").merge(1, 2, name="a"), "another structure is called 'a'"),
        (lambda beads: beads.split((10, 20, 20), (22, 20, 20), ("a", "a")), "two names"),
        (lambda beads: beads.rename(1, "Background"), "kept for what is removed"),
        (lambda beads: beads.rename(1, " "), "cannot be empty"),
        (lambda beads: beads.rename("1-2", "a"), "one structure is renamed at a time"),
        (lambda beads: beads.remove(9), "no structure '9'"),
        (lambda beads: beads.at(structures=2, level=1), "not both"),
    ],
)
def test_a_correction_that_cannot_be_made_is_named(beads, correct, message):
    with pytest.raises(VolsegError, match=message):
        correct(beads)


def test_a_seed_on_the_surface_of_another_structure_takes_only_that_surface(scanned, ball):
    shape = (40, 40, 100)
    dumbbell = ball(shape, (20, 20, 14), 11) | ball(shape, (20, 20, 44), 11)
    dumbbell[14:27, 14:27, 14:44] = True
    dumbbell[19:22, 19:22, 54:64] = True  # a thin spur, towards the other structure
    result = volseg.segment(scanned(200.0 * (dumbbell | ball(shape, (20, 20, 80), 10))))
    seeded = result.with_seeds(seeds(("dumbbell", 14), ("ball", 80), ("ball", 62)))
    assert along(seeded, 14, 44, 62, 80) == [1, 1, 2, 2]


def test_a_scrap_between_two_names_does_not_join_them_at_a_coarser_level():
    def basin(voxels, x):
        sums = np.zeros(COLUMNS)
        sums[[MASS, VOXELS, PHASE, DEPTH, INTENSITY]] = np.array([1, 1, 2, 3, 100]) * voxels
        sums[[3, 6]] = x * voxels, (x * x + 9) * voxels
        return sums

    # The small basin lies mostly against the first, but is more alike to the second.
    sums = np.array([np.zeros(COLUMNS), basin(9000, 0), basin(90, 10), basin(9000, 20)])
    graph = Graph(
        sums, np.zeros((4, 6)), np.array([[1, 2], [2, 3]]), np.array([[0.3, 0, 50, 0, 0], [1.0, 0, 10, 0, 0]])
    )
    materials, volume = [Material("air", 0), Material("solid", 100)], SimpleNamespace(grid=volseg.Grid((9, 9, 9)))
    scope = Scope(SimpleNamespace(volume=volume, materials=materials, prior=Prior(splinter=0.05)), (1,))
    tree = arrange(graph, scope, 30, np.array([-1, 1, -1, 2]), np.ones(4)).tree
    _, first, scrap, second = tree.cut(len(tree.heights))
    assert first == scrap != second


@pytest.mark.parametrize("radius", [0, 2.5, 4])
def test_a_split_between_a_speck_and_its_bone_takes_the_speck(radius, scanned, ball):
    shape = (44, 44, 120)
    bone = ball(shape, (22, 22, 24), 18) | ball(shape, (22, 22, 90), 18)
    bone[14:31, 14:31, 24:90] = True
    speck = ball(shape, (22, 22, 107 + radius), radius)
    speck[21:24, 21:24, 105 : 114 - 6 * bool(radius)] = True  # with no radius, a spur
    result = volseg.segment(scanned(200.0 * (bone | speck))).at(structures=1)
    for far in (24, 90):
        parted = result.split((far, 22, 22), (107 + radius if radius else 112, 22, 22))
        assert parted.structures[1].voxels < 2 * speck.sum() + 50


def test_a_split_within_one_basin_follows_the_image(scanned):
    wedge = np.zeros((30, 30, 60))
    wedge[4:26, 4:26, 4:26] = wedge[13:17, 13:17, 26:56] = 200
    result = volseg.segment(scanned(wedge))
    labels = result.split((6, 15, 15), (30, 15, 15)).labels
    assert (labels[5:25, 5:25, 5:22] == 1).all()  # though much of the cube is nearer to the second seed
    assert labels[15, 15, 50] == 2


def test_no_two_structures_have_one_name(beads):
    with pytest.raises(VolsegError, match="another structure is called 'structure 2'"):
        beads.rename(1, "structure 2")
    assert len({s.name for s in beads.with_seeds(seeds(("structure 2", 16))).structures}) == 3


@pytest.mark.parametrize("seed", range(3))
def test_naming_whole_structures_joins_nothing_anew_changes_no_other_and_replays(seed, monkeypatch):
    rng, plain = np.random.default_rng(seed), volseg.segment("sample:grains")
    result = plain.split(*plain.grid.to_points(np.argwhere(plain.labels == 1)[[0, -1]])) if seed else plain
    with monkeypatch.context() as patch:
        patch.setattr("volseg.separate.cuts.arrange", None)
        for _ in range(3):
            free = [s.label for s in result.structures if s.name.startswith("structure")]
            a, b, c, d = rng.choice(free, 4, replace=False).tolist()
            before, place = result.labels, {k: tuple(np.argwhere(result.labels == k)[0]) for k in (c, d)}
            result = result.merge(a, b)
            result = result.remove(int(result.labels[place[c]]))
            result = result.rename(int(result.labels[place[d]]), f"grain {len(result)}")
            expected = np.where(before == b, a, before) * (before != c)
            assert np.array_equal(expected > 0, result.labels > 0)
            assert (
                len(np.unique(expected * np.int64(1000) + result.labels)) == len(np.unique(expected)) == len(result) + 1
            )
    assert np.array_equal(plain.with_seeds(result.seeds).labels, result.labels)
    assert {s.name for s in result.at(level=50).structures} >= set(result.seeds.names) - {"background"}


@pytest.mark.parametrize(("sample", "material"), [("grains", None), ("foam", "dark")])
def test_a_split_among_many_joins_only_its_own_basins_anew_and_changes_no_other(sample, material, monkeypatch):
    plain, sizes, arrange = volseg.segment(f"sample:{sample}", material=material), [], volseg.separate.cuts.arrange
    monkeypatch.setattr("volseg.separate.cuts.arrange", lambda g, *more: sizes.append(len(g.sums)) or arrange(g, *more))
    for label in np.random.default_rng(0).integers(1, len(plain), 4):
        voxels, others = np.argwhere(plain.labels == label), plain.labels != label
        parts = plain.split(*plain.grid.to_points(voxels[[len(voxels) // 6, -len(voxels) // 6]]))
        for level in (0, 2):
            assert len(parts.at(level=level)) == len(plain.at(level=level)) + 1
        assert np.array_equal(parts.labels > 0, plain.labels > 0)
        assert len(np.unique(plain.labels[others] * np.int64(1000) + parts.labels[others])) == len(plain)
    assert max(sizes) < len(plain._cuts.separation.graph.sums) / 10

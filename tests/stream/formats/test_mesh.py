import numpy as np
import pytest
import trimesh

from depthmark.calibration import InputError
from depthmark.stream.formats.mesh import read_mesh
from tests.stream.formats import samples
from tests.stream.formats.samples import save

FILES = samples.mesh_files()
BALL = trimesh.creation.icosphere(1, 100)
AS_SAVED = FILES | {
    "windows.OBJ": b"\xef\xbb\xbf" + FILES["a.obj"].partition(b"\n")[2].replace(b"\n", b"\r\n"),
    "tabs.obj": b"# Zo\xeb\nmtllib gone.mtl\n" + FILES["a.obj"].replace(b" ", b"\t"),
    "windows.ply": b"\xef\xbb\xbf" + FILES["ascii.ply"].replace(b"\n", b"\r\n\r\n"),
    "comment.ply": FILES["binary.ply"].replace(b"comment", b"comment Zo\xeb", 1),
    "trailing.ply": FILES["binary.ply"] + b"\r\n",
    "windows.off": b"\xef\xbb\xbf# Zo\xeb\r\n" + FILES["a.off"].replace(b"\n", b"\r\n\r\n"),
    "windows.gltf": b"\xef\xbb\xbf" + FILES["a.gltf"],
    "named solid.stl": b"solid" + FILES["binary.stl"][5:] + b"\n",
    "windows.stl": FILES["ascii.stl"].upper().replace(b"\n", b"\r\n"),
}


@pytest.mark.parametrize("name", AS_SAVED)
def test_every_file_gives_the_same_triangles(tmp_path, name):
    vertices, triangles = read_mesh(save(tmp_path / name, AS_SAVED[name]))
    np.testing.assert_allclose(vertices[triangles], BALL.triangles, atol=1e-4)


def test_quads_textures_and_several_objects_are_one_surface_in_the_files_order(tmp_path):
    text = "v 0 0 0\nv 1 0 0\nv 1 1 0\nv 0 1 0\nv 0 0 4\nvt 0 0\n"
    text += "o a\nusemtl skin\nf 1/1 2/1 3/1 4/1\no b\nusemtl eye\nf 1/1 2/1 5/1\n"
    vertices, triangles = read_mesh(save(tmp_path / "a.obj", text + "v 9 9 9 # unused\n"))
    assert trimesh.Trimesh(vertices, triangles).area == pytest.approx(3)
    assert vertices.sum(axis=1).tolist() == [0, 1, 2, 1, 4, 27]


@pytest.mark.parametrize("order", "<>")
def test_a_binary_ply_may_mix_its_polygons(tmp_path, order):
    corners = [(0, 0, 0), (1, 0, 0), (1, 1, 0), (0, 1, 0), (0.5, 2, 0), (0, 0, 4)]
    polygons = [(0, 1, 2, 3), (0, 1, 5), (0, 1, 2, 4, 3)]
    vertices, triangles = read_mesh(
        save(tmp_path / "a.ply", samples.mixed_ply(corners, polygons, order))
    )
    assert vertices.tolist() == np.array(corners).tolist()
    assert trimesh.Trimesh(vertices, triangles).area == pytest.approx(1 + 2 + 1.5)


def test_a_gltf_mesh_is_where_its_scene_puts_it(tmp_path):
    placed = trimesh.transformations.compose_matrix(
        [0.01] * 3, angles=(1, 0, 0), translate=(0, 2, 0)
    )
    scene = trimesh.Scene()
    scene.add_geometry(BALL, transform=placed)
    vertices, _ = read_mesh(save(tmp_path / "a.glb", scene.export(file_type="glb")))
    np.testing.assert_allclose(vertices, trimesh.transform_points(BALL.vertices, placed), atol=1e-5)


def test_a_gltf_scene_takes_its_numbers_from_files_beside_it_and_no_others(tmp_path):
    for name, data in samples.mesh_of_gltf(merge_buffers=True).items():
        save(tmp_path / name.replace("_", " "), data.replace(b"gltf_buffer", b"gltf%20buffer"))
    assert len(read_mesh(tmp_path / "model.gltf")[1]) == 80
    outside = (tmp_path / "model.gltf").read_text().replace("gltf%20", "../gltf%20")
    with pytest.raises(InputError, match="not beside it"):
        read_mesh(save(tmp_path / "inner" / "a.gltf", outside))


@pytest.mark.parametrize("name", sorted(FILES.keys() - {"a.obj"}))
def test_a_mesh_cut_short_is_refused(tmp_path, name):
    with pytest.raises(InputError, match="cut short"):
        read_mesh(save(tmp_path / name, FILES[name][:-200]))

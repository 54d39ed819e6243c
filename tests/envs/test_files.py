"""Stored files come back whole, and damaged or foreign ones are refused by name."""

import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import Box
from hypothesis import given, settings
from hypothesis import strategies as st

import mtil_envs
from mtil_envs import storage
from mtil_envs.data import demos
from mtil_envs.experts.manifest import SHIPPED
from mtil_envs.sim.pixels import pixel_space_of


@pytest.fixture
def folder(tmp_path):
    target = tmp_path / "CheetahRun-v0"
    target.mkdir()
    for name in ("manifest.json", "0.npz", "1.npz"):
        shutil.copyfile(SHIPPED / "CheetahRun-v0" / name, target / name)
    return target


def load(folder):
    return mtil_envs.load_expert("CheetahRun", 0, folder=folder.parent)


def edit(path, drop=(), **changes):
    with np.load(path) as file:
        arrays = {name: array for name, array in file.items() if name not in drop}
    np.savez(path, **arrays | changes)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.mark.parametrize("name", ["CheetahRun", "CheetahRunDiscrete"])
def test_demonstrations_and_policies_come_back_whole(name, tmp_path):
    data = mtil_envs.demonstrations(name, 1, 1200)
    data.save(tmp_path / "data.npz")
    np.testing.assert_equal(vars(mtil_envs.load_demonstrations(tmp_path / "data.npz")), vars(data))
    mtil_envs.load_expert(name, 1).save(tmp_path / "policy.npz")
    np.testing.assert_array_equal(mtil_envs.load_policy(tmp_path / "policy.npz")(data.observations), data.actions)


def test_a_users_folder_loads_like_the_package_also_after_a_windows_editor(folder):
    manifest = folder / "manifest.json"
    manifest.write_text(manifest.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert load(folder).expert_return == mtil_envs.load_expert("CheetahRun", 0).expert_return


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:5000]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: np.savez(path, weights=[1]), "is not an mtil policy file"),
        (lambda path: shutil.copyfile(path.with_stem("1"), path), "checksum differs"),
        (lambda path: edit(path, b1=np.zeros(64, np.float32)), "checksum differs"),
        (lambda path: edit(path, drop=["obs_mean", "obs_std", "obs_clip"]), "no array 'obs_mean'"),
        (lambda path: edit(path, format_version=3), "has format version 3"),
        (lambda path: edit(path, drop=["env_id"]), "no expert"),
        (lambda path: shutil.copyfile(SHIPPED / "CheetahRunDiscrete-v0/0.npz", path), "for mtil/CheetahRunDiscrete-v0"),
    ],
)
def test_a_damaged_or_foreign_expert_is_refused(folder, damage, cause):
    damage(folder / "0.npz")
    with pytest.raises(ValueError, match=rf"0\.npz .*{cause}"):
        load(folder)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"env_id": "mtil/WalkerWalk-v0"}, ".* lists experts for mtil/WalkerWalk-v0"),
        ({"format_version": 2}, "has format version 2"),
        ({"experts": {"0": {}}}, "is damaged"),
        ({"experts": None}, "is damaged"),
    ],
)
def test_a_damaged_or_foreign_manifest_is_refused(folder, change, cause):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ValueError, match=rf"manifest\.json {cause}"):
        load(folder)


def test_a_pickle_is_never_run(tmp_path):
    trap = Trap(tmp_path / "sprung")
    (tmp_path / "bare.npz").write_bytes(pickle.dumps(trap))
    np.savez(tmp_path / "inside.npz", w1=np.array(trap))
    for name, cause in (("bare.npz", "is a pickle"), ("inside.npz", "not an mtil policy file")):
        with pytest.raises(ValueError, match=cause):
            mtil_envs.load_policy(tmp_path / name)
    assert not trap.path.exists()


def test_a_file_past_the_limit_is_refused_before_it_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2**20)
    with zipfile.ZipFile(tmp_path / "big.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("observations.npy", bytes(2**20 + 1))
    with pytest.raises(ValueError, match="more than 1 MiB"):
        mtil_envs.load_policy(tmp_path / "big.npz")


def test_pixel_demonstrations_that_were_written_can_be_read(tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(256, size=(50, 8, 8, 3), dtype=np.uint8)
    seen, actions = {"agent_pos": np.zeros((50, 1), np.float32), "pixels": images}, np.zeros((50, 1), np.float32)
    spaces = pixel_space_of((1,), (8, 8, 3)), Box(-1, 1, (1,))
    data = mtil_envs.Demonstrations(seen, actions, np.arange(50) + 1, seen, *spaces)
    monkeypatch.setattr(storage, "MAX_UNPACKED_BYTES", 2**10)
    data.save(tmp_path / "data.npz")
    loaded = mtil_envs.load_demonstrations(tmp_path / "data.npz")
    np.testing.assert_array_equal(loaded.observations["pixels"], data.observations["pixels"])
    monkeypatch.setattr(demos, "_MOST_BYTES", 2**10)
    with pytest.raises(ValueError, match="could not be read again"):
        data.save(tmp_path / "data.npz")


def test_any_changed_byte_is_harmless_or_refused(tmp_path):
    original, path = (SHIPPED / "CheetahRun-v0" / "0.npz").read_bytes(), tmp_path / "policy.npz"
    observations = np.linspace(-1, 1, 17)
    expected = mtil_envs.load_expert("CheetahRun", 0)(observations)

    @settings(max_examples=300, derandomize=True, deadline=None, database=None)
    @given(st.integers(-1500, 1500), st.integers(1, 255))  # the archive's headers lie at its two ends
    def check(position, bits):
        content = bytearray(original)
        content[position] ^= bits
        path.write_bytes(content)
        try:
            outcome = mtil_envs.load_policy(path)(observations)
        except ValueError as error:
            outcome = str(error)
        assert "policy.npz" in outcome if isinstance(outcome, str) else np.array_equal(outcome, expected)

    check()


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "file"
    path.write_bytes(b"old")
    monkeypatch.setattr(storage.os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space left"):
        storage.write_atomically(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_an_older_version_is_migrated_step_by_step_and_only_a_newer_one_is_refused(tmp_path):
    steps = {1: lambda arrays: arrays.update(y=arrays.pop("x")), 2: lambda arrays: arrays.update(y=2 * arrays["y"])}
    today, path = storage.NpzFormat("test", 3, steps), tmp_path / "file.npz"
    for version, arrays in ((1, {"x": 3}), (2, {"y": 3}), (3, {"y": 6})):
        path.write_bytes(storage.NpzFormat("test", version).pack(arrays))
        assert today.read(path)["y"] == 6
    for version, cause in ((4, "upgrade mtil"), (0, "damaged"), ("1", "damaged"), (1.5, "damaged")):
        path.write_bytes(storage.NpzFormat("test", version).pack({}))
        with pytest.raises(ValueError, match=cause):
            today.read(path)


@pytest.mark.parametrize("nest", [lambda rows: {"arm/joints": rows}, lambda rows: {"arm": {"joints": rows}}])
def test_features_come_back_nested_as_they_were(tmp_path, nest):
    plain = mtil_envs.demonstrations("Pendulum", 0, 5)
    space = demos._space_of(nest(plain.observation_space))
    observations, finals = nest(plain.observations), nest(plain.final_observations)
    path = tmp_path / "demonstrations.npz"
    demos.Demonstrations(observations, plain.actions, plain.episode_ends, finals, space, plain.action_space).save(path)
    loaded = mtil_envs.load_demonstrations(path)
    np.testing.assert_equal(loaded.observations, observations)
    assert loaded.observation_space == space

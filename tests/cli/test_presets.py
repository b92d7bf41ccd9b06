import pytest

from retinalab.configuration.composing import composed
from retinalab.configuration.jobs import configured_data
from retinalab.configuration.presets import with_presets

OWN = "data=csv data.root=. "


def settings(command):
    with composed("config", command.split()) as job:
        return with_presets(job, configured_data(job)).config


@pytest.mark.parametrize(
    ("data", "preset", "size"),
    [
        ("data=idrid", "lesions", 1024),
        (OWN + "data.mask_values={disc:[0,128],cup:[0]}", "disc", 288),
        (OWN + "data.task=vessels", "vessels", 1024),
        (OWN + "data.task=vessels preset=lesions", "lesions", 1024),
        (OWN + "data.task=vessels transforms=colour_512", "vessels", 512),
        (OWN + "data.task=disc transforms.size=96", "disc", 96),
        (OWN + "data.task=vessels data.modality=other", "lesions", 1024),
    ],
)
def test_a_segmenter_follows_its_structures_unless_the_user_chooses(data, preset, size):
    config = settings(f"model=unet {data}")
    assert (config.preset.name, config.transforms.size) == (preset, size)


@pytest.mark.parametrize(
    ("choice", "upside_down", "rotation"),
    [("model=resnet18", 0, 8), ("model=resnet18 augment=standard", 0.5, 15), ("model=probe", 0, 0)],
)
def test_a_scan_is_turned_upside_down_only_on_request(choice, upside_down, rotation):
    augment = settings(f"{OWN} data.modality=oct {choice}").augment
    assert (augment.flip_vertical, augment.rotation) == (upside_down, rotation)

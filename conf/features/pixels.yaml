_target_: retinalab.models.features.Pixels

_target_: retinalab.data.augment.Augment
probability: 1.0  # that an image is changed at all
rotation: 0  # degrees, either way
scale: 0
shift: 0
flip_horizontal: 0
flip_vertical: 0
brightness: 0
contrast: 0
gamma: 0
jitter: 0  # contrast about the mean, saturation and a little hue
camera: 0  # the probability of another camera's colours, focus and noise
cupping: 0  # the probability that the cup changes its size, with masks of the disc and the cup
shift_crop: 0  # pixels
extra: []  # albumentations transforms, such as [{_target_:albumentations.GaussNoise,p:0.3}]

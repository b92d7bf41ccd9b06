_target_: retinalab.imaging.recipe.Transforms
size: ???  # from the features, unless a file that includes this one sets it
input_size: null  # where the model takes another size than is cached and augmented
crop: field  # or disc, or none. Ready disc crops stay whole; widefield pairs follow data.widefield.crop
disc_share: 0.35  # a disc crop's side, over the field's width
detect_crops: false  # with crop=disc, an image that shows no aperture is a ready crop, and stays whole
colour: rgb  # or grey, or green
even_light: false  # keep only the contrast with the local background
stretch: false  # min-max scaling
clahe: null  # the clip limit

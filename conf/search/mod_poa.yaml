_target_: retinalab.models.search.ModifiedPelican
members: 20
iterations: 100

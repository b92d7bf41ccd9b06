_target_: retinalab.models.heads.search.ModifiedPelican
members: 20
iterations: 100

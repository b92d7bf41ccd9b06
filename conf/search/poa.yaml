_target_: retinalab.models.heads.search.Pelican
members: 20
iterations: 100

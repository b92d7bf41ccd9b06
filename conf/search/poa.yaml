_target_: retinalab.models.search.Pelican
members: 20
iterations: 100

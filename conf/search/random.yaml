_target_: retinalab.models.heads.search.RandomSearch
members: 20
iterations: 100

_target_: retinalab.models.search.RandomSearch
members: 20
iterations: 100

_target_: retinalab.models.search.MothFlame
members: 20
iterations: 100

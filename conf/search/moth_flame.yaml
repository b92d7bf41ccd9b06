_target_: retinalab.models.heads.search.MothFlame
members: 20
iterations: 100

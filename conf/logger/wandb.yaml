_target_: retinalab.training.wandb_tracker.WandbTracker
project: ${oc.env:WANDB_PROJECT,retinalab}
entity: null
tags: []
mode: auto  # online if you are logged in and the server answers, else offline
send_report: false  # report.html, with the images and ids that it shows
send_console: false

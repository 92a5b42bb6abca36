_target_: pipeline.samplers.cluster.settings.ClusterMoveSettings
name: swendsen_wang
metropolis: null  # single-flip sweeps within each sweep; null: 4 if the model is frustrated, else 0

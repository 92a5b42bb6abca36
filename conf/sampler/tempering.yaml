_target_: pipeline.samplers.tempering.settings.TemperingSettings
name: tempering    # the values of grid.temperature are the ladder
moves: metropolis  # or heat_bath
reversal: true
swap_interval: 8   # sweeps between rounds of swaps
replicas: 8        # independent ladders in a group, at least

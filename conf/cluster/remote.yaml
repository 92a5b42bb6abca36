_target_: pipeline.execution.clusters.RemoteClusterSettings
_chosen_by_: [address]
name: remote
address: null  # of a running Dask scheduler, such as tls://node1:8786
workers: null  # for the estimate of the time only; all of the scheduler's workers are used

_target_: pipeline.execution.clusters.LocalClusterSettings
name: local
workers: null     # threads; by default, every core that the process may use
dashboard: false  # on loopback, under a secret path

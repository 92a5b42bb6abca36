_target_: pipeline.studies.disorder.settings.OverlapSettings
_default_for_: [equilibrium]
_rank_: 40
chains: 16        # of each replica group, at most; every pair of them is compared
every: 256        # sweeps between comparisons, which come sooner at the start
any_model: false  # true: for models without disorder too

# @package _global_
_target_: pipeline.studies.markov.study.MarkovStudy
study: markov_chain
orientation: null  # rows or columns; needed only where both sum to 1
start: null        # of the simulated paths: a state's name or number
steps: 100000      # of each path
chains: 32         # paths, at least
header: null    # whether the first row of a table names the columns; needed only if a message asks
columns: null   # the data columns of a table: names, numbers from 1, or a range such as 2..65
comments: null  # whether a line that starts with #, % or // is a comment

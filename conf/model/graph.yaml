_target_: pipeline.models.graph_settings.GraphSettings
name: graph
# These are needed only where a message asks for one.
format: null    # edges, matrix, or biqmac for one triangle of a symmetric Q
header: null    # whether the first row names the columns
columns: null   # source, target and optionally weight: names, or numbers from 1
comments: null  # whether a line that starts with #, % or // is a comment

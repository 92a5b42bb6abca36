_target_: pipeline.execution.batch_clusters.PbsSettings
name: pbs
workers: 4           # jobs, at most
cores: 1             # of each job
memory: 2GiB         # of each job
walltime: "01:00:00" # of each job; one that ends is replaced
queue: null  # the partition or queue
account: null  # the account to charge
interface: null      # such as ib0; by default, the address of this machine's name
host: null           # this machine's name or address, as the nodes see it
python: null         # on the nodes; by default, this one
directives: []       # further lines for the header of the job script
prologue: []         # shell lines that come before the worker, such as module load
log_directory: null  # by default, what the jobs print is dropped
dashboard: true      # on loopback, under a secret path

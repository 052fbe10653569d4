# shellcheck shell=bash
# The workloads of those that have Grid Engine's qsub and qstat on PATH: the same scripts and calls for each.
WORKLOADS+=' qsubs qstats'

# Both run a script in a login shell. What root's own profile costs is no part of either, so its home is hidden.
write_script() {
  mount -t tmpfs tmpfs ~root
  printf '%s\n' '#!/bin/sh' '#$ -S /bin/sh' '#$ -cwd' '#$ -j y' "$1" >job.sh
}

qsub_one() { qsub job.sh; }
qsub_many() { seq "$1" | xargs -P8 -I{} qsub job.sh >/dev/null; }
queue_empty() { local jobs; jobs=$(qstat) && [[ ! $jobs ]]; }
await_empty() { retry queue_empty; }
has_jobs() { (($(qstat | awk -v state="$2" '$5 == state' | wc -l) == $1)); }

qsubs() {
  write_script "$TASK"
  one_by_one "$1" qsub_one await_empty
}

# Plain qstat, with N separate jobs waiting behind those that fill the slots.
qstats() {
  write_script 'sleep 3600'
  qsub_many "$SLOTS"
  retry has_jobs "$SLOTS" r
  qsub_many "$1"
  has_jobs "$1" qw || die "qstat does not list $1 waiting jobs"
  sample 11 qstat
  report_median <samples
}

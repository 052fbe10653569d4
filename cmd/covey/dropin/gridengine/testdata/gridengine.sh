# shellcheck shell=bash disable=SC2016
# Read by cmd/covey-bench/peers/gridengine once its cell is up: adds covey's stock parallel environments, and runs the session.
for environment in 'smp $pe_slots' 'mpi $fill_up'; do
  printf '%s\n' "pe_name ${environment% *}" 'slots 999' 'user_lists NONE' 'xuser_lists NONE' 'start_proc_args NONE' 'stop_proc_args NONE' \
    "allocation_rule ${environment#* }" 'control_slaves TRUE' 'job_is_first_task TRUE' 'urgency_slots min' 'accounting_summary TRUE' 'qsort_args NONE' >environment
  qconf -Ap environment
  qconf -aattr queue pe_list "${environment% *}" all.q
done >&2
# Jobs start login shells, which must not run root's own profile. These mounts are in the cell's namespace.
for profile in ~root/.{profile,bash_profile,bashrc}; do
  [[ ! -e $profile ]] || mount --bind /dev/null "$profile"
done
bash "$(dirname "$PEERS_SESSION")/session.sh"

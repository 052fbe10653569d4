#!/bin/bash
# Calls that must print and write the same on covey as on Grid Engine, each with one host named peer and 32 slots.
# Grid Engine is slow, so each part submits all of its jobs before it waits.
# shellcheck disable=SC2016 # the variables in quotes are for the jobs
export LC_ALL=C MARK=inherited
top=$PWD jobs=$(dirname "$0")/jobs
mkdir -p work/logs work/defaults && cd work && cp "$jobs"/* . || exit
printf '%s\r\n' '#!/bin/sh' '#$ -N dos -cwd' '#$ -j y' 'echo "$JOB_NAME" # the end' >dos.sh
printf '%s\n' '# a comment' '-cwd -j y' '-N default -v BOTH=default,FROM_DEFAULT=1' >defaults/.sge_request

# Prints a call with its output and exit code. Of its errors, refused shows only that there are some.
call() {
  local out code
  out=$(mktemp -p "$top")
  echo "\$ $*"
  "$@" 2>"$out"
  code=$?
  sed "${errors:-s/^/[stderr] /}" "$out"
  echo "[exit $code]"
}
refused() { errors='1s/.*/[stderr]/;2,$d' call "$@"; }
await() { until "$@" >/dev/null 2>&1; do sleep 0.05; done; }
is_empty() { [[ ! $(qstat) ]]; }
has_state() { qstat | awk -v name="$1" -v state="$2" -v count="${3:-1}" '$3 == name && $5 == state { n++ } END { exit n != count }'; }
# The order of rows follows their priority, which covey does not have.
sorted() { "$@" | sort; }
only() { "${@:2}" | grep -E "$1"; }

echo '== Jobs'
call qsub late.sh
call qsub -cwd -N given -v BOTH=line,FROM_LINE=a=b variables.sh 'b c' '*' '' '$HOME'
call qsub -terse -V -S /bin/bash -t 1-4:2 -o "$PWD/logs" -e "$PWD/logs/\$JOB_NAME-\$TASK_ID.err" variables.sh
call qsub -terse parallel.sh
call qsub dos.sh
call qsub -cwd -j y <<<'echo "$JOB_NAME"'
call qsub -cwd -j y -C '#GE' <<<$'#GE -N prefixed\n#$ -N ignored\necho "$JOB_NAME"'
call qsub -cwd -j y -b y echo '$JOB_NAME' '"a  b"' 'c  d'
call qsub -cwd -j y -b y -shell n /bin/echo '$JOB_NAME' 'c  d'
echo old >appended
call qsub -wd "$PWD/logs" -j y -o ../appended -i ../dos.sh -N input -b y 'pwd; wc -l'
call qsub -cwd -j y -N perl -S /usr/bin/perl <<<'print "perl $ENV{JOB_NAME}\n"'
call qsub -cwd -j y -N limits -l h_stack=16M,h_fsize=1M -b y 'ulimit -s; ulimit -f'
call qsub -cwd -j y -N again <<<'echo "$RESTARTED"; [ "$RESTARTED" = 1 ] || exit 99'
(cd defaults && call qsub <<<$'#$ -v BOTH=script\necho "$JOB_NAME $BOTH $FROM_DEFAULT"')

echo '== Order'
call qsub -terse -N first step.sh go 1
call qsub -terse -N second -hold_jid 'fir*,99999,nosuch' step.sh . 0
call qsub -terse -N pre -t 1-2 -cwd -j y -o /dev/null -b y '[ $SGE_TASK_ID = 2 ] || until [ -e go ]; do sleep 0.05; done'
call qsub -terse -N post -t 1-2 -hold_jid_ad pre step.sh . 0
call qsub -terse -N timeout -l h_rt=1 step.sh never 0
call qsub -terse -N warned -l s_rt=3 signals.sh
await test -s ran.post
call cat ran.post
call has_state second hqw
touch go
await is_empty
for name in first second post timeout; do await qacct -j $name; done
call only '^(qname|hostname|owner|project|jobn|taskid|account|granted_pe|slots|failed|exit_status)' qacct -j first
qacct -j timeout | grep -E '^(failed|exit_status)' | sort -u
qacct -j first | awk '{ printf "%s ", $1 } END { print "" }'

echo '== Files'
find . -type f ! -name '*.sh' ! -name .sge_request | sort | while read -r file; do
  echo "--- $file"
  cat "$file"
done

echo '== States'
call qsub -terse -N a_long_job_name -pe smp 2 -l h_rt=600,h_vmem=1G -A lab -ac key=value signals.sh 1 2
call qsub -terse -N array -t 1-9:2 -tc 2 step.sh never 0
call qsub -terse -N held -h -t 1-4 -q all.q -l h_rt=9 <<<'#$ -q *.q -q all.q@peer -l h_vmem=1G,h_rt=5'
call qsub -terse -N after -q all.q -q '*.q' -hold_jid a_long_job_name step.sh never 0
call qsub -terse -N error step.sh . 100
call qsub -terse -N badout -o /dev/null/x step.sh . 0
call qsub -terse -N notified -notify signals.sh
await has_state array r 2
await has_state error Eqw
await has_state badout Eqw
await test -e signal.notified -a -e signal.a_long_job_name
for options in '' '-f' '-s p' '-s r -g d' '-s h' '-g d -q all.q' '-u nobody' '-xml' '-xml -f' '-xml -u nobody' '-r -s r'; do
  # shellcheck disable=SC2086
  call sorted qstat $options
done
call only '^(=|job_n|owner|account|cwd|hard|notify|job_args|script_file|parallel|context|merge|stdout)' qstat -j 21
call only '^(job-array|maximum|jid_pre|hard)' qstat -j array,held,after
call qstat -j 99999
call qstat -xml -j 99999
call qhold 21
call has_state a_long_job hr
call qrls 21
call qhold 99999
call qalter -l h_rt=5 after
call qalter -N renamed after
call only '^(job_name|hard)' qstat -j 24
call qdel 22 -t 3
call qdel 23.2
call qdel 23.3-4
call qdel 99999
call qdel 24,25 badout
call qdel notified
await test -s signal.notified
call qdel 21
await qacct -j 21
qdel -u "$(id -un)" >/dev/null
await is_empty
call only '^(failed|exit_status)' qacct -j 21
call tail signal.notified signal.a_long_job_name
call qacct -j 99999
call qacct -j nosuch

echo '== Waiting'
waits=('step.sh . 0' 'step.sh . 3' '-terse step.sh . 0' '-t 2 step.sh . 5' '-l h_rt=1 step.sh never 0')
for i in "${!waits[@]}"; do
  # shellcheck disable=SC2086
  call qsub -sync y ${waits[i]} | sed -E 's/(ob(-array)? |^)[0-9]+/\1N/' >"../wait$i" &
done
wait
cat ../wait?
call qrsh -now n -cwd 'read -r word; echo "$word $PWD"; exit 4' <<<piped

echo '== The cluster'
await is_empty
call qconf -sql
call qconf -sel
call only '^(pe_name|allocation_rule|control_slaves|user_lists|start_proc_args)' qconf -sp smp
call only '^(qname|hostlist|slots|shell|rerun|h_rt|qtype)' qconf -sq all.q
for option in '-sp mpi' '-sq all.q' -ssconf; do
  # shellcheck disable=SC2086
  qconf $option | awk '{ printf "%s ", $1 } END { print "" }'
done
call qconf -sp nosuch
call qselect
call qselect -q nosuch
call only '^(HOSTNAME|-|global|   all.q)' qhost -q

echo '== Refusals'
for options in '-t 0-3' '-l slots=2' '-l h_rt=30:00' '-l h_vmem=4GB' '-N 1abc' '-hold_jid_ad pre'; do
  # shellcheck disable=SC2086
  call qsub $options dos.sh
done
for options in '-l nosuch=1' '-q nosuch' '-pe nosuch 2' '-P nosuch' '-N a:b' '-hold_jid 7.1-3:1' '-w e -pe smp 500' '-tc 2' '-t 1,2,7' '-t 1-4%2' '-j oe' '-p 5000' -zz -lh_rt=60; do
  # shellcheck disable=SC2086
  refused qsub $options dos.sh
done
refused qsub nosuch.sh
refused qsub <<<'#$ -cwd run here'
refused qsub <<<'#$ -l h_rt=60, h_vmem=1G'
refused qstat 7

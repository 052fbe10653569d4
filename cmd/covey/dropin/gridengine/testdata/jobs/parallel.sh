#!/bin/sh
#$ -pe mp* 3 -cwd -j y
#$ -o $JOB_NAME.$HOSTNAME.$JOB_ID_$TASK_ID.${JOB_ID}
echo "$PE $NSLOTS $NHOSTS"
cat "$PE_HOSTFILE"
export OWN=1
qrsh -inherit -nostdin "$HOSTNAME" echo '"a  b"' '$JOB_ID $JOB_NAME own=$OWN' ';' pwd
qrsh -inherit -nostdin -V "$HOSTNAME" 'echo own=$OWN; exit 7'
echo "code $?"
printf 'piped, with no line end' | qrsh -inherit "$HOSTNAME" cat
echo

#!/bin/sh
#$ -cwd -j y -o /dev/null
for name in TERM USR1 USR2; do trap "echo $name >>signal.\$JOB_NAME; exit 0" $name; done
touch "signal.$JOB_NAME"
while :; do sleep 0.1; done

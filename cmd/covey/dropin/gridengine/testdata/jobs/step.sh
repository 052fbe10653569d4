#!/bin/sh
#$ -cwd -j y -o /dev/null
# Notes that it has run, after the file that its first argument names is there, and exits with the second.
until [ -e "$1" ]; do sleep 0.05; done
echo "$JOB_NAME $SGE_TASK_ID" >>"ran.$JOB_NAME"
exit "$2"

#!/bin/bash
greeting=hello

#$ -cwd -j y
  #$ -N indented
##$ -N disabled
#$ -o logs/ # a folder, and don't mind this
#$-t 2:4
cat >/dev/null <<END
#$ -N late
END
echo "$greeting $JOB_NAME $SGE_TASK_ID of $SGE_TASK_FIRST-$SGE_TASK_LAST:$SGE_TASK_STEPSIZE, bash=${BASH_VERSION:+yes}"
echo merged >&2

#!/bin/sh
#$ -v FROM_SCRIPT="a b",BOTH=script,LITERAL=$HOME
#$ -A lab-7 -N script -l h_rt=0:10:0
printf '<%s>' "$@"
echo
env | grep -E '^(ARC|BOTH|FROM_[A-Z]*|HOME|HOSTNAME|JOB_(ID|NAME)|LITERAL|LOGNAME|MARK|NHOSTS|NQUEUES|NSLOTS|PE|PWD|QUEUE|REQ[A-Z]*|RESTARTED|SHELL|USER)=' | sort
env | grep -E '^SGE_(ACCOUNT|ARCH|CELL|CWD_PATH|O_HOME|O_WORKDIR|STD[A-Z]*_PATH|TASK_[A-Z]*)=' | sort
[ -d "$TMP" ] && [ -d "$SGE_ROOT" ] && [ -r "$JOB_SCRIPT" ] && [ "$0" = "$JOB_SCRIPT" ] && echo paths
echo apart >&2

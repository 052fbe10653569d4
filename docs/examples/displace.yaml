# Runs four small jobs until one that needs the whole machine displaces them.
cpus: 4
accept: job.cpus >= 4 || job.preemptible
rank: job.cpus >= 4

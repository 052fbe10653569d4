# Two large slots. A free one goes to the biggest job that waits, and otherwise to one small job.
cpus: 8
slots:
  - {count: 2, cpus: 4}
rank: job.cpus

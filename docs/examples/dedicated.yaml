# A machine that is dedicated to one class of job. Start its node with `covey up --config dedicated.yaml`.
accept: job.queue == "render" && job.time <= 12h

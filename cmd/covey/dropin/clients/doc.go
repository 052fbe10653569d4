// Package clients has only tests, in which unmodified Dask, Snakemake and MPI use covey's qsub. .ci/clients installs them and runs these.
package clients

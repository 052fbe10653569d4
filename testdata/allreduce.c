// Each rank prints the sum of all ranks' numbers, counted from 1. Given an argument, it then waits to be stopped.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&(int){rank + 1}, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d on %s has %d\n", rank, getenv("COVEY_NODE"), sum);
    fflush(stdout);
    while (argc > 1) pause();
    return MPI_Finalize();
}

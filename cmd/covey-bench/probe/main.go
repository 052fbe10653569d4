// Probe is the part of the benchmark's workloads that is too quick for a shell. The peer scripts call it:
//
//	probe commit|grant SAMPLES   prints each sample in microseconds
//	probe launch SAMPLES TASK    likewise
//	probe grants MASTERS         prints grants a second
package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strconv"
	"time"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: probe commit|grant|launch|grants N [TASK]")
	}
	count, ctx := must(strconv.Atoi(os.Args[2])), context.Background()
	switch os.Args[1] {
	case "commit":
		printSamples(count, startBareRaft())
	case "grant", "launch":
		m := register(ctx)
		printSamples(count, func() time.Duration { return timeContainer(ctx, m, os.Args[3:]) })
		check(m.Finish(ctx, nil))
	case "grants":
		fmt.Printf("%.0f\n", grantRate(ctx, count))
	default:
		log.Fatal("probe: unknown workload ", os.Args[1])
	}
}

// printSamples warms up and pauses as the YARN peer does.
func printSamples(count int, sample func() time.Duration) {
	for range count {
		sample()
	}
	for range count {
		time.Sleep(10*time.Millisecond + rand.N(20*time.Millisecond))
		fmt.Println(sample().Microseconds())
	}
}

func check(err error) {
	if err != nil {
		log.Fatal("probe: ", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// Wordcount is a MapReduce job as a covey application. It writes OUTPUT/counts, which is what
// `tr -s '[:space:]' '\n' <INPUT | sort | uniq -c` prints in the C locale.
//
//	go build ./docs/examples/wordcount
//	covey run --app -- ./wordcount INPUT OUTPUT
//
// The program, INPUT and OUTPUT must be at the same paths on all nodes. One program is both master and task.
package main

import (
	"context"
	"flag"
	"log"
	"os"
)

func main() {
	log.SetFlags(0)
	var j job
	flag.IntVar(&j.maps, "maps", 64, "the number of splits")
	flag.IntVar(&j.reduces, "reduces", 4, "the number of partitions")
	flag.IntVar(&j.replicas, "replicas", 3, "how many nodes are taken to hold each split")
	flag.Parse()
	var err error
	switch key := os.Getenv(keyVariable); {
	case key != "":
		err = runTask(flag.Arg(0), key)
	case flag.NArg() != 2 || min(j.maps, j.reduces, j.replicas) < 1:
		log.Fatal("usage: covey run --app -- wordcount [-maps N] [-reduces N] [-replicas N] INPUT OUTPUT")
	default:
		j.input, j.output = flag.Arg(0), flag.Arg(1)
		err = j.run(context.Background())
	}
	if err != nil {
		log.Fatal("wordcount: ", err)
	}
}

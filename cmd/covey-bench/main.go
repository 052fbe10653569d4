// Covey-bench times covey beside other schedulers on this machine, in one run,
// and prints the ratios. It runs as root, from a clone; docs/performance.md has the method.
package main

import (
	"bytes"
	"embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

//go:embed peers
var scripts embed.FS

func main() {
	log.SetFlags(0)
	peers := flag.String("peers", strings.Join(allPeers, ","), "the schedulers to compare with")
	only := flag.String("workloads", "", "run only these, such as array,latency")
	rounds := flag.Int("rounds", 3, "how often to repeat each measurement")
	install := flag.Bool("install", false, "install the peers first (Debian 12; Nomad needs micromamba)")
	flag.Parse()
	isComma := func(r rune) bool { return r == ',' }
	if err := run(strings.FieldsFunc(*peers, isComma), strings.FieldsFunc(*only, isComma), *rounds, *install); err != nil {
		log.Fatal("covey-bench: ", err)
	}
}

func run(peers, only []string, rounds int, install bool) error {
	chosen, err := choose(peers, only)
	if err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "covey-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := prepare(dir); err != nil {
		return err
	}
	for _, peer := range peers {
		if install {
			if _, err := runScript(dir, peer, "install"); err != nil {
				return err
			}
		}
	}
	// Rounds are the outer loop, so that a slow spell of the machine falls on everyone.
	for round := range rounds {
		for _, w := range chosen {
			for _, subject := range w.subjects {
				if round > 0 && w.isFarBehind(subject) {
					continue
				}
				value, err := measure(dir, subject, w)
				if err != nil {
					return err
				}
				log.Printf("round %d: %s %s %g %s", round+1, subject, w.name, value, w.unit)
				w.samples[subject] = append(w.samples[subject], value)
			}
		}
	}
	if !report(os.Stdout, chosen) {
		return errors.New("a target was missed")
	}
	return nil
}

// prepare puts the scripts and fresh builds of covey and the probe in dir.
func prepare(dir string) error {
	if err := os.CopyFS(dir, scripts); err != nil {
		return err
	}
	for _, subject := range append(slices.Clone(allPeers), covey, xargs, bareRaft) {
		if err := os.Chmod(filepath.Join(dir, "peers", subject), 0o755); err != nil {
			return err
		}
	}
	build := exec.Command("go", "build", "-o", dir, "github.com/covey-sched/covey/cmd/covey", "github.com/covey-sched/covey/cmd/covey-bench/probe")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	return build.Run()
}

func runScript(dir, subject string, args ...string) ([]byte, error) {
	var output, complaints bytes.Buffer
	command := exec.Command(filepath.Join(dir, "peers", subject), args...)
	// Every subject gets the same small environment, since some copy it into each job.
	command.Env = []string{"COVEY=" + filepath.Join(dir, "covey"), "PROBE=" + filepath.Join(dir, "probe")}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); args[0] == "install" || slices.Contains([]string{"PATH", "HOME", "TMPDIR", "PROOF", "PEERS_PREFIX", "PEERS_TIMEOUT", "YARN_HEARTBEAT_MS", "YARN_POLL_MS"}, name) {
			command.Env = append(command.Env, entry)
		}
	}
	command.Stdout, command.Stderr = &output, &complaints
	if err := command.Run(); err != nil {
		return nil, fmt.Errorf("%s %s: %w\n%s%s", subject, strings.Join(args, " "), err, &output, &complaints)
	}
	return output.Bytes(), nil
}

// measure starts a fresh cluster and returns its figure, from the script's last line: subject, workload, value, unit.
func measure(dir, subject string, w *workload) (float64, error) {
	output, err := runScript(dir, subject, w.name, strconv.Itoa(w.sizeFor(subject)))
	if err != nil {
		return 0, err
	}
	fields := strings.Fields(string(output))
	if len(fields) < 4 || fields[len(fields)-1] != w.unit {
		return 0, fmt.Errorf("%s %s printed no figure:\n%s", subject, w.name, output)
	}
	return strconv.ParseFloat(fields[len(fields)-2], 64)
}

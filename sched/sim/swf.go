package sim

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// Limits on a log, which keep the simulation's memory and its clock in range.
const (
	MaxJobs    = 20_000_000
	maxSeconds = 2e9
	// MaxCPUs bounds the machine.
	MaxCPUs = 100_000_000
)

// Job is one line of a log, and then what became of it. Times are in seconds.
type Job struct {
	ID, CPUs, User, Queue int64
	Submit, Run           float64
	// Limit is the time that was asked for, or zero.
	Limit float64
	Start float64
}

// Log is a workload in the Standard Workload Format.
type Log struct {
	// CPUs is the size of the machine according to the header, or zero.
	CPUs int64
	// Jobs are in the order of submission.
	Jobs []Job
}

// The fields of a line, from zero. Those after the queue are not used.
const (
	fieldID, fieldSubmit, fieldRun, fieldAllocated = 0, 1, 3, 4
	fieldRequested, fieldLimit                     = 7, 8
	fieldUser, fieldQueue                          = 11, 14
	fields                                         = 18
)

// ReadLog reads a plain or gzipped log.
func ReadLog(source io.Reader) (*Log, error) {
	buffered := bufio.NewReader(source)
	source = buffered
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if source, err = gzip.NewReader(buffered); err != nil {
			return nil, model.Errorf(model.Invalid, "%v", err)
		}
	}
	log, header := &Log{}, map[string]int64{}
	lines := bufio.NewScanner(source)
	for number := 1; lines.Scan(); number++ {
		if strings.Contains(strings.TrimSpace(lines.Text()), "\r") {
			return nil, model.Errorf(model.Invalid, "line %d: lines end in a carriage return alone; save the file with LF or CRLF", number)
		}
		line, comment, _ := strings.Cut(strings.TrimPrefix(lines.Text(), "\ufeff"), ";")
		if strings.TrimSpace(line) == "" {
			key, value, _ := strings.Cut(comment, ":")
			if key = strings.ToLower(strings.TrimSpace(key)); key == "maxprocs" || key == "maxnodes" {
				count, _, _ := strings.Cut(strings.TrimSpace(value), " ") // partitions may follow in brackets
				size, _ := strconv.ParseInt(count, 10, 64)
				header[key] = max(size, 0)
			}
			continue
		}
		job, err := parseJob(line)
		if err == nil && len(log.Jobs) == MaxJobs {
			err = fmt.Errorf("a log may have at most %d jobs", MaxJobs)
		}
		if err != nil {
			return nil, model.Errorf(model.Invalid, "line %d: %v", number, cmp.Or(lines.Err(), err))
		}
		log.Jobs = append(log.Jobs, job)
	}
	if err := lines.Err(); err != nil {
		return nil, model.Errorf(model.Invalid, "it cannot be read as a log: %v", err)
	}
	log.CPUs = cmp.Or(header["maxprocs"], header["maxnodes"])
	slices.SortStableFunc(log.Jobs, func(a, b Job) int { return cmp.Or(cmp.Compare(a.Submit, b.Submit), cmp.Compare(a.ID, b.ID)) })
	return log, nil
}

func parseJob(line string) (job Job, err error) {
	words := strings.Fields(line)
	if len(words) < fields {
		return job, fmt.Errorf("a job in the Standard Workload Format has %d numbers with spaces between them, and this line has %d; a comment begins with ;", fields, len(words))
	}
	number := func(field int) float64 {
		value, parseErr := strconv.ParseFloat(words[field], 64)
		if parseErr != nil || !(value >= -maxSeconds && value <= maxSeconds) {
			err = cmp.Or(err, fmt.Errorf("field %d, %.40q, is not a number from -1 to %.0f", field+1, words[field], maxSeconds))
		}
		return value
	}
	job = Job{
		ID: int64(number(fieldID)), Submit: number(fieldSubmit), Run: number(fieldRun), CPUs: int64(number(fieldRequested)),
		Limit: max(number(fieldLimit), 0), User: int64(number(fieldUser)), Queue: int64(number(fieldQueue)),
	}
	if job.CPUs <= 0 {
		job.CPUs = int64(number(fieldAllocated))
	}
	return job, err
}

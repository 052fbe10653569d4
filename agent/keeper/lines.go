package keeper

import (
	"bufio"
	"errors"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/covey-sched/covey/sched/model"
)

// linesPerMark trades the size of the index against what each task reads in vain.
const linesPerMark = 32

// lines is the file of a job with --each-line, with the offset of every so many.
type lines struct {
	path  string
	marks []int64
}

func scanLines(source io.Reader) *bufio.Scanner {
	scanner := bufio.NewScanner(source)
	scanner.Buffer(nil, int(model.MaxLine)+2)
	scanner.Split(func(data []byte, atEOF bool) (int, []byte, error) { // unlike ScanLines, it leaves a CR alone
		if end := slices.Index(data, '\n'); end >= 0 {
			return end + 1, data[:end], nil
		} else if atEOF && len(data) > 0 {
			return len(data), data, nil
		}
		return 0, nil, nil
	})
	return scanner
}

func indexLines(path string) (*lines, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	index, scanner := &lines{path: path}, scanLines(file)
	for count, offset := 0, int64(0); count < model.MaxLines && scanner.Scan(); count++ {
		if count%linesPerMark == 0 {
			index.marks = append(index.marks, offset)
		}
		offset += int64(len(scanner.Bytes())) + 1
	}
	return index, scanner.Err()
}

var errNoLine = errors.New("there are too few")

// line counts from 1.
func (l *lines) line(number model.Task) (string, error) {
	mark := int(number-1) / linesPerMark
	if number < 1 || mark >= len(l.marks) {
		return "", errNoLine
	}
	file, err := os.Open(l.path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	scanner := scanLines(io.NewSectionReader(file, l.marks[mark], math.MaxInt64-l.marks[mark]))
	for range (number-1)%linesPerMark + 1 {
		if !scanner.Scan() {
			return "", errors.Join(errNoLine, scanner.Err())
		}
	}
	return scanner.Text(), nil
}

func (c *container) readLine() error {
	if c.job.Spec.Lines == "" {
		return nil
	}
	index, err := c.staging.lines()
	if err == nil {
		c.line, err = index.line(c.Task)
	}
	if err != nil {
		return refuse(model.CauseCannotStart, 0, "line %d cannot be read: %v", c.Task, unwrapPath(err))
	}
	return nil
}

// command returns the job's, with the container's line in place of each {} in the arguments.
func (c *container) command() []string {
	words := c.job.Spec.Command
	if c.job.Spec.Lines != "" && (c.image == nil || !c.image.ownCommand) { // nobody has checked where that has one
		words = slices.Clone(words)
		for i := 1; i < len(words); i++ {
			words[i] = strings.ReplaceAll(words[i], model.LineMark, c.line)
		}
	}
	return words
}

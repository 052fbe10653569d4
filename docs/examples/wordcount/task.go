package main

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// Work is a map, which counts the words that begin between From and To of its input into so many Partitions,
// or else a reduce, which sums one Partition of its inputs. Output becomes a folder with a file for each partition.
type Work struct {
	Inputs                []string
	From, To              int64
	Partitions, Partition int
	Output                string
}

func (w *Work) isMap() bool { return w.Partitions > 0 }

func runTask(workDir, key string) error {
	work, err := callMaster(workDir, "Work", Call{Key: key})
	if err != nil {
		return err
	}
	all := counts{}
	for _, input := range work.Inputs {
		if work.isMap() {
			err = all.addSplit(input, work.From, work.To)
		} else {
			err = errors.Join(err, all.addFile(filepath.Join(input, strconv.Itoa(work.Partition))))
		}
	}
	folder, folderErr := os.MkdirTemp(workDir, "attempt-")
	for i, part := range all.partition(max(work.Partitions, 1)) {
		if err = errors.Join(err, folderErr); err == nil {
			err = part.write(filepath.Join(folder, strconv.Itoa(i)))
		}
	}
	if err == nil {
		_, err = callMaster(workDir, "Commit", Call{Key: key, Folder: folder})
	}
	return err
}

type counts map[string]int64

func isSpace(b byte) bool { return b == ' ' || b >= '\t' && b <= '\r' }

// addSplit reads past the split's end to finish its last word, and skips a word that began before its start.
func (c counts) addSplit(path string, from, to int64) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	at := max(from-1, 0)
	text := bufio.NewReaderSize(io.NewSectionReader(file, at, math.MaxInt64-at), 1<<16)
	for word := []byte{}; ; at++ {
		b, err := text.ReadByte()
		if err == nil && !isSpace(b) {
			word = append(word, b)
			continue
		}
		if began := at - int64(len(word)); len(word) > 0 && began >= from && began < to {
			c[string(word)]++
		}
		if word = word[:0]; errors.Is(err, io.EOF) || err == nil && at >= to {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func (c counts) addFile(path string) error {
	text, err := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		number, word, _ := strings.Cut(strings.Trim(line, " \n"), " ")
		count, err := strconv.ParseInt(number, 10, 64)
		if err != nil {
			return err
		}
		c[word] += count
	}
	return err
}

func (c counts) partition(n int) []counts {
	parts := make([]counts, n)
	for i := range parts {
		parts[i] = counts{}
	}
	for word, count := range c {
		parts[int(crc32.ChecksumIEEE([]byte(word)))%n][word] = count
	}
	return parts
}

func (c counts) write(path string) error {
	var text []byte
	for _, word := range slices.Sorted(maps.Keys(c)) {
		text = fmt.Appendf(text, "%7d %s\n", c[word], word)
	}
	return os.WriteFile(path, text, 0o666)
}

package confine

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// controls keeps a cgroup's files open, since opening one costs more than using it.
type controls struct {
	dirs map[string]string
	open map[control]int
}

// control is a file of one controller.
type control struct{ controller, file string }

func newControls(dirs map[string]string) *controls {
	return &controls{dirs: dirs, open: map[control]int{}}
}

func (c *controls) fd(file control, access int) (int, error) {
	if fd, ok := c.open[file]; ok {
		return fd, nil
	}
	path := filepath.Join(c.dirs[file.controller], file.file)
	fd, err := unix.Open(path, access|unix.O_CLOEXEC, 0)
	if err != nil {
		return 0, &fs.PathError{Op: "open", Path: path, Err: err}
	}
	c.open[file] = fd
	return fd, nil
}

func (c *controls) write(file control, value string) error {
	fd, err := c.fd(file, unix.O_RDWR)
	if err != nil {
		return err
	}
	if _, err := unix.Pwrite(fd, []byte(value), 0); err != nil {
		return &fs.PathError{Op: "write", Path: filepath.Join(c.dirs[file.controller], file.file), Err: err}
	}
	return nil
}

// read returns the number that follows key, or with no key the first. It is zero if the kernel lacks it.
func (c *controls) read(file control, key string) int64 {
	fd, err := c.fd(file, unix.O_RDONLY)
	if err != nil {
		return 0
	}
	var buffer [512]byte
	size, _ := unix.Pread(fd, buffer[:], 0)
	fields := strings.Fields(string(buffer[:max(size, 0)]))
	at := slices.Index(fields, key) + 1
	if at >= len(fields) || key != "" && at == 0 {
		return 0
	}
	number, _ := strconv.ParseInt(fields[at], 10, 64)
	return number
}

func (c *controls) close() {
	for _, fd := range c.open {
		_ = unix.Close(fd)
	}
	clear(c.open)
}

func writeFile(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

func readPids(dir string) (pids []int) {
	text, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
	for field := range strings.FieldsSeq(string(text)) {
		if pid, err := strconv.Atoi(field); err == nil {
			pids = append(pids, pid)
		}
	}
	return pids
}

// subtree returns dir and the cgroups below it, which a container may have made, parents first.
func subtree(dir string) (dirs []string) {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

func pidsBelow(dir string) (pids []int) {
	for _, each := range subtree(dir) {
		pids = append(pids, readPids(each)...)
	}
	return pids
}

func removeCgroups(dirs map[string]string) (err error) {
	for _, dir := range dirs {
		if unix.Rmdir(dir) == nil {
			continue
		}
		for _, each := range slices.Backward(subtree(dir)) {
			err = errors.Join(err, os.Remove(each))
		}
	}
	return err
}

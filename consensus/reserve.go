package consensus

import (
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// reserve is a file that holds disk for the log, to be given up when the disk is full.
type reserve string

const reserveBytes = 32 << 20

// fill makes the file if there is room to spare. Without it the log merely has less warning.
func (r reserve) fill() {
	var disk unix.Statfs_t
	if _, err := os.Stat(string(r)); err == nil || unix.Statfs(filepath.Dir(string(r)), &disk) != nil {
		return
	}
	size := min(reserveBytes, int64(disk.Blocks)*disk.Bsize/40)
	if int64(disk.Bavail)*disk.Bsize < 4*size {
		return
	}
	if file, err := os.OpenFile(string(r), os.O_CREATE|os.O_WRONLY, 0o600); err == nil {
		_ = unix.Fallocate(int(file.Fd()), 0, 0, size)
		_ = file.Close()
	}
}

// release reports whether there was a reserve to give up.
func (r reserve) release() bool { return os.Remove(string(r)) == nil }

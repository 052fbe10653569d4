// Package folder is a node's data folder: its lock, its format and the small files in it.
package folder

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	formatFile = "format"
	pidFile    = "covey.pid"
	// maxSocketPath is the size of sun_path, less its NUL.
	maxSocketPath = 107
)

// networkFilesystems cannot be trusted with locks and syncs. The numbers are from statfs(2) and each filesystem's source.
var networkFilesystems = map[uint32]string{
	unix.NFS_SUPER_MAGIC: "NFS", unix.SMB_SUPER_MAGIC: "SMB", unix.SMB2_SUPER_MAGIC: "SMB", unix.CIFS_SUPER_MAGIC: "CIFS",
	unix.CEPH_SUPER_MAGIC: "Ceph", unix.AFS_SUPER_MAGIC: "AFS", unix.AFS_FS_MAGIC: "AFS", unix.V9FS_MAGIC: "9P",
	unix.OCFS2_SUPER_MAGIC: "OCFS2", unix.FUSE_SUPER_MAGIC: "FUSE", 0x0BD00BD0: "Lustre", 0x47504653: "GPFS", 0x19830326: "BeeGFS",
}

// ErrInUse means that a node is running in the folder.
var ErrInUse = errors.New("is in use by a running node")

// Folder is a data folder that this process has locked.
type Folder struct {
	Path string
	lock *os.File
	// made says that Open made the folder, and fresh that it held nothing of covey's.
	made, fresh bool
}

// Open locks the folder at an absolute path, making it if need be.
func Open(path string) (*Folder, error) {
	if excess := len(wire.Socket(path)) - maxSocketPath; excess > 0 {
		return nil, fmt.Errorf("the path of the data folder %s is %d bytes too long for its sockets; choose a shorter --data-dir", path, excess)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, err
	}
	err := os.Mkdir(path, 0o700)
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, fmt.Errorf("making the data folder: %w", err)
	}
	f := &Folder{Path: path, made: err == nil}
	if f.lock, err = Lock(path); err != nil {
		return nil, err
	}
	if err := f.check(); err != nil {
		f.restoreEmptiness()
		return nil, errors.Join(err, f.lock.Close())
	}
	_ = os.WriteFile(f.Join(pidFile), fmt.Appendln(nil, os.Getpid()), 0o600) // for people; a full disk must not stop a node
	return f, nil
}

// Lock takes the lock that a running node holds.
func Lock(path string) (*os.File, error) {
	lock, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		_ = lock.Close()
		return nil, fmt.Errorf("the data folder %s %w; stop that with `covey down`, or choose another --data-dir", path, ErrInUse)
	}
	return lock, nil
}

func (f *Folder) check() error {
	var info unix.Stat_t
	var disk unix.Statfs_t
	if err := errors.Join(unix.Stat(f.Path, &info), unix.Statfs(f.Path, &disk)); err != nil {
		return err
	}
	if kind, remote := networkFilesystems[uint32(disk.Type)]; remote {
		return fmt.Errorf("the data folder %s is on a network filesystem (%s); choose a --data-dir on a local disk", f.Path, kind)
	}
	if int(info.Uid) != os.Geteuid() {
		return fmt.Errorf("the data folder %s belongs to uid %d; run the node as that user, or choose another --data-dir", f.Path, info.Uid)
	}
	text, err := os.ReadFile(f.Join(formatFile))
	if errors.Is(err, fs.ErrNotExist) {
		return f.claim()
	}
	format, numberErr := strconv.Atoi(strings.TrimSpace(string(text)))
	if err := errors.Join(err, numberErr); err != nil {
		return fmt.Errorf("reading the format of the data folder %s: %w", f.Path, err)
	}
	if err := model.CheckFormat("the data folder "+f.Path, format); err != nil {
		return err
	}
	return f.openToPassersBy()
}

// claim takes only an empty folder, since a node deletes and hides things in its own.
func (f *Folder) claim() error {
	names, err := f.lock.Readdirnames(2)
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "lost+found" }); len(names) > 0 {
		return fmt.Errorf("%s holds other files (such as %s) and is not a data folder; choose an empty or new --data-dir", f.Path, names[0])
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	f.fresh = true
	return errors.Join(f.write(formatFile, fmt.Appendln(nil, model.Format)), f.openToPassersBy())
}

// openToPassersBy lets others reach the socket and their containers' folders, and list nothing.
func (f *Folder) openToPassersBy() error { return os.Chmod(f.Path, 0o711) }

// Close unlocks the folder. Unless Keep was called, one that was empty or absent is so again.
func (f *Folder) Close() {
	_ = os.Remove(f.Join(pidFile))
	f.restoreEmptiness()
	_ = f.lock.Close()
}

func (f *Folder) restoreEmptiness() {
	if f.fresh {
		entries, _ := os.ReadDir(f.Path)
		for _, entry := range entries {
			if entry.Name() != "lost+found" {
				_ = os.RemoveAll(f.Join(entry.Name()))
			}
		}
	}
	if f.made {
		_ = os.Remove(f.Path)
	}
}

// Join returns the path of something in the folder.
func (f *Folder) Join(names ...string) string { return filepath.Join(f.Path, filepath.Join(names...)) }

// Save replaces a file with value in JSON, durably and whole. It writes nothing if the file has that already.
func (f *Folder) Save(name string, value any) error {
	data, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	if old, _ := os.ReadFile(f.Join(name)); slices.Equal(old, data) {
		return nil
	}
	return f.write(name, data)
}

func (f *Folder) write(name string, data []byte) error {
	if err := renameio.WriteFile(f.Join(name), data, 0o600, renameio.WithTempDir(f.Path)); err != nil {
		return err
	}
	return f.lock.Sync()
}

// Load undoes Save, and leaves into as it is if there is no such file.
func (f *Folder) Load(name string, into any) error {
	data, err := os.ReadFile(f.Join(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err == nil {
		err = json.Unmarshal(data, into)
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", f.Join(name), err)
	}
	return nil
}

// Keep says that the folder now holds something of value, so that Close leaves it.
func (f *Folder) Keep() { f.made, f.fresh = false, false }

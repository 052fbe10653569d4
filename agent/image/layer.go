package image

import (
	"archive/tar"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	whiteoutPrefix = ".wh."
	opaqueWhiteout = ".wh..wh..opq"
)

// tree is the folder that an image's layers are applied to. The kernel resolves each path
// as if that were the root, so no link in a layer leads out of it.
type tree struct {
	root *os.File
	// bytes and entries are what the layers may still add.
	bytes   model.Bytes
	entries int
	// added has the paths of the current layer and the folders above them, which its whiteouts spare.
	added map[string]bool
}

func (t *tree) apply(layer io.Reader) error {
	t.added = map[string]bool{}
	for archive := tar.NewReader(layer); ; {
		header, err := archive.Next()
		if err == io.EOF { // and not a broken download that wraps it
			return nil
		} else if err != nil {
			return err
		}
		if err := t.add(header, archive); err != nil {
			if failed, ok := errors.AsType[*fs.PathError](err); ok {
				err = failed.Err // its path is one in /proc
			}
			return fmt.Errorf("%.100q: %w", header.Name, err)
		}
	}
}

func (t *tree) add(header *tar.Header, content io.Reader) error {
	name, err := inImage(header.Name)
	if err != nil {
		return err
	}
	if err := t.book(model.Bytes(header.Size)); err != nil || name == "." || header.Typeflag == tar.TypeXGlobalHeader {
		return err
	}
	parent, err := t.makeFolder(path.Dir(name))
	if err != nil {
		return err
	}
	defer parent.Close()
	for above := path.Dir(name); !t.added[above]; above = path.Dir(above) {
		t.added[above] = true
	}
	switch hidden, isWhiteout := strings.CutPrefix(path.Base(name), whiteoutPrefix); {
	case path.Base(name) == opaqueWhiteout:
		return t.hideWithin(below(parent, "."), path.Dir(name))
	case isWhiteout && (hidden == "" || hidden == "." || hidden == ".."):
		return faultf("it is a whiteout of no file")
	case isWhiteout:
		return t.hide(below(parent, hidden), path.Join(path.Dir(name), hidden))
	}
	t.added[name] = true
	return t.create(below(parent, path.Base(name)), header, content)
}

func inImage(name string) (string, error) {
	if name = path.Clean(strings.TrimLeft(name, "/")); !filepath.IsLocal(name) {
		return "", faultf("it leads out of the image")
	}
	return name, nil
}

func (t *tree) book(size model.Bytes) error {
	if t.entries--; t.entries < 0 {
		return faultf("the image has more than the limit of %d files", model.MaxImageFiles)
	}
	if t.bytes -= max(size, 0); t.bytes < 0 {
		return faultf("the image unpacks to more than the limit of %s", model.MaxImage)
	}
	return checkRoom(t.root, size)
}

var errDiskFull = errors.New("the node's disk has no room for it")

// checkRoom also keeps many small files from taking the disk's last inodes.
func checkRoom(on *os.File, size model.Bytes) error {
	var disk unix.Statfs_t
	err := cmp.Or(unix.Fstatfs(int(on.Fd()), &disk), wire.CheckRoom(below(on, "."), size))
	if model.CodeOf(err) == model.TooLarge || disk.Ffree < disk.Files/100 {
		return errDiskFull
	}
	return err
}

// below returns a path to something in an open folder.
func below(folder *os.File, name string) string {
	return fmt.Sprintf("/proc/self/fd/%d/%s", folder.Fd(), name)
}

func (t *tree) openFolder(name string) (*os.File, error) {
	how := &unix.OpenHow{Flags: unix.O_PATH | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_IN_ROOT | unix.RESOLVE_NO_MAGICLINKS}
	for {
		switch fd, err := unix.Openat2(int(t.root.Fd()), name, how); {
		case err == nil:
			return os.NewFile(uintptr(fd), name), nil
		case !errors.Is(err, unix.EAGAIN): // which a rename anywhere on the machine may cause
			return nil, err
		}
	}
}

func (t *tree) makeFolder(name string) (*os.File, error) {
	folder, err := t.openFolder(name)
	if !errors.Is(err, fs.ErrNotExist) || name == "." {
		return folder, err
	}
	parent, err := t.makeFolder(path.Dir(name))
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := t.book(0); err != nil {
		return nil, err
	}
	if err := os.Mkdir(below(parent, path.Base(name)), 0o755); errors.Is(err, fs.ErrExist) {
		return nil, faultf("it lies behind a link to a folder that the image lacks")
	} else if err != nil {
		return nil, err
	}
	return t.openFolder(name)
}

// hide removes what lower layers have at name, which place leads to.
func (t *tree) hide(place, name string) error {
	if !t.added[name] {
		return os.RemoveAll(place)
	}
	if info, err := os.Lstat(place); err == nil && info.IsDir() {
		return t.hideWithin(place, name)
	}
	return nil
}

func (t *tree) hideWithin(place, name string) error {
	children, err := os.ReadDir(place)
	for _, child := range children {
		err = errors.Join(err, t.hide(place+"/"+child.Name(), path.Join(name, child.Name())))
	}
	return err
}

// create leaves out owners, set-id bits, extended attributes and devices: all that it makes is the user's own.
func (t *tree) create(place string, header *tar.Header, content io.Reader) error {
	mode := fs.FileMode(header.Mode).Perm()
	old, err := os.Lstat(place)
	if err == nil && (!old.IsDir() || header.Typeflag != tar.TypeDir) {
		if err := os.RemoveAll(place); err != nil {
			return err
		}
	}
	switch header.Typeflag {
	case tar.TypeDir:
		if err := os.Mkdir(place, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return os.Chmod(place, mode|0o700|header.FileInfo().Mode()&fs.ModeSticky)
	case tar.TypeSymlink:
		return unix.Symlink(header.Linkname, place)
	case tar.TypeLink:
		return t.link(place, header.Linkname)
	case tar.TypeReg, tar.TypeGNUSparse:
		file, err := os.OpenFile(place, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		if err = errors.Join(err, file.Chmod(mode|0o600), file.Close()); err != nil {
			return err
		}
		return os.Chtimes(place, header.ModTime, header.ModTime) // Python's compiled files go by it
	}
	return nil
}

func (t *tree) link(place, target string) error {
	target, err := inImage(target)
	if err != nil {
		return err
	}
	parent, err := t.openFolder(path.Dir(target))
	if err == nil {
		defer parent.Close()
		err = unix.Link(below(parent, path.Base(target)), place) // which does not follow a link at the end
	}
	if errors.Is(err, fs.ErrNotExist) {
		return faultf("it is a hard link to a file that the image lacks")
	}
	return err
}

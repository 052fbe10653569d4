package client

import (
	"archive/tar"
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/covey-sched/covey/sched/model"
	"github.com/covey-sched/covey/sched/model/parcel"
)

// delivery puts a job's files into a folder.
type delivery struct {
	Fetched
	root      *os.Root
	overwrite bool
	// from has the node that each file came from, since two of a gang may use the same name.
	from map[string]string
	// blocked is the last folder that could not be made, with a slash.
	blocked string
}

func (d *delivery) take(node string, header *tar.Header, content io.Reader) error {
	name := header.Name
	if complaint, is := parcel.Complaint(header); is {
		d.Missing = append(d.Missing, fmt.Sprintf("on %s: %s", node, complaint))
		return nil
	}
	if d.blocked != "" && strings.HasPrefix(name, d.blocked) {
		return nil
	}
	if header.Typeflag == tar.TypeDir {
		return d.makeFolder(header)
	}
	if earlier, taken := d.from[name]; taken && earlier != node {
		name += "@" + node
	}
	d.from[name] = node
	existing, err := d.root.Lstat(name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		err = d.place(name, header, content)
	case err != nil:
	case d.overwrite && !existing.IsDir():
		err = d.place(name, header, content)
	case d.isSame(name, existing, header, content):
		d.Unchanged++
	default:
		d.Kept = append(d.Kept, name)
		return nil
	}
	if err == nil {
		d.Files, d.Bytes = d.Files+1, d.Bytes+model.Bytes(header.Size)
	}
	return d.passOver(name, err)
}

// passOver notes what concerns only one name, so that the rest still comes.
func (d *delivery) passOver(name string, err error) error {
	if errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.ENAMETOOLONG) {
		errno, _ := errors.AsType[syscall.Errno](err)
		d.Missing, err = append(d.Missing, fmt.Sprintf("%s cannot be written here: %v", name, errno)), nil
	}
	return err
}

// makeFolder takes a link to a folder only if that is within the root.
func (d *delivery) makeFolder(header *tar.Header) error {
	err := parcel.Create(d.root, header.Name, header, nil)
	if err == nil {
		return nil
	}
	d.blocked = header.Name + "/"
	if _, statErr := d.root.Lstat(header.Name); statErr == nil {
		d.Kept, err = append(d.Kept, header.Name), nil
	}
	return d.passOver(header.Name, err)
}

// place gives a file its name only once it is whole.
func (d *delivery) place(name string, header *tar.Header, content io.Reader) error {
	draft := path.Join(path.Dir(name), ".covey-"+rand.Text())
	if err := parcel.Create(d.root, draft, header, content); err != nil {
		return err
	}
	err := d.root.Rename(draft, name)
	if err != nil {
		_ = d.root.Remove(draft)
	}
	return err
}

func (d *delivery) isSame(name string, existing fs.FileInfo, header *tar.Header, content io.Reader) bool {
	if header.Typeflag == tar.TypeSymlink {
		link, err := d.root.Readlink(name)
		return err == nil && link == header.Linkname
	}
	if !existing.Mode().IsRegular() || existing.Size() != header.Size {
		return false
	}
	file, err := d.root.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	ours, theirs := sha256.New(), sha256.New()
	_, sentErr := io.Copy(theirs, content) // a broken transfer shows at the next entry
	_, readErr := io.Copy(ours, file)
	return cmp.Or(sentErr, readErr) == nil && bytes.Equal(ours.Sum(nil), theirs.Sum(nil))
}

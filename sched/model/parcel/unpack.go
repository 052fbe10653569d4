package parcel

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
)

const bufferSize = 256 << 10

var buffers = sync.Pool{New: func() any { return new([bufferSize]byte) }}

// Each calls visit with each entry of an archive, whose name is then clean and within the archive's folder.
func Each(source io.Reader, visit func(*tar.Header, io.Reader) error) error {
	for archive := tar.NewReader(source); ; {
		header, err := archive.Next()
		if err == io.EOF {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Name = path.Clean(header.Name); !filepath.IsLocal(header.Name) {
			return fmt.Errorf("%.200q lies outside the archive's folder", header.Name)
		}
		if err := visit(header, archive); err != nil {
			return err
		}
	}
}

// Create makes an entry under a name that must be free, unless both are folders. Its parent must exist.
func Create(root *os.Root, name string, header *tar.Header, content io.Reader) error {
	mode := fs.FileMode(header.Mode).Perm()
	switch header.Typeflag {
	case tar.TypeDir:
		return root.MkdirAll(name, mode|0o700)
	case tar.TypeSymlink:
		return root.Symlink(header.Linkname, name)
	case tar.TypeReg:
	default:
		return fmt.Errorf("%.200q is not a file, a folder or a symbolic link", header.Name)
	}
	file, err := root.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	buffer := buffers.Get().(*[bufferSize]byte)
	defer buffers.Put(buffer)
	_, err = io.CopyBuffer(struct{ io.Writer }{file}, content, buffer[:])
	if err = errors.Join(err, file.Chmod(mode), file.Close()); err == nil {
		err = root.Chtimes(name, header.ModTime, header.ModTime)
	}
	if err != nil {
		_ = root.Remove(name) // half a file must not pass for a whole one
	}
	return err
}

// troubleRecord is one that other programs ignore.
const troubleRecord = "comment"

// Complain adds word of something that was left out of an archive.
func Complain(archive *tar.Writer, err error) error {
	return archive.WriteHeader(&tar.Header{Typeflag: tar.TypeXGlobalHeader, PAXRecords: map[string]string{troubleRecord: err.Error()}})
}

// Complaint returns what Complain added, if that is what the header is.
func Complaint(header *tar.Header) (text string, is bool) {
	return header.PAXRecords[troubleRecord], header.Typeflag == tar.TypeXGlobalHeader
}

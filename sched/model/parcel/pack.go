// Package parcel moves trees of files as tar archives: a job's inputs to its nodes, and its results back.
package parcel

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
	"slices"
	"strings"
	"syscall"
)

// Tree is a file or a folder, and the name that it has in an archive. A folder named "." gives only what it holds.
type Tree struct {
	Path, Name string
	// Portable follows the links that would lead nowhere on another machine, and Path itself if it is one.
	Portable bool
}

type entry struct {
	path, name, link string
	info             fs.FileInfo
}

// walk visits in the order of names, so that the same tree gives the same archive. It passes over pipes, sockets and devices.
func (t Tree) walk(visit func(entry) error, trouble func(error) error) error {
	var descend func(e entry, depth int, above []fs.FileInfo) error
	descend = func(e entry, depth int, above []fs.FileInfo) (err error) {
		if e.info, err = os.Lstat(e.path); err == nil && e.info.Mode()&fs.ModeSymlink != 0 {
			e.link, err = os.Readlink(e.path)
			if target, targetErr := os.Stat(e.path); t.Portable && targetErr == nil && leadsOut(e.link, depth) {
				e.info, e.link, depth = target, "", 0
			}
		}
		switch {
		case err != nil:
			return trouble(err)
		case e.link != "" || e.info.Mode().IsRegular():
			return visit(e)
		case !e.info.IsDir():
			return nil
		case slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(other, e.info) }):
			return trouble(fmt.Errorf("%s is a link to a folder that holds it", e.path))
		}
		children, err := os.ReadDir(e.path)
		if err != nil {
			return trouble(err)
		}
		if e.name != "." {
			err = visit(e)
		}
		for i := 0; i < len(children) && err == nil; i++ {
			err = descend(entry{path: e.path + "/" + children[i].Name(), name: path.Join(e.name, children[i].Name())}, depth+1, append(above, e.info))
		}
		return err
	}
	return descend(entry{path: t.Path, name: t.Name}, 0, nil)
}

// leadsOut reports whether a link that lies so deep in a tree points out of it.
func leadsOut(link string, depth int) bool {
	return depth == 0 || filepath.IsAbs(link) || !filepath.IsLocal(strings.Repeat("x/", depth-1)+link)
}

// Size returns the bytes in the tree's files, and how many those are.
func (t Tree) Size(trouble func(error) error) (bytes, files int64, err error) {
	err = t.walk(func(e entry) error {
		if e.info.Mode().IsRegular() {
			bytes += e.info.Size()
		}
		if !e.info.IsDir() {
			files++
		}
		return nil
	}, trouble)
	return bytes, files, err
}

// Pack adds the tree to an archive. What cannot be read is left out if trouble returns nil for it.
func (t Tree) Pack(archive *tar.Writer, trouble func(error) error) error {
	buffer := make([]byte, bufferSize)
	return t.walk(func(e entry) error {
		header := &tar.Header{Name: e.name, Linkname: e.link, Mode: int64(e.info.Mode().Perm()), Format: tar.FormatPAX}
		switch {
		case e.link != "":
			header.Typeflag = tar.TypeSymlink
			return archive.WriteHeader(header)
		case e.info.IsDir():
			header.Typeflag = tar.TypeDir
			return archive.WriteHeader(header)
		}
		file, err := os.OpenFile(e.path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // in case it has become a pipe
		if err != nil {
			return trouble(err)
		}
		defer file.Close()
		header.Typeflag, header.Size, header.ModTime = tar.TypeReg, e.info.Size(), e.info.ModTime()
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		copied, err := io.CopyBuffer(archive, struct{ io.Reader }{file}, buffer)
		if after, statErr := file.Stat(); errors.Is(err, tar.ErrWriteTooLong) || cmp.Or(err, statErr) == nil && (copied != header.Size || !after.ModTime().Equal(header.ModTime)) {
			return fmt.Errorf("%s changed while it was being read", e.path)
		}
		return err
	}, trouble)
}

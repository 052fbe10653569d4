package parcel_test

import (
	"archive/tar"
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/covey-sched/covey/sched/model/parcel"
)

func TestNothingIsUnpackedOutsideTheFolder(t *testing.T) {
	outside := t.TempDir()
	for name, headers := range map[string][]tar.Header{
		"a path upwards":   {{Name: "a/../../file"}},
		"an absolute path": {{Name: outside + "/file"}},
		"through a link":   {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "link/file"}},
		"onto a link":      {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside + "/file"}, {Name: "link"}},
		"a hard link":      {{Name: "link", Typeflag: tar.TypeLink, Linkname: outside}},
		"a device":         {{Name: "disk", Typeflag: tar.TypeBlock}},
	} {
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for _, header := range headers {
			if err := writer.WriteHeader(&header); err != nil {
				t.Fatal(err)
			}
		}
		dir, _ := os.MkdirTemp(outside, "inside")
		root, err := os.OpenRoot(dir)
		if err != nil {
			t.Fatal(err)
		}
		err = parcel.Each(&archive, func(header *tar.Header, content io.Reader) error {
			return parcel.Create(root, header.Name, header, content)
		})
		if _, statErr := os.Lstat(filepath.Join(outside, "file")); err == nil || statErr == nil || root.Close() != nil {
			t.Errorf("%s: got %v, and outside %v", name, err, statErr)
		}
	}
}

package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// tarOf takes entries such as "folder/", "file=content", "link -> target" and "hard => target", or headers.
func tarOf(t *testing.T, entries ...any) []byte {
	var content bytes.Buffer
	archive := tar.NewWriter(&content)
	for _, entry := range entries {
		header, isHeader := entry.(*tar.Header)
		line, text := fmt.Sprint(entry), ""
		switch words := strings.SplitN(line, " ", 3); {
		case isHeader:
		case len(words) == 3 && words[1] == "->":
			header = &tar.Header{Name: words[0], Linkname: words[2], Typeflag: tar.TypeSymlink}
		case len(words) == 3 && words[1] == "=>":
			header = &tar.Header{Name: words[0], Linkname: words[2], Typeflag: tar.TypeLink}
		case strings.HasSuffix(line, "/") && !strings.Contains(line, "="):
			header = &tar.Header{Name: line, Mode: 0o755, Typeflag: tar.TypeDir}
		default:
			line, text, _ = strings.Cut(line, "=")
			header = &tar.Header{Name: line, Mode: 0o644, Size: int64(len(text))}
		}
		check(t, archive.WriteHeader(header))
		_, err := archive.Write([]byte(text))
		check(t, err)
	}
	check(t, archive.Close())
	return content.Bytes()
}

// listing is in the form that tarOf takes.
func listing(t *testing.T, dir string) string {
	var lines []string
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if target, notLink := os.Readlink(filepath.Join(dir, name)); notLink == nil {
			lines = append(lines, name+" -> "+target)
		} else if !entry.IsDir() {
			text, _ := os.ReadFile(filepath.Join(dir, name))
			lines = append(lines, name+"="+string(text))
		} else if name != "." {
			lines = append(lines, name+"/")
		}
		return err
	}))
	return strings.Join(lines, ", ")
}

func newTree(t *testing.T, dir string) *tree {
	check(t, os.MkdirAll(dir, 0o700))
	root, err := os.Open(dir)
	check(t, err)
	t.Cleanup(func() { _ = root.Close() })
	return &tree{root: root, bytes: 100, entries: 20}
}

// TestLayers takes layers apart at "|". OUT is a folder beside the image's, which must stay as it is.
func TestLayers(t *testing.T) {
	for _, test := range []struct{ name, layers, want string }{
		{"folders are implied", "./, ./a/b/c=1, /d=2", "a/, a/b/, a/b/c=1, d=2"},
		{"kinds replace each other", "a/x=1, b=1, c -> a, d/x=1 | a=2, b/, c/, d/", "a=2, b/, c/, d/, d/x=1"},
		{"whiteouts", "a/x=1, b=1, c=1 | .wh.a=, .wh.b=, .wh.none=", "c=1"},
		{"a whiteout spares its own layer", "a/old=1 | a/new=2, .wh.a=", "a/, a/new=2"},
		{"opaque, however late", "a/b/old=1, a/c=1, d=1 | a/b/new=2, a/.wh..wh..opq=, a/e=2", "a/, a/b/, a/b/new=2, a/e=2, d=1"},
		{"links within the image", "run/, var/run -> /run, lib -> usr/lib, usr/lib/ | var/run/a=1, lib/b=2", "lib -> usr/lib, run/, run/a=1, usr/, usr/lib/, usr/lib/b=2, var/, var/run -> /run"},
		{"a hard link keeps the old content", "a=1, b => a | a=2", "a=2, b=1"},

		{"dots", "../out/kept=lost", "leads out of the image"},
		{"dots further in", "a/../../out/new=1", "leads out of the image"},
		{"through an absolute link", "a -> OUT | a/new=1", "a folder that the image lacks"},
		{"through a relative link", "out/, a -> ../out | a/kept=1", "a -> ../out, out/, out/kept=1"},
		{"onto a link", "a -> ../out/kept | a=1", "a=1"},
		{"a folder onto a link", "a -> ../out | a/, a/kept=1", "a/, a/kept=1"},
		{"a link that loops", "a -> a, a/b=1", "too many levels"},
		{"a whiteout through a link", "out/, a -> ../out | a/.wh.kept=, a/.wh..wh..opq=", "a -> ../out, out/"},
		{"a whiteout of a link", "a -> ../out | .wh.a=, b=1", "b=1"},
		{"a whiteout of the folder above", ".wh...=", "whiteout of no file"},
		{"a hard link out", "a => ../out/kept", "leads out of the image"},
		{"a hard link through a link", "a -> OUT, b => a/kept", "a file that the image lacks"},
		{"a hard link to a link", "a -> ../out/kept, b => a | b=1", "a -> ../out/kept, b=1"},
		{"too many bytes", "a=" + strings.Repeat("x", 60) + " | a=" + strings.Repeat("x", 60), "unpacks to more than the limit"},
		{"too many files", strings.Repeat("a/", 30) + "b=", "more than the limit of"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := t.TempDir()
			root, out := filepath.Join(dir, "root"), filepath.Join(dir, "out")
			check(t, errors.Join(os.Mkdir(out, 0o700), os.WriteFile(out+"/kept", []byte("kept"), 0o600)))
			into := newTree(t, root)
			var err error
			for layer := range strings.SplitSeq(strings.ReplaceAll(test.layers, "OUT", out), " | ") {
				var entries []any
				for entry := range strings.SplitSeq(layer, ", ") {
					entries = append(entries, entry)
				}
				err = errors.Join(err, into.apply(bytes.NewReader(tarOf(t, entries...))))
			}
			if got := listing(t, root); err == nil && got != test.want || err != nil && !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %q and %v, want %q", got, err, test.want)
			}
			if got := listing(t, out); got != "kept=kept" {
				t.Errorf("outside the image there is now %q", got)
			}
		})
	}
}

func TestLayersGiveNoPrivilege(t *testing.T) {
	dir, written := t.TempDir(), time.Unix(1_000_000_000, 0)
	check(t, newTree(t, dir).apply(bytes.NewReader(tarOf(t,
		&tar.Header{Name: "su", Mode: 0o6755, ModTime: written},
		&tar.Header{Name: "shadow", Mode: 0},
		&tar.Header{Name: "closed", Mode: 0o2555, Typeflag: tar.TypeDir}, "closed/inside=",
		&tar.Header{Name: "tmp", Mode: 0o1777, Typeflag: tar.TypeDir},
		&tar.Header{Name: "disk", Mode: 0o666, Typeflag: tar.TypeBlock, Devmajor: 8},
		&tar.Header{Name: "null", Mode: 0o666, Typeflag: tar.TypeChar, Devmajor: 1, Devminor: 3},
	))))
	want := map[string]fs.FileMode{"su": 0o755, "shadow": 0o600, "closed": fs.ModeDir | 0o755, "tmp": fs.ModeDir | fs.ModeSticky | 0o777}
	entries, err := os.ReadDir(dir)
	if check(t, err); len(entries) != len(want) {
		t.Errorf("there are %v", entries)
	}
	for _, entry := range entries {
		info, err := entry.Info()
		if check(t, err); info.Mode() != want[entry.Name()] || entry.Name() == "su" && !info.ModTime().Equal(written) {
			t.Errorf("%s has the mode %v and the time %v", entry.Name(), info.Mode(), info.ModTime())
		}
	}
}

func TestLayerLargerThanTheDisk(t *testing.T) {
	var header bytes.Buffer
	check(t, tar.NewWriter(&header).WriteHeader(&tar.Header{Name: "huge", Size: 1 << 60}))
	into := newTree(t, t.TempDir())
	into.bytes = 1 << 61
	if err := into.apply(&header); !errors.Is(err, errDiskFull) {
		t.Errorf("got %v", err)
	}
}

package image

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/sched/model"
)

const (
	maxDocument = 8 * model.MiB
	maxMembers  = 100_000
	// maxNesting bounds links to links, and indexes of indexes.
	maxNesting = 4
)

// archive is what `docker save` or `podman save` writes. The library's own reader knows no plain
// OCI layout, goes through the file again for each layer, and takes all to be compressed alike.
type archive struct {
	files map[string]*io.SectionReader
	links map[string]string
}

// fromArchive keeps a gzipped one unzipped, and without a name, on the disk that scratch is on.
func fromArchive(file, scratch *os.File) (*source, error) {
	if zipped, err := gzip.NewReader(io.NewSectionReader(file, 0, 1<<62)); err == nil {
		if file, err = spool(zipped, scratch); err != nil {
			return nil, err
		}
	}
	a, err := readArchive(file)
	if err != nil {
		return nil, faultf("it is not an archive from `docker save`: %v", err)
	}
	entry, err := a.findImage()
	if err != nil {
		return nil, err
	}
	found := &source{}
	if found.config, err = a.decode[v1.ConfigFile](entry.Config); err != nil {
		return nil, err
	}
	for _, name := range entry.Layers {
		content, err := a.open(name)
		if err != nil {
			return nil, err
		}
		layer, err := partial.CompressedToLayer(storedLayer{content: content})
		if err != nil {
			return nil, err
		}
		found.layers = append(found.layers, layer)
	}
	return found, nil
}

func spool(content io.Reader, folder *os.File) (*os.File, error) {
	const step = 16 * model.MiB
	file, err := os.OpenFile(below(folder, "."), unix.O_TMPFILE|os.O_RDWR, 0o600)
	for size := model.Bytes(0); err == nil; size += step {
		if size > model.MaxImage {
			return nil, faultf("the archive unpacks to more than the limit of %s", model.MaxImage)
		}
		if err = checkRoom(folder, step); err == nil {
			_, err = io.CopyN(file, content, int64(step))
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return file, nil
}

func readArchive(file io.ReaderAt) (*archive, error) {
	a := &archive{files: map[string]*io.SectionReader{}, links: map[string]string{}}
	whole := io.NewSectionReader(file, 0, 1<<62)
	members := tar.NewReader(whole)
	for range maxMembers {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return a, nil
		} else if err != nil {
			return nil, err
		}
		switch name := path.Clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			offset, _ := whole.Seek(0, io.SeekCurrent)
			a.files[name] = io.NewSectionReader(file, offset, header.Size)
		case tar.TypeSymlink: // the older layout has one for a layer that is repeated
			a.links[name] = path.Join(path.Dir(name), header.Linkname)
		case tar.TypeLink:
			a.links[name] = path.Clean(header.Linkname)
		}
	}
	return nil, errors.New("it has too many files")
}

func (a *archive) open(name string) (*io.SectionReader, error) {
	target := path.Clean(name)
	for range maxNesting {
		target = cmp.Or(a.links[target], target)
	}
	if a.files[target] == nil {
		return nil, faultf("the archive lacks %.100q", name)
	}
	return io.NewSectionReader(a.files[target].Outer()), nil
}

func (a *archive) decode[T any](name string) (*T, error) {
	content, err := a.open(name)
	if err != nil {
		return nil, err
	}
	document := new(T)
	if err := json.NewDecoder(io.LimitReader(content, int64(maxDocument))).Decode(document); err != nil {
		return nil, faultf("%.100q in the archive cannot be read: %v", name, err)
	}
	return document, nil
}

// findImage returns the one image that there is for this machine, or else any, which is then refused for its platform.
func (a *archive) findImage() (*tarball.Descriptor, error) {
	all, err := a.decode[tarball.Manifest]("manifest.json")
	if a.files["manifest.json"] == nil && a.files["index.json"] != nil {
		all = &tarball.Manifest{}
		err = a.list("index.json", all, map[string]bool{})
	}
	if err != nil {
		return nil, err
	}
	var suitable tarball.Manifest
	for _, entry := range *all {
		if config, err := a.decode[v1.ConfigFile](entry.Config); err == nil && checkPlatform(config) == nil {
			suitable = append(suitable, entry)
		}
	}
	switch {
	case len(suitable) > 1:
		return nil, faultf("the archive has %d images; save just the one to run", len(suitable))
	case len(*all) == 0:
		return nil, faultf("the archive has no image")
	}
	return &append(suitable, *all...)[0], nil
}

// list adds the images below an index or a manifest of the OCI layout, which may lack those of some platforms.
func (a *archive) list(name string, all *tarball.Manifest, seen map[string]bool) error {
	blob := func(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }
	if seen[name] || a.files[name] == nil {
		return nil
	}
	seen[name] = true
	document, err := a.decode[struct {
		Manifests, Layers []v1.Descriptor
		Config            *v1.Descriptor
	}](name)
	if err != nil {
		return err
	}
	if document.Config != nil {
		entry := tarball.Descriptor{Config: blob(*document.Config)}
		for _, layer := range document.Layers {
			entry.Layers = append(entry.Layers, blob(layer))
		}
		*all = append(*all, entry)
	}
	for _, child := range document.Manifests {
		err = cmp.Or(err, a.list(blob(child), all, seen))
	}
	return err
}

// storedLayer has just what the library needs to undo whichever compression it finds.
type storedLayer struct {
	partial.CompressedLayer
	content io.Reader
}

func (l storedLayer) Compressed() (io.ReadCloser, error) { return io.NopCloser(l.content), nil }

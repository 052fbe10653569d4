// Package images fills in a submission's image from the submitter's machine: it stores an archive, or finds a registry's login.
package images

import (
	"archive/tar"
	"bufio"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"

	"github.com/covey-sched/covey/sched/model"
)

// ArchivePath returns the file that a value of --image names, if it does. That goes by its form
// alone, since a program in the current folder often has the name of its image.
func ArchivePath(given string) (string, bool) {
	for _, scheme := range []string{"docker-archive:", "oci-archive:"} {
		if file, found := strings.CutPrefix(given, scheme); found {
			return file, true
		}
	}
	return given, strings.IndexAny(given, "/.~") == 0 ||
		slices.ContainsFunc([]string{".tar", ".tar.gz", ".tgz"}, func(suffix string) bool { return strings.HasSuffix(strings.ToLower(given), suffix) })
}

// FindLogin returns what docker or podman has for the registry of a reference, or nil. It may run their credential helper.
func FindLogin(ctx context.Context, reference string) (*model.Login, error) {
	parsed, err := name.ParseReference(reference)
	if err != nil {
		return nil, nil //nolint:nilerr // the node says what is wrong with it
	}
	var found *authn.AuthConfig
	source, err := authn.Resolve(ctx, authn.DefaultKeychain, parsed.Context())
	if err == nil && source != authn.Anonymous {
		found, err = authn.Authorization(ctx, source)
	}
	if err != nil {
		return nil, fmt.Errorf("docker's login for %s cannot be read: %w", parsed.Context().RegistryStr(), err)
	} else if found == nil {
		return nil, nil
	}
	return &model.Login{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}, nil
}

// OpenArchive returns a file that looks like the output of `docker save`, so that a wrong one is refused before it is sent.
func OpenArchive(file string) (*os.File, error) {
	if info, err := os.Stat(file); err != nil {
		return nil, model.Errorf(model.Invalid, "the image archive %s cannot be read: %v", file, errors.Unwrap(err))
	} else if !info.Mode().IsRegular() {
		return nil, model.Errorf(model.Invalid, "the image archive %s is not a file; `docker save -o %s.tar` makes one", file, filepath.Base(file))
	}
	archive, err := os.Open(file)
	if err != nil {
		return nil, model.Errorf(model.Invalid, "the image archive cannot be read: %v", err)
	}
	if err := checkArchive(archive); err != nil {
		_ = archive.Close()
		return nil, model.Errorf(model.Invalid, "%s is not an image archive from `docker save`: %v", file, err)
	}
	return archive, nil
}

func checkArchive(file io.ReaderAt) error {
	const anySize = 1 << 62
	var content io.Reader = io.NewSectionReader(file, 0, anySize)
	if zipped, err := gzip.NewReader(bufio.NewReaderSize(io.NewSectionReader(file, 0, anySize), 1<<20)); err == nil {
		content = zipped
	}
	verdict := errors.New("it has no manifest.json or index.json, like one from `docker export`")
	for members := tar.NewReader(content); ; {
		header, err := members.Next()
		if errors.Is(err, io.EOF) {
			return verdict
		} else if err != nil {
			return fmt.Errorf("it is no tar file, or is cut short (%w)", err)
		}
		if member := path.Clean(header.Name); member == "manifest.json" || member == "index.json" {
			verdict = json.NewDecoder(io.LimitReader(members, int64(model.MaxRequest))).Decode(new(any))
		}
	}
}

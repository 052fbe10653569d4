package image

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

func TestMain(m *testing.M) {
	if len(os.Args) > 1 && os.Args[1] == wire.ImageCommand {
		if err := RunPuller(); err != nil {
			panic(err)
		}
		return
	}
	m.Run()
}

func zip(t *testing.T, content []byte) []byte {
	var zipped bytes.Buffer
	writer := gzip.NewWriter(&zipped)
	_, _ = writer.Write(content)
	check(t, writer.Close())
	return zipped.Bytes()
}

func configOf(arch string, layers ...[]byte) []byte {
	var sums []string
	for _, layer := range layers {
		sums = append(sums, fmt.Sprintf(`"sha256:%x"`, sha256.Sum256(layer)))
	}
	return fmt.Appendf(nil, `{"os": "linux", "architecture": %q, "config": {"Entrypoint": ["a"], "Cmd": ["b"]}, "rootfs": {"diff_ids": [%s]}}`, arch, strings.Join(sums, ","))
}

func file(name string, content []byte) string { return name + "=" + string(content) }
func blobPath(content []byte) string          { return fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(content)) }
func blob(content []byte) string              { return file(blobPath(content), content) }
func pointer(content []byte) string {
	return fmt.Sprintf(`{"digest": "sha256:%x"}`, sha256.Sum256(content))
}

func requestFor(t *testing.T, archive []byte) *Request {
	request := &Request{User: account.Own(), Archive: filepath.Join(t.TempDir(), "archive")}
	request.Image = model.Image{Name: "saved.tar", Archive: "stored", Digest: fmt.Sprintf("%x", sha256.Sum256(archive))}
	check(t, os.WriteFile(request.Archive, archive, 0o600))
	return request
}

func savedImage(t *testing.T, text string) []byte {
	layer := tarOf(t, "a="+text)
	return tarOf(t, file("c", configOf(runtime.GOARCH, layer)), file("l", layer), `manifest.json=[{"Config": "c", "Layers": ["l"]}]`)
}

func TestArchives(t *testing.T) {
	first, second := tarOf(t, "a=1", "b=1"), tarOf(t, "b=2", "c=2")
	config, foreign := configOf(runtime.GOARCH, first, second, first), configOf("s390x", second)
	older := func(config, second []byte, images int) []byte {
		const entry = `{"Config": "c.json", "Layers": ["1/layer.tar", "2/layer.tar", "3/layer.tar"]}`
		return tarOf(t, file("c.json", config), file("1/layer.tar", first), file("2/layer.tar", second), "3/layer.tar -> ../1/layer.tar",
			"manifest.json=["+strings.Join(slices.Repeat([]string{entry}, images), ",")+"]")
	}
	packed := zip(t, second)
	manifest := fmt.Appendf(nil, `{"config": %s, "layers": [%s, %s, %[2]s]}`, pointer(config), pointer(first), pointer(packed))
	other := fmt.Appendf(nil, `{"config": %s, "layers": [%s]}`, pointer(foreign), pointer(packed))
	index := fmt.Appendf(nil, `{"manifests": [%s, %s, %s]}`, pointer([]byte("not saved")), pointer(other), pointer(manifest))
	layout := []any{blob(first), blob(packed), blob(config), blob(foreign), blob(manifest), blob(other), blob(index), `index.json={"manifests": [` + pointer(index) + "]}"}
	listed := fmt.Sprintf(`manifest.json=[{"Config": %q, "Layers": [%q, %q, %[2]q]}]`, blobPath(config), blobPath(first), blobPath(packed))

	for _, test := range []struct {
		name      string
		archive   []byte
		cause     model.Cause
		complaint string
	}{
		{name: "docker's older layout", archive: older(config, second, 1)},
		{name: "gzipped", archive: zip(t, older(config, second, 1))},
		{name: "docker's OCI layout", archive: tarOf(t, append(slices.Clone(layout), listed)...)},
		{name: "a plain OCI layout of several platforms", archive: tarOf(t, layout...)},
		{"two images", older(config, second, 2), model.CauseCannotStart, "has 2 images"},
		{"no image", older(config, second, 0), model.CauseCannotStart, "has no image"},
		{"a changed layer", older(config, tarOf(t, "b=3"), 1), model.CauseCannotStart, "layer 2: its content does not match"},
		{"a missing layer", tarOf(t, blob(config), listed), model.CauseCannotStart, "the archive lacks"},
		{"no tar file", []byte("text"), model.CauseCannotStart, "not an archive"},
		{"another platform", older(foreign, second, 1), model.CausePassedOver, "it is for linux/s390x"},
	} {
		t.Run(test.name, func(t *testing.T) {
			cache := NewCache(t.TempDir())
			staged, ending := cache.Get(t.Context(), requestFor(t, test.archive))
			switch {
			case ending != nil && (ending.Cause != test.cause || !strings.Contains(ending.Detail, test.complaint) || listing(t, cache.dir) != ""):
				t.Errorf("got %v, which leaves %q", ending, listing(t, cache.dir))
			case ending == nil && (test.complaint != "" || listing(t, staged.Root) != "a=1, b=1, c=2" || !slices.Equal(staged.Command, []string{"a", "b"})):
				t.Errorf("got %q with %v", listing(t, staged.Root), staged)
			}
		})
	}
}

func TestDownloadThatBreaksOff(t *testing.T) {
	layer := tarOf(t, "a="+strings.Repeat("x", 10_000))
	config := configOf(runtime.GOARCH, layer)
	sized := func(content []byte) string {
		return fmt.Sprintf(`{"digest": "sha256:%x", "size": %d}`, sha256.Sum256(content), len(content))
	}
	manifest := fmt.Appendf(nil, `{"schemaVersion": 2, "config": %s, "layers": [%s]}`, sized(config), sized(layer))
	var broken atomic.Bool
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for _, content := range [][]byte{layer, config, manifest} {
			if strings.HasSuffix(r.URL.Path, path.Base(blobPath(content))) {
				w.Header().Set("Content-Length", fmt.Sprint(len(content)))
				w.Header().Set("Content-Type", "application/vnd.oci.image.manifest.v1+json")
				if len(content) == len(layer) && !broken.Swap(true) {
					content = content[:5000]
				}
				_, _ = w.Write(content)
			}
		}
	}))
	defer registry.Close()
	image := model.Image{Name: registry.Listener.Addr().String() + "/tools", Digest: fmt.Sprintf("sha256:%x", sha256.Sum256(manifest))}
	staged, ending := NewCache(t.TempDir()).Get(t.Context(), &Request{Image: image, User: account.Own()})
	if ending != nil || len(listing(t, staged.Root)) != 10_002 || !broken.Load() {
		t.Errorf("got %v", ending)
	}
}

func TestPruning(t *testing.T) {
	cache := NewCache(t.TempDir())
	images := map[string]*wire.StagedImage{}
	for _, name := range []string{"fresh", "old", "old but held"} {
		staged, ending := cache.Get(t.Context(), requestFor(t, savedImage(t, name)))
		if images[name] = staged; ending != nil {
			t.Fatal(ending)
		}
	}
	age := func(name string) {
		check(t, os.Chtimes(filepath.Join(images[name].Root, "..", defaultsFile), time.Time{}, time.Now().Add(-keepUnused-time.Hour)))
	}
	expect := func(want ...string) {
		t.Helper()
		cache.Prune()
		left, _ := os.ReadDir(cache.dir)
		for _, name := range want {
			if got := listing(t, images[name].Root); got != "a="+name || len(left) != len(want) {
				t.Errorf("%s has %q, and there are %v", name, got, left)
			}
		}
	}
	release, err := Hold(images["old but held"])
	check(t, err)
	check(t, os.MkdirAll(filepath.Join(cache.dir, "cut short", filesFolder), 0o700))
	age("old")
	age("old but held")
	expect("fresh", "old but held")
	if _, err := Hold(images["old"]); !errors.Is(err, ErrPruned) {
		t.Errorf("holding an image that is gone gives %v", err)
	}
	release()
	expect("fresh", "old but held") // which has just been used
	age("old but held")
	expect("fresh")
}

// Package image pins OCI images to digests, and keeps them unpacked on a node, for each user apart.
package image

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/covey-sched/covey/agent/account"
	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

// An image's folder is the node's own. Its files are the user's, and the node reads none of them.
const (
	filesFolder = "root"
	// defaultsFile says that the files are whole, and its time when they were last used.
	defaultsFile = "defaults"
)

var retryPauses = [...]time.Duration{time.Second / 2, 5 * time.Second}

// Cache is the images in a data folder.
type Cache struct {
	dir string
	// busy has a channel for each image that is being pulled or removed, which is closed when that is over.
	busy sync.Map
}

// NewCache touches no disk until it is used.
func NewCache(dataDir string) *Cache { return &Cache{dir: filepath.Join(dataDir, "images")} }

// Request asks for an image on a user's behalf.
type Request struct {
	Image model.Image
	Login model.Login
	User  account.Account
	// Archive is the path of the image's, if it has one.
	Archive string
}

// Get returns an image, which it pulls unless it is there. Otherwise it says how the job's containers end.
func (c *Cache) Get(ctx context.Context, request *Request) (*wire.StagedImage, *model.Ending) {
	dir := filepath.Join(c.dir, fmt.Sprintf("%d-%x", request.User.UID, sha256.Sum256([]byte(request.Image.Digest))))
	result, err := c.get(ctx, request, dir)
	for _, pause := range retryPauses {
		if err == nil && result.MayPass {
			time.Sleep(pause)
			result, err = c.get(ctx, request, dir)
		}
	}
	if err == nil && result.DiskFull && c.prune(func(time.Time) bool { return true }) {
		result, err = c.get(ctx, request, dir)
	}
	ending := &model.Ending{Cause: model.CausePassedOver}
	switch {
	case err != nil:
		result.Failure = err.Error()
	case result.Failure == "":
		return &wire.StagedImage{ImageDefaults: result.Defaults, Root: filepath.Join(dir, filesFolder)}, nil
	case result.Faulty:
		ending.Cause = model.CauseCannotStart
	}
	ending.Detail = fmt.Sprintf("the image %.100s: %.300s", request.Image.Name, result.Failure)
	return nil, ending
}

// claim returns how to give dir up again, or else what is closed when its present holder has.
func (c *Cache) claim(dir string) (release func(), released <-chan struct{}) {
	own := make(chan struct{})
	if other, taken := c.busy.LoadOrStore(dir, own); taken {
		return nil, other.(chan struct{})
	}
	return func() { c.busy.Delete(dir); close(own) }, nil
}

func (c *Cache) get(ctx context.Context, request *Request, dir string) (result pullResult, err error) {
	release, released := c.claim(dir)
	for ; release == nil; release, released = c.claim(dir) {
		select {
		case <-released:
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
	defer release()
	marker := filepath.Join(dir, defaultsFile)
	if stored, err := os.ReadFile(marker); err == nil && model.Decode(stored, &result.Defaults) == nil {
		return result, touch(marker)
	}
	if result, err = fill(ctx, request, dir); err == nil && result.Failure == "" {
		return result, renameio.WriteFile(marker, model.Encode(&result.Defaults), 0o600, renameio.WithTempDir(dir))
	}
	return result, errors.Join(err, os.RemoveAll(dir))
}

func touch(path string) error { return os.Chtimes(path, time.Time{}, time.Now()) }

// makeFolders returns the one for an image's files, which only user may enter.
func makeFolders(dir string, user *account.Account) (*os.File, error) {
	root := filepath.Join(dir, filesFolder)
	err := errors.Join(os.RemoveAll(dir), os.MkdirAll(root, 0o700), os.Chmod(dir, 0o711), os.Chmod(filepath.Dir(dir), 0o711))
	if err == nil && int(user.UID) != os.Geteuid() {
		err = os.Lchown(root, int(user.UID), int(user.GID))
	}
	if err != nil {
		return nil, err
	}
	return os.Open(root)
}

// fill has a puller unpack the image into dir.
func fill(ctx context.Context, request *Request, dir string) (result pullResult, err error) {
	user := &request.User
	root, err := makeFolders(dir, user)
	if err != nil {
		return result, err
	}
	defer root.Close()
	puller := exec.CommandContext(ctx, "/proc/self/exe", wire.ImageCommand, wire.StepPull)
	puller.Args[0], puller.Dir, puller.Env, puller.ExtraFiles = "covey", "/", networkSettings(), []*os.File{root}
	puller.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	if int(user.UID) != os.Geteuid() {
		puller.SysProcAttr.Credential = &syscall.Credential{Uid: user.UID, Gid: user.GID, Groups: user.Groups}
	}
	if request.Archive != "" {
		archive, err := os.Open(request.Archive)
		if err != nil {
			return result, err
		}
		defer archive.Close()
		puller.ExtraFiles = append(puller.ExtraFiles, archive)
	}
	puller.Stdin = bytes.NewReader(model.Encode(&pullOrder{request.Image, request.Login}))
	output, err := puller.StdoutPipe()
	if err != nil {
		return result, err
	}
	runtime.LockOSThread() // the death signal fires when the forking thread ends
	defer runtime.UnlockOSThread()
	if err := puller.Start(); err != nil {
		return result, err
	}
	answer, _ := io.ReadAll(io.LimitReader(output, int64(model.MaxRequest)))
	if err := errors.Join(output.Close(), puller.Wait()); err != nil {
		return result, fmt.Errorf("the process that unpacks it ended early: %w", err)
	}
	return result, model.Decode(answer, &result)
}

// networkSettings is all of the node's environment that a puller gets, since its user can read that.
func networkSettings() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(entry), "=")
		return !slices.Contains([]string{"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"}, name)
	})
}

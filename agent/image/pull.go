package image

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"golang.org/x/sys/unix"

	"github.com/covey-sched/covey/agent/wire"
	"github.com/covey-sched/covey/sched/model"
)

const (
	// stallPatience is how long a registry may send nothing.
	stallPatience = 2 * time.Minute
	// The descriptors that a puller inherits.
	pullerFolder  = 3
	pullerArchive = 4
)

// fault is an error in the image itself, which no other node would be spared.
type fault struct{ error }

func faultf(format string, args ...any) error { return fault{fmt.Errorf(format, args...)} }

type source struct {
	config *v1.ConfigFile
	layers []v1.Layer
}

type pullOrder struct {
	Image model.Image
	Login model.Login
}

type pullResult struct {
	Defaults wire.ImageDefaults
	// Failure is empty for a success. The rest say that it is the fault of the image, of a full disk or of the network.
	Failure                   string
	Faulty, DiskFull, MayPass bool
}

// RunPuller is the process that fetches and unpacks one image. It runs as the job's owner, so root parses none of it.
func RunPuller() error {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0) // or an image could take the node with it
	var order pullOrder
	encoded, err := io.ReadAll(os.Stdin)
	if err = cmp.Or(err, model.Decode(encoded, &order)); err != nil {
		return err
	}
	var archive *os.File
	if order.Image.Archive != "" { // otherwise the number may be in other use
		archive = os.NewFile(pullerArchive, "archive")
	}
	var result pullResult
	if result.Defaults, err = pull(&order, archive, os.NewFile(pullerFolder, "root")); err != nil {
		_, result.Faulty = errors.AsType[fault](err)
		result.Failure, result.DiskFull = fmt.Sprintf("%.300v", err), errors.Is(err, errDiskFull)
		result.MayPass = archive == nil && mayPass(err)
	}
	_, err = os.Stdout.Write(model.Encode(&result))
	return err
}

func pull(order *pullOrder, archive, root *os.File) (defaults wire.ImageDefaults, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	stalled := time.AfterFunc(stallPatience, cancel)
	defer stalled.Stop()
	var found *source
	if order.Image.Archive != "" {
		found, err = fromArchive(archive, root)
	} else {
		found, err = fromRegistry(ctx, &order.Image, order.Login)
	}
	if err == nil {
		defaults, err = defaultsOf(found.config)
	}
	if err == nil {
		err = found.unpack(&tree{root: root, bytes: model.MaxImage, entries: model.MaxImageFiles}, func() { stalled.Reset(stallPatience) })
	}
	if errors.Is(err, context.Canceled) {
		return defaults, fmt.Errorf("the registry sent nothing for %s", model.FormatDuration(stallPatience))
	} else if err != nil {
		return defaults, err
	}
	return defaults, unix.Syncfs(int(root.Fd())) // a crash must not leave half of it, marked as whole
}

func checkPlatform(config *v1.ConfigFile) error {
	if own := ownPlatform(); config.OS != "" && config.OS != own.OS || config.Architecture != "" && config.Architecture != own.Architecture {
		return fmt.Errorf("it is for %s/%s, and the node is %s", config.OS, config.Architecture, own)
	}
	return nil
}

func defaultsOf(config *v1.ConfigFile) (wire.ImageDefaults, error) {
	given := &config.Config
	defaults := wire.ImageDefaults{Command: slices.Concat(given.Entrypoint, given.Cmd), Environment: given.Env, Workdir: given.WorkingDir}
	if all := strings.Join(slices.Concat(defaults.Command, defaults.Environment), " ") + defaults.Workdir; model.Bytes(len(all)) > model.MaxCommand || strings.Contains(all, "\x00") {
		return wire.ImageDefaults{}, faultf("its command and variables have a NUL byte, or pass the limit of %s", model.MaxCommand)
	}
	return defaults, checkPlatform(config)
}

func (s *source) unpack(into *tree, progress func()) error {
	sums := s.config.RootFS.DiffIDs
	if len(sums) != len(s.layers) {
		return faultf("it has %d layers, and its configuration names %d", len(s.layers), len(sums))
	}
	for i, layer := range s.layers {
		if err := unpackLayer(layer, sums[i], into, progress); err != nil {
			return fmt.Errorf("layer %d: %w", i+1, err)
		}
	}
	return nil
}

func unpackLayer(layer v1.Layer, wanted v1.Hash, into *tree, progress func()) error {
	content, err := layer.Uncompressed()
	if err != nil {
		return err
	}
	defer content.Close()
	sum := sha256.New()
	// Twice the limit leaves room for headers, and bounds a stream that has nothing else.
	watched := io.TeeReader(io.LimitReader(content, 2*int64(model.MaxImage)), io.MultiWriter(sum, onWrite(progress)))
	if err := into.apply(watched); err != nil {
		return err
	}
	if _, err := io.Copy(io.Discard, watched); err != nil {
		return err
	}
	if hex.EncodeToString(sum.Sum(nil)) != wanted.Hex {
		return faultf("its content does not match its digest")
	}
	return nil
}

type onWrite func()

func (call onWrite) Write(p []byte) (int, error) {
	call()
	return len(p), nil
}

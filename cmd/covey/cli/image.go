package cli

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/covey-sched/covey/node/api"
	"github.com/covey-sched/covey/node/client"
	"github.com/covey-sched/covey/node/client/images"
)

func (f *jobFlags) addImageFlags() {
	f.set.StringVar(&f.Image, "image", "", "run in an OCI `image`: a reference such as ubuntu:24.04, or a .tar or .tar.gz file from docker save")
	f.set.StringArrayVar(&f.Mounts, "mount", nil, "a `path` of the node to be seen in the image too; may be repeated")
}

// resolveImage sets the variables that the user has not named apart, as those that give way to the image's.
func (f *jobFlags) resolveImage(remote bool) (err error) {
	if f.Image == "" {
		return nil
	}
	for i := 0; i < len(f.Mounts) && !remote && err == nil; i++ {
		if f.Mounts[i], err = filepath.Abs(f.Mounts[i]); err == nil && strings.Contains(f.Mounts[i], ":") {
			return Usagef("--mount takes one path, which is the same inside the image, not %.80q", f.Mounts[i])
		}
	}
	if f.export != "" && !strings.EqualFold(f.export, "all") {
		return err
	}
	named, _ := Pairs("env", f.env) // which resolveEnvironment has checked
	f.InheritedEnv, f.Env = f.Env, withDefaults(named, f.base.Job.Env)
	return err
}

// supplyImage stores the submission's archive, or adds the login for its registry.
func supplyImage(ctx context.Context, c *client.Client, submission *api.Submission) (err error) {
	if submission.Image == "" {
		return nil
	}
	file, isArchive := images.ArchivePath(submission.Image)
	if !isArchive {
		submission.Image = strings.TrimPrefix(submission.Image, "docker://")
		if submission.ImageLogin, err = images.FindLogin(ctx, submission.Image); err != nil {
			Sayf("%v; trying without", err) // a helper that needs a desktop must not stand in the way of a public image
		}
		return nil
	}
	if below, found := strings.CutPrefix(file, "~/"); found { // as in a #COVEY line
		file = filepath.Join(os.Getenv("HOME"), below)
	}
	archive, err := images.OpenArchive(file)
	if err != nil {
		return err
	}
	defer archive.Close()
	submission.Image = filepath.Base(file)
	submission.ImageArchive, err = c.StoreFile(ctx, archive)
	return err
}

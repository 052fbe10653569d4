package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/covey-sched/covey/sched/model"
)

const maxImageName = 512

// hostVariables say where the submitter's software is, and would mislead an image's.
var hostVariables = []string{
	"PATH", "LD_*", "SHELL", "BASH_ENV", "BASH_FUNC_*", "MANPATH", "LOCPATH", "XDG_RUNTIME_DIR", "SSL_CERT_*", "*_CA_BUNDLE",
	"PYTHONHOME", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_*", "JAVA_HOME", "GOROOT", "PERL5LIB", "R_HOME", "R_LIBS*", "NODE_PATH", "CUDA_HOME",
	model.ImageVariable,
}

func isHostVariable(name, _ string) bool {
	return slices.ContainsFunc(hostVariables, func(pattern string) bool { matches, _ := path.Match(pattern, name); return matches })
}

// InImage is the part of a Submission that runs its tasks in an OCI image.
type InImage struct {
	// Image is a reference such as ubuntu:24.04, which is pinned to a digest at submission. Without Command, the image's own runs.
	Image string `json:"image,omitempty"`
	// ImageArchive is the stored output of `docker save`, which may be gzipped. Image is then only its name.
	ImageArchive model.Object `json:"image_archive,omitempty"`
	// ImageLogin is for a private registry. It is kept like the job's environment, and never shown.
	ImageLogin *model.Login `json:"image_login,omitempty"`
	// InheritedEnv has variables that give way to the image's, as those do to Env. PATH and its like are dropped.
	InheritedEnv map[string]string `json:"inherited_env,omitempty"`
	// Mounts are absolute paths of the node that are the same in the image, besides the job's folder.
	Mounts []string `json:"mounts,omitempty"`
}

// ImageView is the part of a Job that describes its image.
type ImageView struct {
	// Image is the name that was given, and ImageDigest what it was pinned to.
	Image       string   `json:"image,omitempty"`
	ImageDigest string   `json:"image_digest,omitempty"`
	Mounts      []string `json:"mounts,omitempty"`
}

// ImageOf describes an image, which may be nil.
func ImageOf(image *model.Image) ImageView {
	if image == nil {
		return ImageView{}
	}
	return ImageView{Image: image.Name, ImageDigest: image.Digest, Mounts: image.Mounts}
}

// makeImage gives job its image, if it has one, and returns its whole environment. That of a registry is yet to be pinned.
func (s *Submission) makeImage(job *model.Job, given []byte) ([]byte, error) {
	if s.Image == "" {
		if s.ImageArchive != "" || s.ImageLogin != nil || len(s.InheritedEnv)+len(s.Mounts) > 0 {
			return nil, model.Errorf(model.Invalid, "mounts, an archive, a login and inherited variables are for a job with --image")
		}
		return given, nil
	}
	if err := s.checkImage(job); err != nil {
		return nil, err
	}
	image := &model.Image{Name: s.Image, Archive: s.ImageArchive, Mounts: s.Mounts}
	if image.Archive != "" {
		image.Digest = "sha256:" + strings.Split(string(image.Archive), "-")[1]
	}
	if job.Spec.Image = image; len(s.Command) == 0 {
		name, _, _ := strings.Cut(path.Base(s.Image), "@")
		job.Spec.Name = cmp.Or(s.Name, fmt.Sprintf("%.32s", name), "job")
	}
	portable := maps.Clone(s.InheritedEnv)
	maps.DeleteFunc(portable, isHostVariable)
	inherited, err := (&Submission{Env: portable}).environment()
	if err != nil {
		return nil, err
	}
	login, err := json.Marshal(cmp.Or(s.ImageLogin, &model.Login{}))
	environment := slices.Concat(inherited, []byte(model.ImageVariable+"="), login, []byte{0}, given)
	if model.Bytes(len(environment)) > model.MaxEnvironment {
		return nil, model.Errorf(model.TooLarge, "the environment is larger than the limit of %s; choose variables with --export", model.MaxEnvironment)
	}
	return environment, err
}

func (s *Submission) checkImage(job *model.Job) (err error) {
	switch {
	case len(s.Mounts) > model.MaxMounts:
		return model.Errorf(model.TooLarge, "a job may have at most %d mounts", model.MaxMounts)
	case strings.ContainsFunc(s.Image, unicode.IsControl):
		return model.Errorf(model.Invalid, "the image %.80q must be printable text on one line", s.Image)
	case s.ImageArchive != "":
		err = s.ImageArchive.Check()
	}
	for _, ask := range job.Asks {
		if memory := ask.Shape.Memory; memory > 0 && memory < model.MinImageMemory {
			return model.Errorf(model.Invalid, "memory of %s is too little to start an image; the least is %s", memory, model.MinImageMemory)
		}
	}
	for _, mount := range s.Mounts {
		if !path.IsAbs(mount) || path.Clean(mount) == "/" {
			return model.Errorf(model.Invalid, "the mount %.80q must be an absolute path other than /", mount)
		}
		err = cmp.Or(err, checkString("the mount", mount, model.MaxPathBytes))
	}
	return cmp.Or(err, checkString("the image", s.Image, maxImageName))
}

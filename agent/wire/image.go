package wire

import (
	"bytes"
	"encoding/json"
	"slices"

	"github.com/covey-sched/covey/sched/model"
)

// ImageCommand is the binary's first argument for the processes that an image needs, and the second is one of the steps.
const (
	ImageCommand = "image-step"

	StepPull    = "pull"
	StepPrepare = "prepare"
	StepEnter   = "enter"
)

// ImageDefaults is what an image says of how to run it.
type ImageDefaults struct {
	Command, Environment []string
	Workdir              string
}

// StagedImage is an image that is ready on this node.
type StagedImage struct {
	ImageDefaults
	// Root is the folder of its files, and Runtime the path of crun or runc.
	Root, Runtime string
}

// SplitEnvironment returns what a job's environment has before and after model.ImageVariable, and in it.
func SplitEnvironment(environment []byte) (before, after []byte, login model.Login) {
	before, rest, _ := bytes.Cut(slices.Concat([]byte{0}, environment), []byte("\x00"+model.ImageVariable+"="))
	value, after, _ := bytes.Cut(rest, []byte{0})
	_ = json.Unmarshal(value, &login) // it is empty without one
	return before, after, login
}

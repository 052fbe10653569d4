package model

// Limits on images. docs/images.md lists them.
const (
	MaxImage      = 256 * GiB
	MaxImageFiles = 5_000_000
	MaxMounts     = 16
	// MinImageMemory is what a container runtime needs to start a process.
	MinImageMemory = 32 * MiB
)

// Image is the OCI image that a job's tasks run in.
type Image struct {
	// Name is a registry's reference as it was given. With an Archive it is only for people.
	Name string
	// Digest is that of the manifest or index that Name stood for at submission, or that of the Archive.
	Digest  string
	Archive Object
	// Mounts are folders of the node that are seen inside, besides the job's own.
	Mounts []string
}

// ImageVariable is the entry of a job's environment that stands for its image's variables, which so override those before it.
// Its value is a Login in JSON, which thus lasts only as long as the job and is as private as its environment.
const ImageVariable = "_COVEY_IMAGE"

// Login is what `docker login` keeps for one registry.
type Login struct {
	Username      string `json:"username,omitempty"`
	Password      string `json:"password,omitempty"`
	IdentityToken string `json:"identity_token,omitempty"`
	RegistryToken string `json:"registry_token,omitempty"`
}

package oci

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"
	"github.com/prometheus/procfs"

	"github.com/covey-sched/covey/agent/wire"
)

// ownFolder is where covey puts files that have no place in the image.
const ownFolder = "/.covey"

// rootCapabilities are Docker's defaults, less making devices. Only root's own jobs have any.
var rootCapabilities = []string{
	"CAP_AUDIT_WRITE", "CAP_CHOWN", "CAP_DAC_OVERRIDE", "CAP_FOWNER", "CAP_FSETID", "CAP_KILL", "CAP_NET_BIND_SERVICE",
	"CAP_NET_RAW", "CAP_SETFCAP", "CAP_SETGID", "CAP_SETPCAP", "CAP_SETUID", "CAP_SYS_CHROOT",
}

// IsSystemFolder reports whether the node's folder at path would hide what an image needs to run.
func IsSystemFolder(path string) bool {
	return slices.Contains([]string{
		"/", "/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys",
		"/usr", "/usr/bin", "/usr/lib", "/usr/lib64", "/usr/local", "/usr/local/bin", "/usr/local/lib", "/usr/sbin",
	}, filepath.Clean(path))
}

func bind(source, destination string, options ...string) specs.Mount {
	return specs.Mount{Type: "bind", Source: source, Destination: destination, Options: append(options, "rbind")}
}

// bindReadOnly repeats the flags that a user namespace may not drop from the node's own mount.
func bindReadOnly(source, destination string, options ...string) specs.Mount {
	return bind(source, destination, append(options, "ro", "nosuid", "nodev")...)
}

// spec shares the node's network, devices and process ids. In a namespace of its own the
// command would be process 1, which ignores SIGTERM unless it has a handler.
func (b *Bundle) spec() (*specs.Spec, error) {
	uid, gid := uint32(os.Getuid()), uint32(os.Getgid())
	spec := &specs.Spec{
		Version: "1.0.2", Root: &specs.Root{Path: "root"}, Annotations: map[string]string{"run.oci.keep_original_groups": "1"},
		Process: &specs.Process{Cwd: "/", User: specs.User{UID: uid, GID: gid}, NoNewPrivileges: true, Capabilities: &specs.LinuxCapabilities{}},
		Linux:   &specs.Linux{Namespaces: []specs.LinuxNamespace{{Type: specs.MountNamespace}}, RootfsPropagation: "rslave"},
		Mounts:  []specs.Mount{bind("/proc", "/proc"), bind("/sys", "/sys"), bind("/dev", "/dev")},
	}
	if uid == 0 {
		spec.Process.Capabilities = &specs.LinuxCapabilities{Bounding: rootCapabilities, Permitted: rootCapabilities, Effective: rootCapabilities}
	} else {
		if !b.isCrun() { // see BecomeUser
			needed := []string{"CAP_SETFCAP"}
			spec.Process.User, spec.Process.Capabilities = specs.User{}, &specs.LinuxCapabilities{Bounding: needed, Permitted: needed, Effective: needed}
		}
		spec.Linux.Namespaces = append(spec.Linux.Namespaces, specs.LinuxNamespace{Type: specs.UserNamespace})
		spec.Linux.UIDMappings = []specs.LinuxIDMapping{{ContainerID: spec.Process.User.UID, HostID: uid, Size: 1}}
		spec.Linux.GIDMappings = []specs.LinuxIDMapping{{ContainerID: spec.Process.User.GID, HostID: gid, Size: 1}}
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(b.Mounts))) { // a folder before those in it
		spec.Mounts = append(spec.Mounts, bind(path, path))
	}
	for _, path := range []string{"/etc/resolv.conf", "/etc/hosts"} {
		if _, err := os.Stat(path); err == nil {
			spec.Mounts = append(spec.Mounts, bindReadOnly(path, path, "noexec"))
		}
	}
	for _, path := range b.Drivers {
		spec.Mounts = append(spec.Mounts, bindReadOnly(path, filepath.Join(DriverFolder, filepath.Base(path))))
	}
	loader, libraries, err := ownLoader()
	spec.Mounts = append(append(spec.Mounts, libraries...), bindReadOnly(b.Program, b.Program))
	spec.Process.Args = slices.Concat(loader, []string{b.Program, wire.ImageCommand, wire.StepEnter})
	return spec, err
}

// ownLoader returns how to run a covey that was built with cgo, where the image has another C library or none.
func ownLoader() (argv []string, mounts []specs.Mount, err error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, nil, err
	}
	mapped, err := self.ProcMaps()
	var loader string
	inside := map[string]string{}
	for _, each := range mapped {
		folder, name := filepath.Split(each.Pathname)
		if strings.Contains(name, ".so") && inside[folder] == "" {
			inside[folder] = ownFolder + "/lib" + strconv.Itoa(len(inside))
			mounts = append(mounts, bindReadOnly(folder, inside[folder]))
		}
		if strings.HasPrefix(name, "ld-") {
			loader = filepath.Join(inside[folder], name)
		}
	}
	if loader == "" {
		return nil, nil, err
	}
	return []string{loader, "--library-path", strings.Join(slices.Collect(maps.Values(inside)), ":")}, mounts, err
}
